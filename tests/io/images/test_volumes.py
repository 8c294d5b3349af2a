import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from support.image_files import array_image, pixels, rewritten, saved
from warpcli.errors import WarpError
from warpcli.geometry.grid import homogeneous
from warpcli.io.images import check_writable, open_image, raw
from warpcli.io.images.nifti import header as nifti
from warpcli.records import replace

OBLIQUE = homogeneous(Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix() * [-1.5, 2, 3], np.array([10.0, -20, 5]))


def save_nifti(path, values, affine=OBLIQUE, kind=nib.Nifti1Image, order="<", **fields):
    image = kind(values, affine, kind.header_class(endianness=order), dtype=values.dtype)
    for name, value in fields.items():
        image.header[name] = value
    image.to_filename(path)
    return path


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def patched(path, **fields):
    """Set fields that nibabel would put right on saving."""
    data = path.read_bytes()
    header = nib.Nifti1Header(data[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + data[348:])
    return path


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii", nib.Nifti1Image),
        ("a.nii.gz", nib.Nifti1Image),
        ("a.nii.gz", nib.Nifti2Image),
        ("a.img", nib.Nifti1Pair),
    ],
)
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 1), (4, 5, 6), (4, 5, 6, 1), (4, 5, 6, 3), (4, 5, 1, 2, 3)])
def test_nifti_keeps_values_shape_and_geometry(tmp_path, rng, name, kind, order, shape):
    values = rng.integers(-(2**62), 2**62, shape)
    for ndim in (None, 2, 3):
        image = open_image(save_nifti(tmp_path / name, values, kind=kind, order=order), ndim=ndim)
        assert image.grid.ndim == (2 if (ndim or len(shape)) == 2 and (*shape, 1)[2] == 1 else 3)
        np.testing.assert_array_equal(pixels(image).ravel(), values.T.ravel())
        copy = nib.load(saved(image, tmp_path / f"b{name}"))
        assert type(copy) is kind
        np.testing.assert_array_equal(np.asarray(copy.dataobj), values, strict=True)
        np.testing.assert_allclose(copy.affine, OBLIQUE, atol=1e-5)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("stored", "scaled"), [("int16", "float32"), ("int32", "float64")])
def test_scaling_is_applied_once(tmp_path, rng, monkeypatch, stored, scaled, lazy):
    if lazy:
        monkeypatch.setattr(raw, "MAX_CONVERTED_BYTES", 0)
    values = rng.integers(0, np.iinfo(stored).max, (3, 4, 5), stored)
    path = patched(save_nifti(tmp_path / "a.nii", values), scl_slope=0.1, scl_inter=-3)
    expected = nib.load(path).get_fdata().astype(scaled)
    np.testing.assert_array_equal(next(open_image(path).frames())[1:3, :, 2:][..., 0], expected.T[1:3, :, 2:])
    copy = nib.load(rewritten(path, tmp_path / "b.nii"))
    np.testing.assert_array_equal(np.asarray(copy.dataobj), expected, strict=True)


@pytest.mark.parametrize("dtype", ["complex64", [(name, "u1") for name in "RGB"], "float32"])
def test_complex_rgb_and_nan_values_come_back_as_they_were(tmp_path, dtype):
    values = np.frombuffer(b"\xff" * 4 + bytes(range(188)), dtype, 24).reshape(2, 3, 2, 2)
    copy = nib.load(rewritten(save_nifti(tmp_path / "a.nii", values), tmp_path / "b.nii.gz"))
    assert np.asarray(copy.dataobj).tobytes() == values.tobytes()


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 6)])
@pytest.mark.parametrize("fields", [{}, {"xyzt_units": 3}, {"sform_code": 0, "qform_code": 0}])
def test_grid_is_where_itk_puts_it(tmp_path, shape, fields):
    affine = homogeneous(Rotation.from_rotvec([0, 0, 0.4]).as_matrix() * [2, 3, 4], np.array([7.0, 8, 9]))
    path = patched(save_nifti(tmp_path / "a.nii", np.zeros(shape, np.uint8), affine), **fields)
    index = (3, 2, 1)[: len(shape)]
    expected = np.multiply(sitk.ReadImage(path).TransformIndexToPhysicalPoint(index), (-1, -1, 1)[: len(shape)])
    np.testing.assert_allclose((open_image(path).grid.affine @ (*index, 1))[:-1], expected, rtol=1e-5)
    np.testing.assert_allclose(nib.load(rewritten(path, tmp_path / "b.nii")).affine, nib.load(path).affine, atol=1e-5)


