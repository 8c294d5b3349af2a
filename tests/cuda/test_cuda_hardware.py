"""What only a GPU can show: streams, graphs, races, several devices and large memory."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from warpcli import functional

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu")]


def case(device="cuda", side=96):
    image = torch.randn(2, 3, side, side, device=device, requires_grad=True)
    return image, (2.2 * torch.rand(2, side, side, 2, device=device) - 1.1).requires_grad_()


def step(image, grid, module=functional, **options):
    result = module.grid_sample(image, grid, align_corners=False, **options)
    return result.detach(), *torch.autograd.grad(result.square().sum(), (image, grid))


def test_agreement_with_torch_on_the_gpu():
    tensors = [tensor.detach().double().requires_grad_() for tensor in case()]
    assert_close(step(*tensors), step(*tensors, module=F))


def test_work_is_ordered_on_the_current_stream():
    image, grid = case()
    expected, late = step(image, grid), torch.zeros_like(image).requires_grad_()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(2_000_000_000)
        late.detach().copy_(image.detach())
        found = step(late, grid)
        assert not torch.cuda.current_stream().query(), "something waited for the GPU"
    torch.cuda.synchronize()
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("warm", [True, False])
def test_a_graph_replays_on_new_values(deterministic, warm):
    options = {"padding_mode": "border" if warm else "wrap,fov"}  # the second is compiled and loaded during capture
    image, grid = case()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(image, grid, padding_mode="border")
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = step(image, grid, **options)
    for _ in range(2):
        image.detach().normal_()
        graph.replay()
        assert_close(found, step(image, grid, **options), rtol=0, atol=0)


def test_contended_sums_have_the_same_bits_on_every_run(deterministic):
    image, grid = case(side=4)[0], case(side=1024)[1]
    first = step(image, grid)
    for _ in range(10):
        assert_close(step(image, grid), first, rtol=0, atol=0)


def test_a_tensor_runs_on_its_own_device_and_leaves_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    image, grid = case("cuda:1")
    found = step(image, grid)
    assert torch.cuda.current_device() == 0
    assert_close(found, step(image.cpu(), grid.cpu()), rtol=1e-4, atol=1e-4, check_device=False)


def test_an_image_of_more_than_four_billion_elements():
    if torch.cuda.mem_get_info()[0] < 8 << 30:
        pytest.skip("needs 8 GiB")
    side = 2**16 + 8
    image = torch.zeros(1, 1, side, side, dtype=torch.uint8, device="cuda")
    image[..., -8:, -8:] = 200
    points = torch.tensor([[[side - 4.5, 3.5]] * 2], device="cuda")
    assert functional.warp(image, points, convention="map").flatten().tolist() == [200, 0]
    assert functional.max_pool2d(image, 4)[0, 0, -1, -3:].tolist() == [0, 200, 200]
