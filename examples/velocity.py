"""Integrate a stationary velocity field by scaling and squaring, as diffeomorphic registration networks do."""

import torch

from warpcli.functional import warp


def integrate(velocity, squarings=10):
    """The displacement after unit time: one tiny step, composed with itself again and again."""
    flow = velocity / 2**squarings
    for _ in range(squarings):
        flow = flow + warp(flow, flow, padding="border")
    return flow


# A whirl, which turns everything about the centre by half a radian. Fields are (N, 2, H, W) in pixels, x first.
side = torch.arange(-32.0, 33, dtype=torch.float64)
x, y = torch.meshgrid(side, side, indexing="xy")
rate = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
velocity = rate * torch.stack([-y, x])[None]

flow = integrate(velocity)
u, v = flow[0, :, 32, 52]  # the point that starts 20 pixels right of the centre
angle = torch.atan2(v, 20 + u)
print(f"angle: {angle:.3f}")
print(f"radius: {torch.hypot(v, 20 + u):.2f}")  # the velocity taken as a displacement would give 22.36

# The integration is differentiable, so a network can be trained to predict the velocity.
print(f"angle per rate: {torch.autograd.grad(angle, rate)[0]:.3f}")

# The opposite velocity gives the inverse.
inverse = integrate(-velocity)
there_and_back = flow + warp(inverse, flow, padding="border")
print(f"round trip: {there_and_back.norm(dim=1)[0, torch.hypot(x, y) < 25].max():.2f}")