def test_forms_that_disagree_are_noted_and_either_can_be_chosen(tmp_path, caplog):
    source = nib.Nifti1Image(np.zeros((3, 4, 5), np.uint8), OBLIQUE)
    source.set_qform(OBLIQUE, 1)
    source.to_filename(tmp_path / "a.nii")
    open_image(tmp_path / "a.nii")
    assert not caplog.text
    source.header.set_qform(np.eye(4), 1)
    source.to_filename(tmp_path / "a.nii")
    np.testing.assert_allclose(open_image(tmp_path / "a.nii").grid.affine, OBLIQUE, atol=1e-5)
    np.testing.assert_allclose(open_image(tmp_path / "a.nii", header_form="qform").grid.affine, np.eye(4))
    assert "disagree" in caplog.text


def test_result_takes_space_from_the_reference_and_time_from_the_input(tmp_path):
    fields = {"intent_code": 3, "intent_p1": 12, "toffset": 4, "dim_info": 57, "slice_code": 1, "cal_max": 9}
    source = save_nifti(tmp_path / "a.nii", np.ones((2, 2, 2, 3), np.int16), np.eye(4), xyzt_units=2 | 16, **fields)
    source = open_image(patched(source, pixdim=[1, 1, 1, 1, 720, 1, 1, 1]))
    reference = save_nifti(tmp_path / "r.nii", np.ones((3, 4, 5), np.uint8), xyzt_units=2 | 8)
    reference = open_image(patched(reference, sform_code=4, qform_code=4))
    frames = [np.ones((5, 4, 3, 1), np.float32)] * 3
    result = replace(
        source.placed(grid=reference.grid), lent=reference.space, dtype=frames[0].dtype, frames=lambda: iter(frames)
    )
    header = nib.load(saved(result, tmp_path / "b.nii.gz")).header
    for affine, code in (header.get_sform(coded=True), header.get_qform(coded=True)):
        np.testing.assert_allclose(affine, OBLIQUE, atol=1e-5)
        assert code == 4
    assert (header.get_zooms()[3], header["toffset"], header.get_xyzt_units()) == (720, 4, ("mm", "msec"))
    assert header.get_intent()[:2] == ("t test", (12,))
    assert header["dim_info"] == header["slice_code"] == header["cal_max"] == 0


def test_shear_is_written_to_the_sform_alone(tmp_path):
    sheared = homogeneous(np.array([[1, 0.5, 0], [0, 1, 0], [0, 0, 1]]))
    path = patched(save_nifti(tmp_path / "a.nii", np.ones((9, 9, 9), np.uint8), sheared), qform_code=1)
    header = nib.load(rewritten(path, tmp_path / "b.nii")).header
    np.testing.assert_allclose(header.get_sform(), sheared)
    assert header["qform_code"] == 0


def test_a_shrunken_coronal_slice_stays_in_its_plane(tmp_path):
    coronal = homogeneous(np.array([[2.0, 0, 0], [0, 0, 1], [0, 3, 0]]), np.array([1.0, 2, 3]))
    image = open_image(save_nifti(tmp_path / "a.nii", np.ones((4, 6), np.uint8), coronal))
    half = replace(image.placed(grid=image.grid.resized((2, 3))), frames=lambda: iter([np.ones((3, 2, 1), np.uint8)]))
    np.testing.assert_allclose(
        nib.load(saved(half, tmp_path / "b.nii")).affine @ [1, 2, 0, 1], coronal @ [2.5, 4.5, 0, 1]
    )


def test_a_side_too_long_for_nifti1_gives_nifti2(tmp_path):
    copy = nib.load(saved(array_image(np.ones((2, 40000, 1), bool)), tmp_path / "a.nii"))
    assert (type(copy), copy.shape, copy.get_data_dtype()) == (nib.Nifti2Image, (40000, 2), np.uint8)


