"""What the parameters of each of ITK's linear classes mean. elastix shares several of them."""

from collections.abc import Callable

import numpy as np

from warpcli.geometry.grid import homogeneous
from warpcli.records import record, replace


@record(eq=True)
class LinearClass:
    """`p -> M (p - centre) + centre + shift`. The fixed parameters are the centre."""

    ndim: int
    count: int  # of parameters
    shift_at: int | None  # where the shift starts among them, if they hold one
    linear: Callable[[np.ndarray], np.ndarray]  # M, from the other parameters
    turns: bool = True  # or else it needs no centre
    centred: bool = False  # the centre is among the parameters, just before the shift
    reordered: Callable[[np.ndarray], np.ndarray] | None = None  # M, if one more fixed parameter is not zero

    @property
    def fixed_counts(self) -> tuple[int, ...]:
        counts = [self.ndim] if self.turns and not self.centred else [0, self.ndim]
        if self.reordered:
            counts.append(self.ndim + 1)
        return tuple(counts)

    def matrix(self, parameters: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        ndim = self.ndim
        centre = fixed[:ndim] if len(fixed) else np.zeros(ndim)
        shift = np.zeros(ndim)
        if self.shift_at is not None:
            before, shift, after = np.split(parameters, [self.shift_at, self.shift_at + ndim])
            if self.centred:
                before, centre = np.split(before, [-ndim])
            parameters = np.concatenate([before, after])
        linear = self.reordered(parameters) if self.reordered and fixed[ndim:].any() else self.linear(parameters)
        return homogeneous(linear, shift + centre - linear @ centre)

    def with_centre(self) -> "LinearClass":
        """The class of the same name that starts with Centered."""
        return replace(self, count=self.count + self.ndim, shift_at=self.count, centred=True)


_CROSSES = np.cross(np.eye(3), np.eye(3)[:, None])  # the matrix of the cross product with each axis


def _rotation(axis: int, angle: float) -> np.ndarray:
    cross = _CROSSES[axis]
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _turn(values: np.ndarray) -> np.ndarray:
    """Return a turn in the plane, by the last value."""
    return _rotation(2, values[-1])[:2, :2]


def _euler_zxy(angles: np.ndarray) -> np.ndarray:
    return _rotation(2, angles[2]) @ _rotation(0, angles[0]) @ _rotation(1, angles[1])


def _euler_zyx(angles: np.ndarray) -> np.ndarray:
    return _rotation(2, angles[2]) @ _rotation(1, angles[1]) @ _rotation(0, angles[0])


def _quaternion(values: np.ndarray) -> np.ndarray:
    """The vector part comes first."""
    cross = np.cross(np.eye(3), values[:3])
    return np.eye(3) + 2 * values[3] * cross + 2 * cross @ cross


def _versor(values: np.ndarray) -> np.ndarray:
    """The first three are the vector part of a unit quaternion whose scalar part is positive."""
    vector = values[:3] / max(1.0, float(np.linalg.norm(values[:3])))
    return _quaternion(np.append(vector, np.sqrt(max(0.0, 1 - vector @ vector))))


def _versor_plus_scale(values: np.ndarray) -> np.ndarray:
    """ITK adds the scales and skews to the rotation, where one would expect a product."""
    linear = _versor(values) + np.diag(values[3:6] - 1)
    if len(values) > 6:
        linear[~np.eye(3, dtype=bool)] += values[6:]
    return linear


def _versor_times_scale(values: np.ndarray) -> np.ndarray:
    skew = np.eye(3)
    skew[np.triu_indices(3, 1)] = values[6:]
    return _versor(values) @ np.diag(values[3:6]) @ skew


def _in_any_dimension(ndim: int) -> dict[str, LinearClass]:
    affine = LinearClass(ndim, ndim * ndim + ndim, ndim * ndim, lambda values: values.reshape(ndim, ndim))
    return {
        "AffineTransform": affine,
        "MatrixOffsetTransformBase": affine,
        "CenteredAffineTransform": affine.with_centre(),
        "IdentityTransform": LinearClass(ndim, 0, None, lambda _: np.eye(ndim), turns=False),
        "TranslationTransform": LinearClass(ndim, ndim, 0, lambda _: np.eye(ndim), turns=False),
        "ScaleTransform": LinearClass(ndim, ndim, None, np.diag),
    }


_RIGID_2D = LinearClass(2, 3, 1, _turn)
_SIMILARITY_2D = LinearClass(2, 4, 2, lambda values: values[0] * _turn(values))
_EULER_3D = LinearClass(3, 6, 3, _euler_zxy, reordered=_euler_zyx)

LINEAR_CLASSES = {
    2: {
        **_in_any_dimension(2),
        "Euler2DTransform": _RIGID_2D,
        "Rigid2DTransform": _RIGID_2D,
        "CenteredRigid2DTransform": _RIGID_2D.with_centre(),
        "Similarity2DTransform": _SIMILARITY_2D,
        "CenteredSimilarity2DTransform": _SIMILARITY_2D.with_centre(),
    },
    3: {
        **_in_any_dimension(3),
        "Euler3DTransform": _EULER_3D,
        "CenteredEuler3DTransform": _EULER_3D.with_centre(),
        "QuaternionRigidTransform": LinearClass(3, 7, 4, _quaternion),
        "VersorTransform": LinearClass(3, 3, None, _versor),
        "VersorRigid3DTransform": LinearClass(3, 6, 3, _versor),
        "Similarity3DTransform": LinearClass(3, 7, 3, lambda values: values[3] * _versor(values)),
        "ScaleVersor3DTransform": LinearClass(3, 9, 3, _versor_plus_scale),
        "ScaleSkewVersor3DTransform": LinearClass(3, 15, 3, _versor_plus_scale),
        "ComposeScaleSkewVersor3DTransform": LinearClass(3, 12, 3, _versor_times_scale),
    },
}
