"""`warp points`."""

import csv
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from support.cli import refused, succeeds
from support.transforms import oblique, save_nifti


@pytest.fixture(autouse=True)
def shift(here):
    flow = np.tile([2.0, -1.0], (20, 30, 1))
    flow[15:, 25:] = np.nan
    np.save("shift.npy", flow)


def carried(text, *options):
    Path("in.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    succeeds("points", "in.csv", *(options or ("-t", "shift.npy")), "-o", "out.csv")
    return Path("out.csv").read_bytes().decode(errors="surrogateescape")


def carried_array(points, *options):
    text = carried("x,y,z\n" + "".join(",".join(map(str, point)) + "\n" for point in points), *options)
    return np.loadtxt(text.splitlines()[1:], delimiter=",")


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\ntip,3.5,4\nbase,10,7.25\n",
        "\ufeffname,x,y\r\ntip,3.5,4\r\n\r\n,,\r\nbase,1E+01,7.25",
        "Landmarks;;\nname;x;y\ntip;3,5;4\nbase;10;7,25\n",
        "name;x;y\ntip;3,500;4,000\nbase;10,000;7,250\n",
        "name\tx\ty\ntip\t3,5\t4\nbase\t10\t7,25\n",
        'name,x,y\n"tip","3,5",4\nbase, 10 ,"7,25"\n',
    ],
)
def test_a_table_as_spreadsheets_save_it_reads_like_a_clean_one(text):
    assert carried(text) == "name,x,y\ntip,5.5,3\nbase,12,6.25\n"


def test_other_columns_pass_through():
    rest = ["007", "1.50", "-3", 'a "b", c', "Größe", "two\nlines", "", "-left"]
    text = 'Y,z,t,id,a,b,c,d,e,X\n4,007,1.50,-3,"a ""b"", c",Größe,"two\nlines",,-left,3\n'
    header, row = csv.reader(carried(text).splitlines(keepends=True))
    assert (",".join(header), row) == ("Y,z,t,id,a,b,c,d,e,X", ["3", *rest, "5"])
    assert carried(b"x,y,name\n1,2,caf\xe9\n").encode(errors="surrogateescape").endswith(b"3,1,caf\xe9\n")


def passed_through(cell):
    text = carried('x,y,a\n1,2,"{}"\n'.format(cell.replace('"', '""')))
    return list(csv.reader(text.splitlines()))[1][2]


@pytest.mark.parametrize(
    "cell", ["-3", "+1", "-", "=", "-left", "-1e-3", "+/-", "@home", "-left (ventral)", "+44 (0)20", "- done!", "-a|b"]
)
def test_data_that_starts_with_a_sign_is_no_formula(cell):
    assert passed_through(cell) == cell


@pytest.mark.parametrize(
    "cell", ["=1+1", " =A1", "@SUM(A1)", "-2+LOG10(5)", '+HYPERLINK ("x")', "-SUM (A1:A2)", "-1+app|' x'!A0", "+S!B2"]
)
def test_a_formula_stays_text(cell):
    assert passed_through(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["+A1", "-A1*2", "-2*$B$7", "+1+1", "-(3)/4"])
def test_a_reference_or_arithmetic_after_a_sign_stays_text(cell):
    assert passed_through(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["- tip of C2", "-3 mm from L4", "-5 mm2", "-1+2j", "+3 - 5 mm", "-(3)"])
def test_words_that_only_hold_a_reference_or_a_sum_are_data(cell):
    assert passed_through(cell) == cell


def test_a_carriage_return_stays_in_its_cell():
    assert carried('x,y,a\n1,2,"b\rc"\n') == 'x,y,a\n3,1,"b\rc"\n'


def test_points_without_a_position_are_marked_and_counted():
    assert carried("x,y,n\n27,17,a\n,,b\n4,NaN,c\n1,1,d\n") == "x,y,n\nnan,nan,a\nnan,nan,b\nnan,nan,c\n3,0,d\n"
    result = succeeds("points", "in.csv", "-t", "shift.npy", "-o", "out.csv", "--json").json
    assert (result["points"], result["unknown"], result["space"]) == (4, 3, "pixel")
    assert carried("x,y\n") == "x,y\n"


