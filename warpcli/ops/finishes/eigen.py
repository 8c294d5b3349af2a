"""Eigenvalues and eigenvectors of many symmetric 3x3 matrices. LAPACK, which takes them one by one, is far slower.

Vectors are arrays (3, count), and matrices (3, 3, count).
"""

import numpy as np

from warpcli.ops.matrices import determinant, dot


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([first[i] * second[j] - first[j] * second[i] for i, j in ((1, 2), (2, 0), (0, 1))])


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.array([dot(row, vectors) for row in matrices])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(dot(vectors, vectors))


def eigen(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values from the largest down, and for each its unit vector: (3, count) and (3, 3, count).

    One of the outer values always stands well apart. Its vector comes from the cubic's root, which leaves a 2x2
    problem that is exact even where the other two values are equal.
    """
    identity = np.eye(3)[..., None]
    mean = np.trace(matrices) / 3
    spread = matrices - mean * identity
    scale = np.sqrt(sum(dot(row, row) for row in spread) / 6)
    is_round = scale == 0
    spread /= np.where(is_round, 1, scale)
    spread[0, 0, is_round] = 2  # any axes will do
    spread[1, 1, is_round] = spread[2, 2, is_round] = -1
    half_determinant = determinant(spread) / 2
    is_cigar = half_determinant >= 0  # the largest stands apart; if not, the smallest does
    apart = 2 * np.cos(np.arccos(np.minimum(np.abs(half_determinant), 1)) / 3)
    apart = np.copysign(apart, np.where(is_cigar, 1, -1))
    axis = _null_vector(spread - apart * identity)

    across = _at_right_angles(axis)
    other = cross(axis, across)
    image = times(spread, across)
    gap = dot(across, image) + apart / 2
    shear = dot(other, image)
    angle = np.arctan2(shear, gap) / 2
    cosine = np.cos(angle)
    sine = np.sin(angle)
    larger = cosine * across + sine * other
    smaller = cosine * other - sine * across
    radius = np.sqrt(gap * gap + shear * shear)
    high = radius - apart / 2
    low = -radius - apart / 2
    values = np.where(is_cigar, [apart, high, low], [high, low, apart])
    return mean + scale * values, np.where(is_cigar, [axis, larger, smaller], [larger, smaller, axis])


def _null_vector(singular: np.ndarray) -> np.ndarray:
    """At right angles to every row: the longest cross product of two."""
    best = cross(singular[0], singular[1])
    for candidate in (cross(singular[0], singular[2]), cross(singular[1], singular[2])):
        best = np.where(dot(candidate, candidate) > dot(best, best), candidate, best)
    return unit(best)


def _at_right_angles(vectors: np.ndarray) -> np.ndarray:
    x, y, z = vectors
    zero = np.zeros_like(x)
    return unit(np.where(np.abs(x) > np.abs(z), [-y, x, zero], [zero, -z, y]))
