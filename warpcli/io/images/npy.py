"""NumPy's .npy files: never unpickled, and memory-mapped so that they are read by region."""

from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from warpcli.errors import WarpError
from warpcli.io.files import reading
from warpcli.io.images.raw import RawArray

KIND = "a .npy file"


def load_npy(path: Path) -> np.ndarray:
    """The array of numbers in the file, in native byte order."""
    with reading(path, KIND), path.open("rb") as file:
        major, _ = npy_format.read_magic(file)
        read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise WarpError(f"{path}: it holds pickled Python objects, which are never loaded. Save an array of numbers.")
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise WarpError(f"{path}: it holds {dtype} values. Save an array of integers or floats of up to 64 bits.")
    if not shape:
        raise WarpError(f"{path}: it holds one number, not an array.")
    array = RawArray(path, KIND, offset, dtype, shape[::-1] if fortran_order else shape).whole()
    return array.T if fortran_order else array
