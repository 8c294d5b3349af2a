"""`gradcheck` fails every planted bug in the right row, and passes correct samplers in every style."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from support import gradcheck_samplers as right
from support.gradcheck_bugs import BUGS
from warpcli import WarpError, functional
from warpcli.functional import gradcheck
from warpcli.functional.gradchecker.sampling import check
from warpcli.functional.gradchecker.shapes import real_shapes
from warpcli.functional.gradchecker.variants import one_thread

pytestmark = pytest.mark.usefixtures("one_torch_thread")


@pytest.fixture
def one_torch_thread():
    with one_thread():
        yield


@pytest.fixture
def only_shapes(monkeypatch):
    """Saves time: `only_shapes(keep)` tries those for which `keep(index, shape)` is true."""

    def narrow(keep):
        monkeypatch.setattr(check, "real_shapes", lambda n: [s for i, s in enumerate(real_shapes(n)) if keep(i, s)])

    return narrow


def noise(*shape):
    return np.random.default_rng(0).uniform(100, 200, (1, *shape))


def failed_checks(report):
    problems = ((row.name, each) for section in report.sections for row in section.rows for each in row.problems)
    return {(name, each.worst.check) for name, each in problems if each.result == "failed"}


def test_there_are_enough_bugs():
    assert len(BUGS) >= 30


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_fails_in_its_row(name, only_shapes):
    bug = BUGS[name]
    only_shapes(lambda _, shape: shape.row == bug.row or (shape.row == bug.spared and shape.channels <= 5))
    report = gradcheck(bug.function, noise(3, 16, 20), order=2 if "second" in bug.check else 1, **bug.options)
    failed = failed_checks(report)
    assert not report and (bug.row, bug.check) in failed, report
    assert bug.spared not in {row for row, _ in failed}, report
    assert bug.says in str(report)


STYLES = {
    "gathering": (right.by_gathering, {"padding": "zeros"}, "linear"),
    "fixed": (right.fixed, {}, "linear, border padding, align_corners=True"),
    "nearest": (right.fixed_nearest, {}, "nearest, border padding, align_corners=False"),
    "same size": (right.same_size_only, {}, "linear, border padding"),
    "with a mask": (right.with_a_mask, {"mode": "cubic"}, "zeros padding, align_corners=False"),
    "partial": (partial(F.grid_sample, mode="bilinear", padding_mode="reflection"), {}, "linear, reflection padding"),
    "map": (right.pixel_sampler, {"takes": "map"}, "linear, border padding,"),
    "flow": (right.flow_warp, {"takes": "flow", "mode": "linear", "padding": "reflection"}, "align_corners=True"),
    "float32 grid": (right.flow_on_a_float32_grid, {"takes": "flow"}, "linear, border padding"),
    "module": (right.Sampler, {"padding": "border"}, "linear"),
    "instance": (right.Sampler("reflection"), {}, "linear, reflection padding"),
    "sized module": (right.SpatialTransformer, {"takes": "voxel"}, "linear, zeros padding"),
    "extension": (right.Kernel.apply, {}, "linear, zeros padding"),
    "sized by side": (right.SizedBySide, {"takes": "voxel"}, "linear, zeros padding"),
}
IMAGES = {
    "photo": noise(3, 30, 41).round(),
    "scan": np.pad(noise(1, 5, 6, 7) * 20, [(0, 0), (0, 0), *[(3, 3)] * 3]),
    "flat": np.full((1, 1, 6, 6), 9.0),
    "tiny": noise(1, 1, 2),
}


@pytest.mark.parametrize(("style", "image"), list(zip(STYLES, [*IMAGES] * 3 + ["photo"] * 2, strict=False)))
def test_a_correct_sampler_passes_as_what_it_is(style, image, only_shapes):
    only_shapes(lambda index, _: index % 5 == list(STYLES).index(style) % 5)
    function, options, behaviour = STYLES[style]
    report = gradcheck(function, IMAGES[image], **options)
    assert report, report
    assert f"It behaves as {behaviour}" in str(report)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_function_gets_only_its_own_keywords(only_shapes):
    only_shapes(lambda *_: False)
    scripted = torch.jit.trace(right.fixed, (torch.rand(1, 1, 3, 3), torch.rand(1, 2, 2, 2)), check_trace=False)
    assert "It behaves as linear, border padding" in str(gradcheck(scripted, IMAGES["photo"], order=1))


@pytest.mark.parametrize("is_cast", [False, True])
def test_positions_rounded_to_a_half_images_type_earn_a_warning(is_cast, only_shapes):
    def sampler(image, grid):
        at = grid.to(image.dtype).to(grid.dtype) if is_cast else grid
        return right.fixed(image.to(grid.dtype), at)

    only_shapes(lambda *_: False)
    report = gradcheck(sampler, IMAGES["photo"], order=1)
    assert report and ("float16" in str(report)) == is_cast


@pytest.mark.parametrize("is_cast", [False, True])
def test_a_base_grid_in_a_half_images_type_earns_a_warning(is_cast, only_shapes):
    def flow_warp(image, flow):
        height, width = image.shape[2:]
        dtype = image.dtype if is_cast else flow.dtype
        x = flow[:, 0] + torch.arange(width, dtype=dtype)
        y = flow[:, 1] + torch.arange(height, dtype=dtype)[:, None]
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
        return torch.nn.functional.grid_sample(image.to(flow.dtype), grid, align_corners=False)

    only_shapes(lambda *_: False)
    report = gradcheck(flow_warp, IMAGES["photo"], takes="flow", order=1)
    assert report and ("float16" in str(report)) == is_cast


def test_what_is_refused_is_listed_once_and_is_not_called_checked(only_shapes):
    def sampler(image, grid):
        if image.shape[1] > 4:
            raise ValueError(f"{image.shape[1]} channels are too many")
        return right.Kernel.apply(image, grid)

    only_shapes(lambda _, shape: shape.channels in (5, 7) or shape.label == "all points outside")
    text = str(gradcheck(sampler, IMAGES["photo"]))
    assert text.count("too many") == 1 and "up to order 1" in text and "nearest" not in text


def test_a_flag_that_names_another_behaviour_fails():
    report = gradcheck(right.fixed, IMAGES["photo"], padding="zeros")
    assert not report and "asked for zeros; behaves as border" in str(report)


def test_an_else_branch_for_names_that_torch_lacks_is_no_fault_unless_they_are_named(only_shapes):
    only_shapes(lambda *_: False)
    report = gradcheck(right.by_gathering, IMAGES["photo"], order=1)
    assert report and report.sections[0].covered["padding"] == ["zeros", "border"]
    assert "asked for wrap; behaves as zeros" in str(gradcheck(right.by_gathering, IMAGES["photo"], padding="wrap"))


def test_warps_own_flow_function_passes_as_other_code(only_shapes):
    only_shapes(lambda index, _: index % 9 == 0)
    assert gradcheck(functional.warp, IMAGES["photo"], takes="flow", mode="bspline", padding="fov", order=1)


def test_a_call_that_fails_shows_what_was_tried():
    with pytest.raises(WarpError, match=r"called as flow_warp\(float32\[1, 3, 11, 15\], float32\[1, 1, 1, 2\].*takes="):
        gradcheck(right.flow_warp, IMAGES["photo"])


def test_a_pooling_module_is_built_with_each_window():
    assert gradcheck(torch.nn.AdaptiveMaxPool2d, IMAGES["photo"], op="adaptive-max-pool", order=1)


def test_it_works_where_gradients_are_off():
    for switch in (torch.no_grad, torch.inference_mode):
        with switch():
            assert ("interior", "first derivative") in failed_checks(
                gradcheck(BUGS["backward_in_float32"].function, torch.rand(2, 1, 4, 5))
            )


@pytest.mark.parametrize("image", [np.zeros((4, 5)), torch.zeros(0, 1, 4), [1, 2]])
def test_an_image_needs_a_batch_and_channels(image):
    with pytest.raises(WarpError, match="N, C"):
        gradcheck(right.fixed, image)


def test_a_sampler_of_flows_that_passes_keywords_on_is_given_no_align_corners():
    def sampler(image, flow, **options):
        height, width = image.shape[2:]
        pixels = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), dim=-1)
        grid = (2 * (pixels + flow.movedim(1, -1)) + 1) / torch.tensor([width, height]) - 1
        return torch.nn.functional.grid_sample(image, grid, align_corners=False, **options)

    assert gradcheck(sampler, IMAGES["photo"], takes="flow", mode="linear", padding="border", order=1)
