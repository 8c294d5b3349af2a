"""The code under test: warp's, torch's, or one function of the user's."""

import os
from collections.abc import Callable, Sequence
from inspect import Parameter
from math import prod
from typing import Any

import torch
from torch import Tensor

from warpcli import _native
from warpcli.backends.choice import choose_backend
from warpcli.backends.cpu import instruction_set
from warpcli.errors import WarpError
from warpcli.functional import pooling, sampling
from warpcli.functional.gradchecker.signatures import Callee, call_text, load
from warpcli.functional.gradchecker.variants import FORWARD, Crashed, Faulty, Refused, refusing
from warpcli.options.choices import BACKENDS, one_of
from warpcli.options.conventions import ARRAY_CONVENTIONS
from warpcli.remedies import Remedy, spelled

_KEYWORDS = {  # for each part of a GridSetting, with torch's first
    "mode": ("mode", "interp_mode", "interpolation", "interpolation_mode"),
    "padding": ("padding_mode", "padding"),
    "align_corners": ("align_corners",),
}


class Implementation:
    def __init__(self, source: str | Callable[..., Any], takes: str = "grid") -> None:
        self.takes = one_of("kind of positions", takes, ARRAY_CONVENTIONS)
        self.callee: Callee | None = None  # if it is one function
        if not isinstance(source, str):
            named: Any = source if hasattr(source, "__name__") else type(source)
            self.name = f"{named.__module__}:{named.__name__}"
            self.callee = Callee(source)
        elif source.strip().lower() in ("warp", "torch"):
            self.name = source.strip().lower()
        else:
            self.name = source
            self.callee = Callee(load(source))
        if not self.callee and self.takes != "grid":
            raise WarpError(f"{spelled('takes', takes)} describes your own function. {self.name}'s takes a grid.")
        self.is_ours = self.name == "warp"  # then it is held to the exact rules, and lacks nothing
        self.keywords = self._keywords()

    def _keywords(self) -> dict[str, Parameter]:
        """Return the keyword for each part of a GridSetting that can be chosen. The other parts are fixed."""
        found = {part: self.keyword(*names) for part, names in _KEYWORDS.items()}
        corners = found["align_corners"]
        if self.takes != "grid" and self.callee and corners and not self.callee.requires(corners.name):
            del found["align_corners"]  # positions in pixels do not depend on it, so it is the function's own affair
        return {part: keyword for part, keyword in found.items() if keyword}

    def keyword(self, *names: str) -> Parameter | None:
        return self.callee.keyword(names) if self.callee else Parameter(names[0], Parameter.KEYWORD_ONLY)

    def backends(self, choice: str) -> list[str]:
        choice = one_of("backend", choice, BACKENDS)
        names = []
        if choice != "cuda" and self.is_ours:
            sets = [instruction_set()] if os.environ.get("WARP_ISA") else _native.instruction_sets()[::-1]
            names += [f"cpu/{name}" for name in sets]
        elif choice != "cuda":
            names.append("cpu")
        if choice != "cpu":
            try:
                if self.is_ours:
                    choose_backend("cuda")
                if not torch.cuda.is_available():
                    remedy = Remedy("backend", "check on the CPU", "cpu")
                    raise WarpError("This build of torch finds no CUDA device.", remedies=[remedy])
                names.append("cuda")
            except WarpError:
                if choice == "cuda":
                    raise
        return names

    def call(self, name: str, shape: Sequence[int], *arguments: Any, **options: Any) -> Tensor:
        """Return the result, which must have `shape`, of the function that torch calls `name`."""
        ours = sampling if name == "grid_sample" else pooling
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        versions = [each._version for each in tensors]
        try:
            with refusing(FORWARD):
                function = self.callee or getattr(ours if self.is_ours else torch.nn.functional, name)
                result = function(*arguments, **options)
            if versions != [each._version for each in tensors]:
                raise Faulty(FORWARD, "it changes its arguments in place")
            return _checked_result(result, tuple(shape), tensors[0].dtype)
        except Refused as refusal:
            refusal.call = call_text(self.name if self.callee else name, arguments, options)
            raise


def _checked_result(result: Any, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    if isinstance(result, tuple | list) and result:
        result = result[0]  # a mask or indices may follow
    if not isinstance(result, Tensor):
        raise Refused(FORWARD, f"it returns a {type(result).__name__}, not a tensor")
    if result.shape != shape:
        kind = Faulty if result.numel() == prod(shape) else Crashed
        raise kind(FORWARD, f"its result has the shape {list(result.shape)}, not {list(shape)}")
    return result.to(dtype)
