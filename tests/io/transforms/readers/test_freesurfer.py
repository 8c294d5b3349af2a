"""FreeSurfer's matrices against nitransforms, and the forms of its warps that tests/real lacks."""

import gzip
import struct
from pathlib import Path

import nibabel
import nitransforms
import numpy as np
import pytest

from support.cli import refused, succeeds
from support.registrations import carried, copy_real, edit

pytestmark = pytest.mark.usefixtures("here")

LPS = np.array([-1, -1, 1])
VALUES = slice(284, 284 + 12 * 990)  # of the real warp


@pytest.fixture(autouse=True)
def real(here):
    copy_real("freesurfer")


def test_a_matrix_between_worlds_matches_nitransforms_with_or_without_its_volumes(rng):
    matrix = np.eye(4)
    matrix[:3] += rng.normal(0, 0.2, (3, 4))
    peer = nitransforms.linear.Affine(matrix, reference="fixed.nii.gz")
    peer.to_filename("t.lta", fmt="fs", moving="moving.nii.gz")
    points = rng.uniform(-20, 20, (9, 3))
    np.testing.assert_allclose(carried(points * LPS, "-t", "t.lta") * LPS, peer.map(points), atol=1e-4)
    Path("t.lta").write_text(Path("t.lta").read_text().replace("valid = 1", "valid = 0"))
    np.testing.assert_allclose(carried(points * LPS, "-t", "t.lta") * LPS, peer.map(points), atol=1e-4)


@pytest.mark.parametrize("name", ["voxels.lta", "warp.mgz"])
def test_the_inverse_lies_on_the_source_volume(name):
    succeeds("fixed.nii.gz", "-t", f"{name},inverse", "-o", "back.nii")
    back = nibabel.load("back.nii")
    moving = nibabel.load("moving.nii.gz")
    assert back.shape == moving.shape
    np.testing.assert_allclose(back.affine, moving.affine, atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= 0 #", "= 21 #", "type 21"),
        ("nxforms   = 1", "nxforms   = 2", "one matrix"),
        ("valid = 1", "valid = 0", "lacks the geometry"),
        ("cras ", "#cras ", "cras"),
        ("1 4 4", "", "1 4 4"),
        ("volume = 12", "volume = 1.5", "geometry"),
    ],
)
def test_an_lta_that_cannot_be_used_says_why(old, new, message):
    edit("voxels.lta", old, new)
    assert message in refused("moving.nii.gz", "-t", "voxels.lta", "-o", "out.nii")


@pytest.mark.parametrize("form", range(4))
def test_each_form_of_a_warp_is_the_same_warp(form):
    data = bytearray(gzip.decompress(Path("warp.mgz").read_bytes()))
    source = nibabel.load("moving.nii.gz").affine
    expected = nibabel.load("by_warp.nii.gz")
    indices = np.moveaxis(np.indices(expected.shape), 0, -1)
    steps = np.frombuffer(data[VALUES], ">f4").reshape(indices.shape, order="F")
    positions = nibabel.affines.apply_affine(source, indices + steps)
    forms = indices + steps, steps, positions, positions - nibabel.affines.apply_affine(expected.affine, indices)
    data[VALUES] = forms[form].astype(">f4").tobytes("F")
    format_tag = struct.pack(">iq", 13, 12)
    labels = struct.pack(">i", 12) + b"\xff" * (4 * 990)  # FreeSurfer's programs write these, with no length
    Path("warp.mgh").write_bytes(data.replace(format_tag + b"\0\0\0\1", labels + format_tag + form.to_bytes(4)))
    succeeds("moving.nii.gz", "-t", "warp.mgh", "-o", "out.nii")
    np.testing.assert_allclose(nibabel.load("out.nii").get_fdata(), expected.get_fdata(), atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: struct.pack(">f", 1) + data[4:], "mri_warp_convert --inm3z"),
        (lambda data: struct.pack(">i", 1025) + data[4:], "inverse warp"),
        (lambda data: struct.pack(">i", 1) + data[4:], "not marked as a warp"),
        (lambda data: data[: VALUES.stop + 20], "lacks the tags"),
        (lambda data: data[:999], "cut short"),
        (lambda data: data[:4] + struct.pack(">3i", 999, 999, 999) + data[16:], "more than"),
        (lambda data: b"1 0 0\n0 1 0\n", "Unpack it"),
    ],
)
def test_other_gzipped_files_are_named(change, message):
    Path("other").write_bytes(gzip.compress(change(gzip.decompress(Path("warp.mgz").read_bytes()))))
    assert message in refused("moving.nii.gz", "-t", "other", "-o", "out.nii")


def test_register_dat_names_the_way_to_convert_it():
    Path("register.dat").write_text("sub-01\n3.0\n4.0\n0.15\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\nround\n")
    assert "lta_convert" in refused("moving.nii.gz", "-t", "register.dat", "-o", "out.nii")
