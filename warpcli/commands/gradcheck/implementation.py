"""The code under test, and the types, layouts and backends that it is run in."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from warpcli import _native, functional
from warpcli.backends.choice import choose_backend
from warpcli.backends.cpu import instruction_set, using_instruction_set
from warpcli.errors import WarpError
from warpcli.options.choices import BACKENDS, one_of

DTYPES = ("float32", "float64")
LAYOUTS = ("contiguous", "channels-last")


class Refused(Exception):
    """The code under test raised, or gave nothing that can be judged. The arguments say at which stage, and why."""


class TensorVariant(NamedTuple):
    dtype: str
    layout: str
    backend: str  # "cuda", "cpu", or "cpu/" and one of warp's instruction sets

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)

    def tensor(self, array: np.ndarray) -> Tensor:
        """A copy, so that the code under test cannot change what it is judged against."""
        return torch.from_numpy(np.array(array, self.dtype, order="C")).to(self.backend.partition("/")[0])

    def image(self, array: np.ndarray) -> Tensor:
        """An array (batch, channels, *spatial) in this layout."""
        if self.layout == "contiguous":
            return self.tensor(array)
        return self.tensor(np.moveaxis(array, 1, -1)).movedim(-1, 1)

    def running(self) -> AbstractContextManager[None]:
        return using_instruction_set(self.backend.partition("/")[2] or None)


@dataclass(frozen=True)
class Implementation:
    name: str
    source: Any  # a module with torch's names, or the one function to check

    @classmethod
    def load(cls, name: str) -> "Implementation":
        if known := {"warp": functional, "torch": torch.nn.functional}.get(name.strip().lower()):
            return cls(name.strip().lower(), known)
        if ":" not in name or ".py:" in name:
            raise WarpError(f"--impl {name}: give warp, torch, or package.module:function (with no .py).")
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            function = resolve_name(name)
        except (Exception, SystemExit) as error:
            raise WarpError(f"--impl {name}: it cannot be imported ({_one_line(error)}).") from error
        if not callable(function):
            raise WarpError(f"--impl {name}: this is not a function.")
        return cls(name, function)

    @property
    def is_ours(self) -> bool:
        """Ours is held to the exact rules, and has to support everything."""
        return self.source is functional

    @property
    def is_one_function(self) -> bool:
        return callable(self.source)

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
                    raise WarpError("This build of torch finds no CUDA device. Use --backend cpu.")
                names.append("cuda")
            except WarpError:
                if choice == "cuda":
                    raise
        return names

    def call(self, name: str, shape: Sequence[int], *arguments: Any, **options: Any) -> Tensor:
        """The result, which must have `shape`, of the function that torch calls `name`."""
        with refusing("forward pass"):
            function: Callable[..., Any] = self.source if self.is_one_function else getattr(self.source, name)
            result = function(*arguments, **options)
        if not isinstance(result, Tensor) or result.shape != tuple(shape):
            raise Refused("forward pass", f"its result is not a tensor of the shape that {name} gives")
        return result


def gradients(
    output: Tensor, inputs: Sequence[Tensor], cotangent: Tensor, order: int = 1, record: bool = False
) -> list[Tensor]:
    """As autograd gives them, with zeros where it gives none.

    With `record` they can be differentiated again. Code may refuse that and still have first derivatives to check.
    """
    stage = "second derivative" if order == 2 or record else "first derivative"
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if output.requires_grad:
        with refusing(stage):
            found = torch.autograd.grad(
                output, inputs, cotangent, retain_graph=True, create_graph=record, allow_unused=True
            )
    # As under `once_differentiable`. A first derivative that is 0 throughout, like nearest's, needs no record.
    reaches_nothing = order == 2 and all(each is None for each in found) and bool(output.any())
    if reaches_nothing or (order == 1 and not output.requires_grad):
        raise Refused(stage, "autograd has no record of it")
    return [torch.zeros_like(like) if each is None else each for each, like in zip(found, inputs, strict=True)]


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float64).numpy()


@contextmanager
def refusing(stage: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise Refused(stage, _one_line(error)) from error


def _one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:200].removesuffix(": ")
