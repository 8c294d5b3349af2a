"""Cases of the same kinds as those in test_defaults.py, in other shapes, types and commands."""

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import warpcli
from support.cli import refused, succeeds

pytestmark = pytest.mark.usefixtures("here")
X, Y, Z = np.indices((20, 24, 28))
BALL = (X - 10) ** 2 + (Y - 12) ** 2 + (Z - 14) ** 2 < 64
QUARTERS = 1 + (X > 10) + 2 * (Y > 12)
NUDGE = ("in.nii", "-t", "shift:0.4,0.3,0.2")
ROW, COLUMN = np.indices((48, 64), np.float32)
GRID = np.dstack([(2 * COLUMN + 1) / 64 - 1, (2 * ROW + 1) / 48 - 1])


def save(values):
    nibabel.Nifti1Image(values, np.eye(4), dtype=values.dtype).to_filename("in.nii")


def result(*words):
    succeeds(*words, "-o", "out.nii")
    return np.asarray(nibabel.load("out.nii").dataobj).copy()


@pytest.mark.parametrize(
    "labels",
    [
        np.where(BALL, QUARTERS, np.nan),
        np.float32(BALL * QUARTERS * 1.00002),
        np.uint8(Z // 7),
        np.uint8(X // 7 + 3 * (Y // 8) + 9 * (Z // 14)),
        np.int16([0, 17, 4, 53])[Y // 6],
        np.stack([0 * BALL, BALL, BALL * QUARTERS], axis=-1).astype(np.int16),
    ],
    ids=[
        "NaN outside",
        "scaled by nibabel",
        "layers along z",
        "numbered in rows",
        "layers along y",
        "a series that starts blank",
    ],
)
def test_undeclared_labels_are_refused(labels):
    save(labels)
    assert "looks like a label map" in refused(*NUDGE)


def test_freesurfer_s_numbers_are_labels_after_nibabel_has_scaled_them():
    nibabel.Nifti1Image(np.array([0.0, 2, 41, 1017, 14175])[BALL * QUARTERS], np.eye(4), dtype="i2").to_filename(
        "in.nii"
    )
    assert "looks like a label map" in refused(*NUDGE)


@pytest.mark.parametrize("numbers", [(0, 1, 2, 3, 4), (0, 7, 30, 116, 21), (0, 2, 41, 170, 246)])
def test_an_atlas_that_nibabel_scaled_into_bytes_is_refused(numbers):
    nibabel.Nifti1Image(np.float32(numbers)[BALL * QUARTERS], np.eye(4), dtype="u1").to_filename("in.nii")
    assert "looks like a label map" in refused(*NUDGE)
    with pytest.raises(warpcli.WarpError, match="looks like a label map"):
        warpcli.resample(nibabel.load("in.nii"), NUDGE[-1])


@pytest.mark.parametrize("peak", [1, 90, 330, 4000])
def test_a_scan_that_nibabel_scaled_into_bytes_is_blended(peak, rng):
    smooth = ndimage.gaussian_filter(rng.random(X.shape), 3)
    values = BALL * peak * (smooth - smooth.min()) / np.ptp(smooth)
    nibabel.Nifti1Image(values, np.eye(4), dtype="u1").to_filename("in.nii")
    expected = ndimage.shift(nibabel.load("in.nii").get_fdata(), (0.4, 0.3, 0.2), order=1)
    np.testing.assert_allclose(result(*NUDGE), expected, atol=peak * 1e-5)


def test_a_sheet_of_parcels_is_refused():
    save(np.int16([0, 7, 30, 12, 21])[QUARTERS] * (BALL ^ ndimage.binary_erosion(BALL)))
    assert "looks like a label map" in refused(*NUDGE)


@pytest.mark.parametrize(
    "kind", ["quantised", "sparse counts", "phantom", "densities", "wedge", "mask with gaps", "series of masks"]
)
def test_scans_with_flat_parts_are_blended(kind, rng):
    smooth = ndimage.gaussian_filter(rng.normal(size=X.shape), 4)
    values = {
        "quantised": np.int16(16 * np.rint(3 * smooth / smooth.std())),
        "sparse counts": np.int16(rng.poisson(0.2, X.shape)),
        "phantom": np.float32([0, 1, 1.02, 1.03, 2])[BALL * QUARTERS],
        "densities": np.float32([0, 1.04, 1.04, 1.92, 1.92])[BALL * QUARTERS],
        "wedge": np.uint16(100 * (Z // 7)),
        "mask with gaps": np.where(X < 2, np.nan, BALL),
        "series of masks": np.stack([0 * BALL, BALL, ~BALL], axis=-1).astype(np.uint8),
    }[kind]
    save(values)
    shift = (0.4, 0.3, 0.2, 0)[: values.ndim]
    expected = ndimage.shift(np.nan_to_num(values.astype(float)), shift, order=1, mode="nearest")
    np.testing.assert_allclose(result(*NUDGE)[3:], expected[3:], atol=1e-3)


def test_a_whole_shift_keeps_labels_that_float32_would_merge():
    labels = np.uint32(BALL * (614454277 + QUARTERS))
    save(labels)
    np.testing.assert_array_equal(result("in.nii", "-t", "shift:1,0,0"), np.roll(labels, 1, axis=0), strict=True)


def test_a_crop_keeps_the_type_of_a_scan(rng):
    values = rng.integers(-999, 999, X.shape, np.int16)
    save(values)
    np.testing.assert_array_equal(result("in.nii", "-t", "crop:2,3,4,9,9,9"), values[2:11, 3:12, 4:13], strict=True)


def test_nibabel_opens_declared_labels_that_were_written_as_mgh():
    image = nibabel.Nifti1Image(np.int16(QUARTERS), np.eye(4))
    image.header.set_intent("label")
    image.to_filename("in.nii")
    succeeds(*NUDGE, "-o", "out.mgz")
    np.testing.assert_array_equal(nibabel.load("out.mgz").dataobj, QUARTERS)


@pytest.mark.parametrize("job", [("in.npy", "--size", "50%"), ("pool", "in.npy", "--kernel", "2")])
def test_halving_an_array_with_channels_first_keeps_its_channels(job):
    colours = np.broadcast_to(np.float32([0.25, 0.5, 0.75])[:, None, None], (3, 12, 16))
    np.save("in.npy", colours)
    succeeds(*job, "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), colours[:, ::2, ::2], rtol=1e-6, strict=True)


def test_a_quad_that_shrinks_a_whole_picture_keeps_its_rim():
    Image.new("L", (64, 48), 200).save("in.png")
    succeeds("in.png", "-t", "quad:0,0,63,0,63,47,0,47", "--size", "16x12", "-o", "out.png")
    assert (np.asarray(Image.open("out.png")) == 200).all()


@pytest.mark.parametrize(
    ("values", "convention"),
    [
        (GRID * (-1, 1), "grid"),
        (GRID * 0.5, "grid"),
        (GRID[..., ::-1] * (1, -1), "grid"),
        ((GRID * (1, -1) + 1) / 2, "stmap"),
        (np.dstack([COLUMN - 32, ROW - 24]) / 64, None),
        (np.dstack([24 - ROW, COLUMN - 32]) / 32, None),
    ],
    ids=["mirrored", "zoomed", "turned", "ST map", "a slight zoom", "a slight turn"],
)
def test_a_grid_is_told_from_a_small_flow(values, convention):
    Image.new("L", (64, 48), 200).save("in.png")
    np.save("field.npy", values)
    if convention:
        assert f"Add ,{convention} " in refused("in.png", "-t", "field.npy")
        succeeds("in.png", "-t", f"field.npy,{convention}")
    else:
        assert succeeds("in.png", "-t", "field.npy", "--json").json["conventions"] == ["flow"]


def test_a_pooled_grey_picture_of_another_type_is_written_as_jpeg():
    Image.fromarray(np.full((16, 16), 77, np.uint16)).save("in.png")
    succeeds("pool", "in.png", "--kernel", "2", "--dtype", "uint8", "-o", "out.jpg")
    np.testing.assert_array_equal(Image.open("out.jpg"), np.full((8, 8), 77))
