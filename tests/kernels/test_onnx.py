"""ONNX's conformance cases for MaxPool and GridSample."""

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal

from support.onnx_cases import conformance_cases
from support.pooling import LAYOUTS, pool
from warpcli.functional import grid_sample
from warpcli.geometry.pool_windows import fixed


def max_pool(image, layout, kernel_shape, auto_pad=None, ceil_mode=0, storage_order=0, **per_axis):
    """ONNX's operator, through the kernels: it can pad each side on its own, which torch's signature cannot say."""
    shape, ndim = image.shape[2:], len(kernel_shape)
    if auto_pad == "SAME_LOWER":  # the mirror image of SAME_UPPER
        axes = range(2, image.ndim)
        return [np.flip(max_pool(np.flip(image, axes), layout, kernel_shape, "SAME_UPPER", **per_axis)[0], axes)]
    pads = per_axis.get("pads", [0] * 2 * ndim)
    paddings = ["same"] * ndim if auto_pad == "SAME_UPPER" else zip(pads[:ndim], pads[ndim:], strict=True)
    strides, dilations = (per_axis.get(name, [1] * ndim) for name in ("strides", "dilations"))
    windows = tuple(map(fixed, shape, kernel_shape, strides, paddings, dilations, [bool(ceil_mode)] * ndim))
    maxima, indices = pool("cpu", windows, LAYOUTS[layout](image), layout)
    return [maxima, np.ravel_multi_index(np.unravel_index(indices, shape), shape, order="CF"[storage_order])]


def test_max_pool():
    cases = list(conformance_cases("MaxPool"))
    assert len(cases) >= 19
    for name, attributes, (image,), outputs in cases:
        for layout in ("contiguous", "channels-last"):
            results = max_pool(image, layout, **attributes)[: len(outputs)]
            for ours, theirs in zip(results, outputs, strict=True):
                assert_array_equal(ours, theirs, err_msg=name)


def test_grid_sample():
    cases = list(conformance_cases("GridSample"))
    assert len(cases) >= 18
    for name, attributes, inputs, (expected,) in cases:
        result = grid_sample(*map(torch.tensor, inputs), **attributes)
        assert_allclose(result, expected, rtol=1e-3, atol=1e-7, err_msg=name)  # ONNX's own tolerances
