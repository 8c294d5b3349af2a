"""Fit a warp by gradient descent, with a penalty on its strain that needs the second derivative of sampling."""

import torch

from warpcli.functional import grid_sample

side = torch.linspace(-1, 1, 48)
points = torch.stack(torch.meshgrid(side, side, indexing="xy"), dim=-1)[None]  # the identity grid


def pattern(points):
    x, y = points.unbind(-1)
    return torch.stack([torch.sin(3 * x + y), torch.cos(x - 3 * y)], dim=1)


# The fixed image is the moving one, shifted. Only a disc of it is known: the penalty carries the shift to the rest.
moving, fixed = pattern(points), pattern(points + torch.tensor([0.1, -0.05]))
known = points.norm(dim=-1) < 0.5

# The warp is a coarse lattice of displacements, interpolated. It starts at zero, where every point is on a kink.
lattice = torch.zeros(1, 2, 6, 6, requires_grad=True)
optimiser = torch.optim.Adam([lattice], lr=0.01)
points.requires_grad_()
for _ in range(200):
    displacement = grid_sample(lattice, points, "bicubic", "border", align_corners=True)
    warped = grid_sample(moving, points + displacement.movedim(1, -1), align_corners=True)
    mismatch = (warped - fixed).square().sum(1)[known].mean()

    # The strain is a derivative of sampling in the positions, so backward() takes a second one, in the lattice.
    strain = [torch.autograd.grad(each.sum(), points, create_graph=True)[0] for each in displacement.unbind(1)]
    penalty = torch.stack(strain).square().mean()

    optimiser.zero_grad()
    (mismatch + penalty).backward(inputs=[lattice])
    optimiser.step()

print("mean displacement: {:.3f} {:.3f}".format(*displacement.mean((0, 2, 3)).tolist()))
print(f"spread: {displacement.std((0, 2, 3)).max():.3f}")
