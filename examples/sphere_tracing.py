"""Sphere tracing: render a signed-distance volume, and shade it with normals that are the volume's gradient."""

import torch

from warpcli.functional import grid_sample

# The distance to a ball of radius 0.6, in the cube from -1 to 1.
side = torch.linspace(-1, 1, 64)
z, y, x = torch.meshgrid(side, side, side, indexing="ij")
volume = ((x**2 + y**2 + z**2).sqrt() - 0.6)[None, None]


def distance(points):
    return grid_sample(volume, points[None], padding_mode="border", align_corners=True)[0, 0]


# Parallel rays along z. No surface is nearer than the distance at a point, so a ray may safely step that far.
pixels = (torch.arange(128) + 0.5) / 64 - 1
v, u = torch.meshgrid(pixels, pixels, indexing="ij")
points, direction = torch.stack([u, v, torch.full_like(u, -1)], dim=-1), torch.tensor([0.0, 0.0, 1.0])
for _ in range(100):
    points = points + distance(points)[..., None] * direction
hit = distance(points).abs() < 1e-3

(slope,) = torch.autograd.grad(distance(points.requires_grad_()).sum(), points)
picture = hit * (torch.nn.functional.normalize(slope, dim=-1) @ -direction)  # lit from the camera

print(f"nearest depth: {points[hit][:, 2].min() + 1:.3f}")
print(f"silhouette area: {4 * hit.float().mean():.3f}")
print(f"mean brightness: {picture[hit].mean():.3f}")
