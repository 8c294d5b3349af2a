"""`warp points` on markups, surfaces and streamlines."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.gifti import GiftiCoordSystem, GiftiDataArray, GiftiImage
from nibabel.streamlines import Field, TckFile, Tractogram, TrkFile

from support.cli import refused, succeeds
from support.transforms import oblique, save_nifti

SHIFT = np.array([-5, -2, 1])  # of shift.tfm, in RAS
FIDUCIALS = """# Markups fiducial file version = 5.6
# CoordinateSystem = {}
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
1,{},0,0,0,1,1,1,0,"tip, left",-A1,,2,0
"""


@pytest.fixture(autouse=True)
def transforms(here):
    """shift.tfm, and partial.nii, which moves nothing and is unknown from x = 3 to 4."""
    sitk.WriteTransform(sitk.TranslationTransform(3, (5, 2, 1)), "shift.tfm")
    vectors = np.zeros((5, 5, 5, 1, 3))
    vectors[3:] = np.nan
    save_nifti("partial.nii", vectors, np.eye(4), intent_code=1007)


def carried(name, *options):
    succeeds("points", name, *(options or ("-t", "shift.tfm")), "-o", f"new_{name}")
    return Path(f"new_{name}")


@pytest.mark.parametrize(("frame", "moved"), [("RAS", "5,18,31"), (0, "5,18,31"), ("LPS", "15,22,31"), (1, "15,22,31")])
def test_fiducials_move_in_the_frame_that_they_declare_and_keep_all_else(frame, moved):
    Path("p.fcsv").write_text(FIDUCIALS.format(frame, "10,20,30"))
    assert carried("p.fcsv").read_text() == FIDUCIALS.format(frame, moved)


def test_fiducials_that_a_spreadsheet_saved_read_like_clean_ones():
    rows = ["\ufeff# CoordinateSystem = RAS;;;;", "# columns = id;x;y;z;label", ";;;;", "1;10,5;20;30;tip"]
    Path("p.fcsv").write_bytes("\r\n".join(rows).encode())
    assert carried("p.fcsv").read_text() == "# CoordinateSystem = RAS\n# columns = id,x,y,z,label\n1,5.5,18,31,tip\n"


def test_a_frame_is_never_guessed_or_overridden():
    job = ("points", "p.fcsv", "-t", "shift.tfm", "-o", "out.fcsv")
    Path("p.fcsv").write_text(FIDUCIALS.format("RAS", "1,2,3"))
    assert "RAS" in refused(*job, "--space", "lps")
    Path("p.fcsv").write_text(FIDUCIALS.format("2", "1,2,3"))
    assert "RAS or LPS" in refused(*job)
    Path("p.fcsv").write_text("# columns = label,x,y,z\ntip,10,20,30\n")
    assert "--space" in refused(*job)
    assert carried("p.fcsv", "-t", "shift.tfm", "--space", "ras").read_text().endswith("tip,5,18,31\n")


@pytest.mark.parametrize(("columns", "moved"), [("r,a,s", "5,18,31"), ("l,p,s", "15,22,31")])
def test_a_table_from_slicer_declares_its_frame_by_its_columns(columns, moved):
    Path("p.csv").write_text(f"label,{columns}\ntip,10,20,30\n")
    assert carried("p.csv").read_text() == f"label,{columns}\ntip,{moved}\n"


def markups(first, second):
    unplaced = {"label": "later", "position": "", "positionStatus": "undefined"}
    return {
        "@schema": "markups-schema-v1.0.3.json#",
        "markups": [
            {"type": "Fiducial", "controlPoints": [{"label": "Größe", "position": first}, unplaced], "locked": True},
            {
                "type": "Curve",
                "coordinateSystem": "RAS",
                "coordinateUnits": "um",
                "controlPoints": [{"position": second}],
            },
        ],
    }


def test_each_markup_has_its_own_frame_and_unit():
    Path("p.mrk.json").write_text(json.dumps(markups([10, 20, 30], [3500, 0, 0])))
    assert json.loads(carried("p.mrk.json").read_bytes()) == markups([15, 22, 31], [-1500, -2000, 1000])
    result = json.loads(carried("p.mrk.json", "-t", "partial.nii").read_bytes())
    assert result["markups"][1]["controlPoints"] == [{"positionStatus": "undefined"}]


def save_surface(vertices, **options):
    points = GiftiDataArray(np.float32(vertices), "pointset", **options)
    triangles = GiftiDataArray(np.int32([[0, 1, 2], [1, 2, 3]]), "triangle")
    GiftiImage(darrays=[points, triangles], meta=nibabel.gifti.GiftiMetaData(Subject="01")).to_filename("s.surf.gii")


CENTRE = {"VolGeomC_R": "3", "VolGeomC_A": "-4", "VolGeomC_S": "7"}


@pytest.mark.parametrize(
    ("options", "offset"),
    [
        ({"encoding": "ASCII"}, 0),
        ({"ordering": "F"}, 0),
        ({"meta": CENTRE}, [3, -4, 7]),
        ({"meta": CENTRE, "coordsys": GiftiCoordSystem(1, 1)}, 0),
        ({"coordsys": GiftiCoordSystem(0, 1, nibabel.affines.from_matvec(np.eye(3), [1, 2, 3]))}, [1, 2, 3]),
    ],
)
def test_a_surface_moves_in_the_scanner_and_its_offset_counts_once(rng, options, offset):
    vertices = rng.normal(size=(4, 3)) * 30
    save_surface(vertices, **options)
    moved = nibabel.load(carried("s.surf.gii"))
    np.testing.assert_allclose(moved.darrays[0].data, vertices + offset + SHIFT, atol=1e-4)
    assert (moved.darrays[1].data.tolist(), dict(moved.meta)) == ([[0, 1, 2], [1, 2, 3]], {"Subject": "01"})
    back = nibabel.load(carried("new_s.surf.gii", "-t", "shift.tfm", "--follow-image"))
    np.testing.assert_allclose(back.darrays[0].data, vertices + offset, atol=1e-4)


LINES = [np.float32(line) for line in ([[0, 1, 1], [1, 1, 1], [3.5, 1, 1]], [[3.5, 2, 2]], [[1, 2, 3], [2, 2, 3]])]


def save_tracks():
    data = {"data_per_streamline": {"id": [[7], [8], [9]]}, "data_per_point": {"fa": [line[:, :1] for line in LINES]}}
    header = {Field.VOXEL_TO_RASMM: np.diag([-2, 2, 2, 1]), Field.VOXEL_SIZES: (2, 2, 2), Field.VOXEL_ORDER: b"LAS"}
    TrkFile(Tractogram(LINES, **data, affine_to_rasmm=np.eye(4)), header).save("t.trk")
    TckFile(Tractogram(LINES, affine_to_rasmm=np.eye(4)), {"one": "Cx/a", "two": "b"}).save("t.tck")
    Path("t.tck").write_bytes(Path("t.tck").read_bytes().replace(b"one: Cx", b"two: C:"))


def assert_lines(tracks, lines):
    assert len(tracks.streamlines) == len(lines)
    for ours, theirs in zip(tracks.streamlines, lines, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("name", ["t.tck", "t.trk"])
def test_streamlines_move_in_ras_and_lose_only_unknown_points(name):
    save_tracks()
    assert_lines(nibabel.streamlines.load(carried(name)), [line + SHIFT for line in LINES])
    assert_lines(nibabel.streamlines.load(carried(name, "-t", "partial.nii")), [LINES[0][:2], LINES[2]])


def test_a_tck_keeps_its_header_to_the_byte():
    save_tracks()
    assert carried("t.tck").read_bytes().split(b"END")[0] == Path("t.tck").read_bytes().split(b"END")[0]


def test_a_trk_keeps_its_values_and_describes_the_image_that_it_comes_to(rng):
    save_tracks()
    affine = oblique(rng, (7, 8, 9))
    save_nifti("moving.nii", np.zeros((7, 8, 9)), affine)
    tracks = nibabel.streamlines.load(carried("t.trk", "-t", "partial.nii", "-i", "moving.nii"))
    assert_lines(tracks, [LINES[0][:2], LINES[2]])
    assert tracks.tractogram.data_per_streamline["id"].tolist() == [[7], [9]]
    assert tracks.tractogram.data_per_point["fa"].get_data().ravel().tolist() == [0, 1, 1, 2]
    assert tracks.header[Field.DIMENSIONS].tolist() == [7, 8, 9]
    np.testing.assert_allclose(tracks.affine, affine)


@pytest.mark.parametrize(("format", "name"), [(TckFile, "t.tck"), (TrkFile, "t.trk")])
def test_no_streamlines_are_no_fault(format, name):
    format(Tractogram(affine_to_rasmm=np.eye(4))).save(name)
    assert_lines(nibabel.streamlines.load(carried(name)), [])


@pytest.mark.parametrize(("name", "lost"), [("t.tck", 12), ("t.tck", 5), ("t.trk", 40), ("t.trk", 7)])
def test_streamlines_that_are_cut_short_are_refused(name, lost):
    save_tracks()
    Path(name).write_bytes(Path(name).read_bytes()[:-lost])
    assert "cut short" in refused("points", name, "-t", "shift.tfm", "-o", f"new_{name}")
    assert not Path(f"new_{name}").exists()


def test_what_cannot_be_carried_is_named():
    save_tracks()
    np.save("voxels.npy", np.zeros((4, 5, 6, 3)))
    assert "ends in .tck" in refused("points", "t.tck", "-t", "shift.tfm", "-o", "out.trk")
    assert "--reference" in refused("points", "t.tck", "-t", "voxels.npy", "-o", "out.tck")
    Path("box.mrk.json").write_text('{"markups": [{"type": "ROI"}]}')
    assert "ROI" in refused("points", "box.mrk.json", "-t", "shift.tfm", "-o", "out.mrk.json")
    GiftiImage(darrays=[GiftiDataArray(np.float32([1, 2]))]).to_filename("v.func.gii")
    assert "no vertices" in refused("points", "v.func.gii", "-t", "shift.tfm", "-o", "out.gii")
