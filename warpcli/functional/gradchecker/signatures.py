"""Loading and calling code as people write it: a function, an `nn.Module` or an `autograd.Function`."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from inspect import Parameter
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from warpcli.errors import WarpError
from warpcli.functional.gradchecker.variants import one_line

# A module that is built for one image size asks for it by these names.
_SIZES = ("size", "shape", "inshape", "img_size", "image_size")
_SIDES = ("width", "height", "depth")


def load(name: str) -> Callable[..., Any]:
    """Return what `file.py:name` or `package.module:name` names."""
    place, _, attribute = name.rpartition(":")
    if not place or not attribute.replace(".", "_").isidentifier():
        raise WarpError(f"{name}: give warp, torch, file.py:name or package.module:name as the code to check.")
    is_file = place.endswith(".py")
    folder = str(Path(place).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        found = attrgetter(attribute)(_run_file(Path(place)) if is_file else import_module(place))
    except (Exception, SystemExit) as error:
        raise WarpError(f"{name}: it cannot be imported ({one_line(error)}).") from error
    if not callable(found):
        raise WarpError(f"{name}: this is not a function or a module's class.")
    return found


def _run_file(path: Path) -> ModuleType:
    """Return a file as a module, even if another module has its name."""
    spec = spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


class Callee:
    """One way of calling them all: tensors by position, and settings by keyword."""

    def __init__(self, source: Any) -> None:
        if _is_subclass(getattr(source, "__self__", None), torch.autograd.Function):
            source = source.__self__  # it was named by its `apply`
        self.source = source
        self._modules: dict[str, torch.nn.Module] = {}
        self._is_class = _is_subclass(source, torch.nn.Module)
        self._to_build = _parameters(source.__init__) if self._is_class else {}
        self._to_call = _parameters(getattr(source, "forward", source))
        self._takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in self._to_call.values())

    def keyword(self, names: Sequence[str]) -> Parameter | None:
        """Return the first of these keywords that it accepts. One that a `partial` has bound stays as it is."""
        known = {**self._to_build, **self._to_call}
        if isinstance(self.source, partial) and set(names) & set(self.source.keywords):
            return None
        if name := next((name for name in names if name in known), None):
            return known[name]
        return Parameter(names[0], Parameter.KEYWORD_ONLY) if self._takes_any else None

    def requires(self, name: str) -> bool:
        parameter = {**self._to_build, **self._to_call}.get(name)
        return parameter is not None and parameter.default is Parameter.empty

    def __call__(self, image: Tensor, *arguments: Any, **options: Any) -> Any:
        if self._is_class:
            return self._call_module(image, arguments, options)
        if _is_subclass(self.source, torch.autograd.Function):  # whose `apply` takes no keywords
            context = [None] if self.source.setup_context is torch.autograd.Function.setup_context else []
            bound = inspect.signature(self.source.forward).bind(*context, image, *arguments, **options)
            bound.apply_defaults()
            return self.source.apply(*bound.args[len(context) :])
        return self.source(image, *arguments, **options)

    def _call_module(self, image: Tensor, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        sizes = [each for each in arguments if not isinstance(each, Tensor)]
        to_build = {name: value for name, value in options.items() if name in self._to_build}
        to_call = {name: value for name, value in options.items() if name in self._to_call or name not in to_build}
        if tensors:
            spatial = tuple(image.shape[2:])
            of_image = dict.fromkeys(_SIZES, spatial) | dict(zip(_SIDES, spatial[::-1], strict=False))
            to_build |= {name: value for name, value in of_image.items() if name in self._to_build}
        key = repr((sizes, to_build, image.dtype, image.device))
        if key not in self._modules:  # a module lives through many calls, as it does in a network
            self._modules[key] = self.source(*sizes, **to_build).to(image.device, image.dtype)
        return self._modules[key](image, *tensors, **to_call)


def call_text(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> str:
    """Return a call as it would be typed, with each tensor as its type and shape."""

    def text(value: Any) -> str:
        if isinstance(value, Tensor):
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
        return repr(value)

    words = [*map(text, arguments), *(f"{key}={text(value)}" for key, value in options.items())]
    return f"{name.rpartition(':')[2]}({', '.join(words)})"


def _is_subclass(source: Any, base: type) -> bool:
    return isinstance(source, type) and issubclass(source, base)


def _parameters(function: Any) -> Mapping[str, Parameter]:
    if isinstance(function, torch.ScriptFunction | torch.ScriptMethod):
        defaults = {each.name: each.default_value for each in function.schema.arguments}  # type: ignore[union-attr]
        return {name: Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items()}
    try:
        return inspect.signature(function).parameters
    except ValueError:  # compiled code, which is taken to have torch's keywords
        return {"": Parameter("options", Parameter.VAR_KEYWORD)}