def test_field_arrays_are_reversed_and_their_gzip_is_ordinary(tmp_path, rng):
    values = rng.random((3, 1, 50, 60, 70), np.float32)
    nifti.write_array(tmp_path / "A.NII.GZ", nifti.new_header(values.T.shape, np.float32, OBLIQUE), values)
    image = nib.Nifti1Image.from_bytes(gzip.decompress((tmp_path / "A.NII.GZ").read_bytes()))
    np.testing.assert_array_equal(image.dataobj, values.T)
    header = nifti.read_header(tmp_path / "A.NII.GZ")
    np.testing.assert_array_equal(nifti.read_array(tmp_path / "A.NII.GZ", header), values)


def test_gzip_is_inflated_without_a_second_copy(tmp_path):
    values = np.ones((64, 256, 256, 1), np.float32)
    image = open_image(saved(array_image(values), tmp_path / "a.nii.gz"))
    assert peak_bytes(lambda: next(image.frames())) < 1.3 * values.nbytes


def test_the_other_half_of_a_pair_is_not_replaced(tmp_path):
    save_nifti(tmp_path / "a.img", np.ones((2, 2, 2), np.uint8), kind=nib.Nifti1Pair)
    with pytest.raises(WarpError, match="would replace the input"):
        check_writable(open_image(tmp_path / "a.hdr"), tmp_path / "a.img")


@pytest.mark.parametrize("name", ["a.mgz", "a.mgh"])
@pytest.mark.parametrize(("shape", "dtype"), [((3, 4, 5), "uint8"), ((3, 4, 5, 2), "float32"), ((3, 4, 1), "int32")])
def test_mgh_agrees_with_nibabel(tmp_path, rng, name, shape, dtype):
    source = nib.MGHImage(rng.integers(0, 200, shape).astype(dtype), OBLIQUE)
    source.header["tr"] = 2300
    source.to_filename(tmp_path / name)
    for target in ("b.nii", f"b{name}"):
        copy = nib.load(rewritten(tmp_path / name, tmp_path / target))
        np.testing.assert_array_equal(copy.dataobj, source.dataobj)
        np.testing.assert_allclose(copy.affine, OBLIQUE, atol=1e-4)
    assert copy.header["tr"] == 2300


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.mgz", "a.npy", "a.tif"])
def test_a_series_streams_in_and_out(tmp_path, name):
    frame = np.ones((64, 64, 16, 2 if name == "a.npy" else 1), np.float32)
    series = replace(array_image(frame), series_shape=(64,), frames=lambda: (frame * index for index in range(64)))
    source = open_image(saved(series, tmp_path / name), ndim=3)
    assert peak_bytes(lambda: saved(source, tmp_path / f"b{name}")) < 24 * frame.nbytes
    assert [frame.max() for frame in open_image(tmp_path / f"b{name}", ndim=3).frames()] == list(range(64))


@pytest.mark.parametrize(
    ("shape", "ndim", "series", "size", "channels"),
    [
        ((7,), None, (), (7,), 1),
        ((7, 3), None, (), (3, 7), 1),
        ((7, 8, 1), None, (), (8, 7), 1),
        ((7, 8, 3), 2, (), (8, 7), 3),
        ((7, 8, 3), 3, (), (3, 8, 7), 1),
        ((7, 8, 9), None, (), (9, 8, 7), 1),
        ((3, 8, 9), 2, (3,), (9, 8), 1),
        ((5, 7, 8, 3), 2, (5,), (8, 7), 3),
        ((5, 7, 8, 3), None, (), (8, 7, 5), 3),
    ],
)
def test_npy_axes_follow_the_transforms_and_are_kept(tmp_path, rng, shape, ndim, series, size, channels):
    values = rng.random(shape)
    for stored in (values, np.asfortranarray(values), values.astype(">f8")):
        np.save(tmp_path / "a.npy", stored)
        image = open_image(tmp_path / "a.npy", ndim=ndim)
        assert (image.series_shape, image.grid.size, image.channels) == (series, size, channels)
        np.testing.assert_array_equal(np.load(saved(image, tmp_path / "b.npy")), values, strict=True)


def test_a_volume_saved_as_npy_is_indexed_as_in_nibabel(tmp_path, rng):
    values = rng.random((3, 4, 5, 2))
    np.testing.assert_array_equal(
        np.load(rewritten(save_nifti(tmp_path / "a.nii", values), tmp_path / "b.npy")), values
    )
