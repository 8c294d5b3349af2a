"""Floating values in the result's type, by the kernels' own rule."""

import numpy as np

from warpcli.backends.buffers import as_batch
from warpcli.backends.cpu import CPU
from warpcli.ops.sampling.kernels import convert


def unrounded_type(*types: np.dtype) -> np.dtype:
    """The floating type in which values of these types are worked on."""
    return np.result_type(np.float32, *types)


def rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype == dtype:
        return values
    converted = convert(CPU, CPU.upload(as_batch(values.reshape(-1, 1))), dtype.name)
    return CPU.download(converted).reshape(values.shape)
