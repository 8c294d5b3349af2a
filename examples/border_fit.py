"""What the slope at the border does to a fit that starts from the identity, with torch's sampler and with warp's.

Under `border` padding, torch gives the outermost pixels no slope across the edge, so only a regulariser can move them.
Under `zeros`, warp's rule has a blind spot of its own.
"""

import torch
import torch.nn.functional as F

from warpcli import functional

SIDE = 33
side = torch.linspace(-1, 1, SIDE)
identity = torch.stack(torch.meshgrid(side, side, indexing="xy"), dim=-1)[None]
pixel = 2 / (SIDE - 1)  # in the grid's units
edge = identity.abs().amax(-1) == 1


def scene(points):
    x, y = points.unbind(-1)
    return torch.stack([torch.sin(3 * x + y), torch.cos(x - 3 * y), torch.sin(2 * x - 2 * y + 1)], dim=1)


# The true motion points into the frame along half of the edge, and out of it along the rest.
truth = 0.7 * torch.sin(2 * identity.flip(-1) + torch.tensor([0.0, 1.0]))  # in pixels
moving = scene(identity)
fixed = scene(identity + truth * pixel)


def error_at_edge(grid_sample, smoothness):
    flow = torch.zeros_like(truth, requires_grad=True)
    optimiser = torch.optim.Adam([flow], lr=0.03)
    for _ in range(150):
        warped = grid_sample(moving, identity + flow * pixel, padding_mode="border", align_corners=True)
        roughness = flow.diff(dim=1).square().sum() + flow.diff(dim=2).square().sum()
        optimiser.zero_grad()
        ((warped - fixed).square().sum() + smoothness * roughness).backward()
        optimiser.step()
    return (flow - truth).norm(dim=-1)[edge].mean()


def slope_of_tile(grid_sample):
    """Of a uniform tile's total, in its shift to the left. warp takes the slope that faces the image, which is flat."""
    shift = torch.zeros(2, requires_grad=True)
    total = grid_sample(torch.ones(1, 1, SIDE, SIDE), identity + shift * pixel, align_corners=True).sum()
    return torch.autograd.grad(total, shift)[0][0]


# Each line has torch's number, then warp's.
samplers = (F.grid_sample, functional.grid_sample)
print("error at the edge: {:.2f} {:.2f}".format(*[error_at_edge(each, 0) for each in samplers]))
print("with a regulariser: {:.2f} {:.2f}".format(*[error_at_edge(each, 0.1) for each in samplers]))
print("slope of a uniform tile under zeros: {:.0f} {:.0f}".format(*map(slope_of_tile, samplers)))
