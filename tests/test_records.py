"""A record behaves as the frozen dataclass with the same fields does."""

import pickle
from dataclasses import dataclass

import pytest

from warpcli.records import field, record, replace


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
