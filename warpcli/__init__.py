"""Warp images and volumes by dense fields. PyTorch operators are in `warpcli.functional`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from warpcli.errors import WarpError

if TYPE_CHECKING:
    from warpcli.api.chain import Chain, bind
    from warpcli.api.image import Image, open_image
    from warpcli.api.resample import resample
    from warpcli.api.transform import Transform
    from warpcli.api.warp_file import warp_file
    from warpcli.commands.warp import Warped
    from warpcli.ops.warp import warp
    from warpcli.ops.warp_matrix import warp_matrix

__all__ = [
    "Chain",
    "Image",
    "Transform",
    "WarpError",
    "Warped",
    "bind",
    "open_image",
    "resample",
    "warp",
    "warp_file",
    "warp_matrix",
]

# Python started in the source folder finds this copy first, and needs the compiled kernels of the installed one.
if not os.path.isdir(f"{__path__[0]}/_kernels"):  # noqa: PTH112 (a Path takes 3 ms to import)
    __path__ = import_module("pkgutil").extend_path(__path__, __name__)

# Imported on first use, so that `warp --help` does not wait for NumPy.
_HOMES = {
    "Chain": "warpcli.api.chain",
    "Image": "warpcli.api.image",
    "Transform": "warpcli.api.transform",
    "Warped": "warpcli.commands.warp",
    "bind": "warpcli.api.chain",
    "open_image": "warpcli.api.image",
    "resample": "warpcli.api.resample",
    "warp": "warpcli.ops.warp",
    "warp_file": "warpcli.api.warp_file",
    "warp_matrix": "warpcli.ops.warp_matrix",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'warpcli' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
