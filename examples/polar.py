"""Cartesian to polar: unroll a picture so that rows are angles and columns are radii."""

import numpy as np

import warpcli

# A picture of a ring of radius 40, with five bright lobes.
y, x = np.mgrid[-64:65, -64:65]
picture = np.exp(-(((np.hypot(x, y) - 40) / 8) ** 2)) * (1 + 0.5 * np.cos(5 * np.arctan2(y, x)))

# For each output pixel, the field holds the place in the picture that it comes from, x first.
angle, radius = np.meshgrid(np.radians(np.arange(360)), np.arange(64), indexing="ij")
field = np.stack([64 + radius * np.cos(angle), 64 + radius * np.sin(angle)], axis=-1)
polar = warpcli.warp(picture, field, convention="map", mode="cubic")

# The ring is now a column, and its lobes are a wave down that column.
ring = polar.mean(axis=0).argmax()
amplitudes = np.abs(np.fft.rfft(polar[:, ring]))[1:] * 2 / len(polar)
print(f"radius: {ring}")
print(f"lobes: {amplitudes.argmax() + 1}")
print(f"amplitude: {amplitudes.max():.3f}")
