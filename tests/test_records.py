"""A record behaves as the frozen dataclass with the same fields does."""

import pickle
from dataclasses import dataclass
from typing import ClassVar

import pytest

from warpcli.records import KW_ONLY, field, field_values, record, replace


@record(eq=True)
class Point:
    x: int
    tags: tuple = field(default=(), repr=False)


@record(eq=True, kw_only=True)
class Named(Point):
    name: str = ""


@record
class Single:
    x: int


def test_it_is_shown_as_a_dataclass_is():
    shown = dataclass(type("Point", (), {"__annotations__": {"x": int}}))
    assert repr(Point(3, ("hidden",))) == repr(shown(3))


def test_equal_fields_make_equal_records_only_when_asked():
    assert len({Point(1), Point(1), Point(2), Point(1, ("a",)), Named(1)}) == 4
    assert Named(1, name="a") != Named(1, name="b")
    assert Single(1) != Single(1)


def test_it_is_copied_and_pickled():
    assert pickle.loads(pickle.dumps(replace(Named(1, name="a"), x=2))) == Named(2, name="a")
    with pytest.raises(TypeError):
        Named(1, (), "a")


@record
class Checked:
    size: int
    seen: list = field(default_factory=list)
    _: KW_ONLY
    unit: str = "mm"
    cached: dict = field(default_factory=dict, init=False)
    kind: ClassVar[str] = "checked"

    def __post_init__(self):
        if self.size < 0:
            raise ValueError("negative")


def test_defaults_are_made_anew_and_a_copy_is_checked_again():
    first, second = Checked(1), Checked(size=2, unit="m")
    first.seen.append(0)
    first.cached[0] = 0
    assert field_values(second) == {"size": 2, "seen": [], "unit": "m", "cached": {}}
    assert field_values(replace(first, size=3)) == {"size": 3, "seen": [0], "unit": "mm", "cached": {}}
    with pytest.raises(ValueError, match="negative"):
        replace(first, size=-1)


@pytest.mark.parametrize(
    ("values", "named"),
    [((), {}), ((1, [], "m"), {}), ((1,), {"size": 2}), ((1,), {"kind": ""}), ((), {"sise": 1})],
)
def test_wrong_arguments_are_refused(values, named):
    with pytest.raises(TypeError, match="Checked takes size, seen, unit"):
        Checked(*values, **named)
