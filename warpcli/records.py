"""Classes that are declared as frozen dataclasses are, and are far quicker to define.

A job uses a hundred of them, and `dataclasses` would take longer to inspect them and compile their methods than a small
picture takes to warp. mypy checks a record as a dataclass, and refuses a change to one. `replace` makes a changed copy.
What the library returns to users stays a dataclass, for `dataclasses.asdict`.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)

_REQUIRED: Any = object()


class _Field:
    def __init__(
        self,
        default: Any = _REQUIRED,
        default_factory: Callable[[], Any] | None = None,
        init: bool = True,
        repr: bool = True,
    ) -> None:
        self.default = default
        self.default_factory = default_factory
        self.kw_only = False  # its class decides
        self.init = init
        self.repr = repr


def _replace(original: Any, /, **changes: Any) -> Any:
    arguments = original._arguments
    state = vars(original)
    if len(state) != len(arguments):  # it has cached something
        state = {name: state[name] for name in arguments}
    return type(original)(**state | changes)


if TYPE_CHECKING:
    from dataclasses import KW_ONLY, field, replace
else:
    KW_ONLY = object()
    field = _Field
    replace = _replace

__all__ = ["KW_ONLY", "field", "field_names", "field_values", "is_record", "record", "replace"]


@overload
def record(cls: Class, /) -> Class: ...
@overload
def record(*, eq: bool = False, kw_only: bool = False) -> Callable[[Class], Class]: ...


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(cls: Any = None, /, *, eq: bool = False, kw_only: bool = False) -> Any:
    """Make a class a record. With `eq`, records with equal fields are equal and hash alike."""
    if cls is None:
        return partial(record, eq=eq, kw_only=kw_only)
    fields = getattr(cls, "_record_fields", {}) | _own_fields(cls, kw_only)
    cls._record_fields = fields
    cls._arguments = tuple(name for name, each in fields.items() if each.init)
    cls.__init__ = _initialiser(cls, fields)
    cls.__repr__ = _shown
    if eq:
        values = attrgetter("__class__", *fields)
        cls.__eq__ = lambda self, other: type(other) is type(self) and values(self) == values(other)
        cls.__hash__ = lambda self: hash(values(self))
    return cls


def is_record(value: object) -> bool:
    return hasattr(type(value), "_record_fields")


def field_names(cls: Any) -> tuple[str, ...]:
    return tuple(cls._record_fields)


def field_values(instance: Any) -> dict[str, Any]:
    return {name: getattr(instance, name) for name in instance._record_fields}


def _own_fields(cls: type, kw_only: bool) -> dict[str, _Field]:
    fields = {}
    for name, annotation in cls.__annotations__.items():
        if annotation is KW_ONLY:
            kw_only = True
        elif getattr(annotation, "__origin__", None) is not ClassVar:
            declared = getattr(cls, name, _REQUIRED)
            if isinstance(declared, _Field):
                setattr(cls, name, declared.default)
            else:
                declared = _Field(declared)
            declared.kw_only = kw_only
            fields[name] = declared
    return fields


def _initialiser(cls: Any, fields: dict[str, _Field]) -> Callable[..., None]:
    positional = [name for name in cls._arguments if not fields[name].kw_only]
    defaults = {name: each.default for name, each in fields.items()}
    factories = [(name, each.default_factory) for name, each in fields.items() if each.default_factory]
    required = [name for name, each in fields.items() if each.default is _REQUIRED and not each.default_factory]
    check = getattr(cls, "__post_init__", None)

    def initialise(self: Any, /, *values: Any, **named: Any) -> None:
        state = self.__dict__ = defaults | named
        if values:
            state.update(zip(positional, values))  # noqa: B905 (a keyword would slow every record)
        is_wrong = len(values) > len(positional) or len(state) > len(defaults)
        if values and named:
            is_wrong |= not named.keys().isdisjoint(positional[: len(values)])
        for name in required:
            is_wrong |= state[name] is _REQUIRED
        if is_wrong:
            given = ", ".join([f"{len(values)} in order", *named])
            raise TypeError(f"{cls.__qualname__} takes {', '.join(cls._arguments)}, but was given {given}.")
        for name, make in factories:
            if state[name] is _REQUIRED:
                state[name] = make()
        if check:
            check(self)

    return initialise


def _shown(self: Any) -> str:
    parts = (f"{name}={getattr(self, name)!r}" for name, each in self._record_fields.items() if each.repr)
    return f"{type(self).__qualname__}({', '.join(parts)})"