def test_follow_image_goes_where_the_picture_goes():
    picture = np.zeros((20, 30))
    picture[6, 9] = 1
    np.save("dot.npy", picture)
    np.savetxt("m.txt", [[0, 1, 3], [1, 0, -4]])
    chain = ("-t", "shift.npy", "-t", "m.txt")
    succeeds("dot.npy", *chain, "-o", "moved.npy")
    ((y, x),) = np.argwhere(np.load("moved.npy"))
    assert carried("x,y\n9,6\n", *chain, "--follow-image") == f"x,y\n{x},{y}\n"


def test_each_space_matches_simpleitk_both_ways(rng):
    values = gaussian_filter(rng.normal(size=(9, 11, 10, 1, 3)), (2, 2, 2, 0, 0)) * 8
    save_nifti("warp.nii", values, oblique(rng, (9, 11, 10)), intent_code=1007)
    save_nifti("moving.nii", np.zeros((5, 6, 7)), oblique(rng, (5, 6, 7)))
    sitk.WriteTransform(affine := sitk.Euler3DTransform((1, 2, 0), 0.1, -0.2, 0.3, (1, -1, 0.5)), "affine.tfm")
    fixed, moving = sitk.ReadImage("warp.nii", sitk.sitkVectorFloat64), sitk.ReadImage("moving.nii")
    indices = rng.uniform(1, 7, (20, 3))
    start = np.array([fixed.TransformContinuousIndexToPhysicalPoint(index) for index in indices])
    theirs = sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(fixed)])
    end = np.array([theirs.TransformPoint(point) for point in start])
    chain = ("-t", "warp.nii", "-t", "affine.tfm")
    for options, here, there in (
        ((), start, end),
        (("--space", "RAS"), start * [-1, -1, 1], end * [-1, -1, 1]),
        (
            ("--space", "pixel", "-i", "moving.nii"),
            indices,
            [*map(moving.TransformPhysicalPointToContinuousIndex, end)],
        ),
    ):
        np.testing.assert_allclose(carried_array(here, *chain, *options), there, atol=1e-4)
        np.testing.assert_allclose(carried_array(there, *chain, *options, "--follow-image"), here, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n3,4\n", "header"),
        ("x,y\n1,2\n3 mm,4\n", "line 3"),
        ("x,y\n1,#REF!\n", "for y"),
        ("x,y\n1e999,2\n", "1e999"),
        ("x,y\n1,5,2,5\n", "4 cells"),
        ('x,y\n"1,234",5\n', "thousands"),
        ("x;y\n1.234;5,5\n", "one decimal mark"),
        ("x;y\n1.234,5;5\n", "line 2"),
        ("x,y,X\n1,2,3\n", "twice"),
        ("x,y,note\n1,10,20,\n2,30,40,\n", "row name"),
        ("x,y\n10,20\nSource: scan 4\n", "line 3 has 'Source: scan 4' for x"),
    ],
)
def test_a_doubtful_table_is_refused(text, cause):
    Path("in.csv").write_text(text)
    assert cause in refused("points", "in.csv", "-t", "shift.npy", "-o", "out.csv")
    assert not Path("out.csv").exists()


def test_bad_requests_are_refused():
    Path("in.csv").write_text("x,y\n1,2\n")
    np.savetxt("flat.txt", [[1, 0, 0], [1, 0, 0]])
    assert "would replace" in refused("points", "in.csv", "-t", "shift.npy", "-o", "in.csv")
    assert "singular" in refused("points", "in.csv", "-t", "flat.txt", "--follow-image", "-o", "out.csv")
    assert "lps, ras, pixel" in refused("points", "in.csv", "-t", "shift.npy", "--space", "mm", "-o", "out.csv")


def test_points_match_ants(golden):
    folder = golden / "volumes/ants_points"
    chain = ("-t", f"[{folder}/syn_0GenericAffine.mat,1]", "-t", folder / "syn_1InverseWarp.nii.gz")
    succeeds("points", folder / "points.csv", *chain, "-o", "out.csv")
    ours, theirs = (np.loadtxt(path, delimiter=",", skiprows=1) for path in ("out.csv", folder / "expected.csv"))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)


def test_a_total_is_not_carried_as_a_point():
    Path("in.csv").write_text("name,x,y\na,1,2\nb,3,4\nTOTAL:,4,6\n")
    assert "line 4 is a total" in refused("points", "in.csv", "-t", "shift.npy", "-o", "out.csv")
    assert carried("name,kind,x,y\nknee,total,1,2\n") == "name,kind,x,y\nknee,total,3,1\n"
