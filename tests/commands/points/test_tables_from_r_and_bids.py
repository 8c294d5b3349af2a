"""Tables of points as R and BIDS have them."""

from pathlib import Path

import pytest

from support.cli import refused, succeeds

pytestmark = pytest.mark.usefixtures("here")
MOVE = ("-t", "shift:1,2")


def test_a_tsv_stays_one():
    Path("a.tsv").write_text("name\tx\ty\nLA,1\t10\t20\n")
    succeeds("points", "a.tsv", *MOVE, "-o", "b.tsv")
    header, row = (line.split("\t") for line in Path("b.tsv").read_text().splitlines())
    assert header == ["name", "x", "y"]
    assert [row[0], *map(float, row[1:])] == ["LA,1", 11, 22]


@pytest.mark.parametrize("separator", ",;\t")
def test_row_names_have_no_cell_in_the_header(separator):
    Path("a.csv").write_text('"x","y"\n"1",10,20\n"2",30,40\n'.replace(",", separator))
    succeeds("points", "a.csv", *MOVE, "-o", "b.csv")
    header, *rows = (line.split(",") for line in Path("b.csv").read_text().splitlines())
    assert header == ["", "x", "y"]
    assert [list(map(float, row)) for row in rows] == [[1, 11, 22], [2, 31, 42]]


def test_row_names_may_be_words():
    Path("a.csv").write_text('"x","y"\n"nose",10,20\n')
    succeeds("points", "a.csv", *MOVE, "-o", "b.csv")
    assert Path("b.csv").read_text() == ",x,y\nnose,11,22\n"


def test_a_row_name_that_could_be_x_is_refused():
    Path("a.csv").write_text('"x","y","note"\n"1",10,20,\n')
    assert "row name" in refused("points", "a.csv", *MOVE, "-o", "b.csv")
    Path("a.csv").write_text('"x","y"\n"1","10",\n')
    succeeds("points", "a.csv", *MOVE, "-o", "b.csv")
    assert list(map(float, Path("b.csv").read_text().split()[1].split(","))) == [2, 12]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n1,10,\n2,30,\n", "x,y\n2,12\n3,32\n"),
        ("id,x,y,size\n1,10,20,5,\n2,30,40,6,\n", "id,x,y,size\n1,11,22,5\n2,31,42,6\n"),
        ("x,y,note\n1,10,a,\n2,30,b,\n", "x,y,note\n2,12,a\n3,32,b\n"),
        ("x,y,size\n1,10,5,\n7,30,6,\n", "x,y,size\n2,12,5\n8,32,6\n"),
    ],
)
def test_a_comma_after_each_row_is_harmless(text, expected):
    Path("a.csv").write_text(text)
    succeeds("points", "a.csv", *MOVE, "-o", "b.csv")
    assert Path("b.csv").read_text() == expected
