"""Particles descend a heightmap. They start on its very edge, where torch's grid_sample would give them no slope."""

import torch

from warpcli.functional import grid_sample

# A bowl over the square from -1 to 1, lowest at (0.25, -0.5).
side = torch.linspace(-1, 1, 129)
y, x = torch.meshgrid(side, side, indexing="ij")
heightmap = ((x - 0.25) ** 2 + 2 * (y + 0.5) ** 2)[None, None]

# A list of points, (1, 8, 2): the corners and the middle of each side.
start = [(x, y) for x in (-1.0, 0.0, 1.0) for y in (-1.0, 0.0, 1.0) if x or y]
particles = torch.tensor([start], requires_grad=True)

optimiser = torch.optim.SGD([particles], lr=0.05)
for _ in range(100):
    optimiser.zero_grad()
    heights = grid_sample(heightmap, particles, padding_mode="border", align_corners=True)
    heights.sum().backward()
    optimiser.step()

print("mean position: {:.3f} {:.3f}".format(*particles[0].mean(0).tolist()))
print(f"spread: {particles[0].std(0).max():.3f}")
