"""The command on volumes: seeded random geometries against SimpleITK, and what the output's header says."""

import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from support.cli import refused, succeeds
from support.transforms import oblique, save_nifti
from warpcli.geometry.grid import homogeneous

INTERPOLATORS = {
    "linear": sitk.sitkLinear,
    "nearest": sitk.sitkNearestNeighbor,
    "label": sitk.sitkLabelLinear,
    "bspline": sitk.sitkBSpline3,
}
FILL = 7


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def values_of(name):
    return np.asarray(nibabel.load(name).dataobj)


def random_image(rng, name, ndim=3, labels=False, frames=()):
    size = tuple(rng.integers(9, 15, ndim))
    values = rng.choice([0, 2, 3, 41, 2025], size + frames) if labels else rng.uniform(0, 100, size + frames)
    save_nifti(name, values, random_grid(rng, size))
    return name


def random_grid(rng, size):
    if len(size) == 3:
        return oblique(rng, size)
    angle = rng.uniform(0, 6)
    linear = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    linear *= [*rng.uniform(1, 3, 2), 1]
    return homogeneous(linear, -linear @ [*np.subtract(size, 1) / 2, 0])


def random_affine(rng, ndim=3):
    matrix = np.eye(ndim) + rng.normal(0, 0.1, (ndim, ndim))
    return sitk.AffineTransform(matrix.ravel(), rng.normal(0, 2, ndim), rng.normal(0, 3, ndim))


def random_step(rng, kind, name, ndim=3):
    """The text after -t, and the same transform for SimpleITK."""
    if kind == "field":
        size = tuple(rng.integers(6, 12, ndim))
        vectors = rng.normal(0, 1.5, (*size, *[1] * (4 - ndim), ndim))
        save_nifti(f"{name}.nii.gz", vectors, random_grid(rng, size), intent_code=1007)
        field = sitk.ReadImage(f"{name}.nii.gz", sitk.sitkVectorFloat64)
        return f"{name}.nii.gz", sitk.DisplacementFieldTransform(field)
    affine = random_affine(rng, ndim)
    sitk.WriteTransform(affine, f"{name}.mat")
    return (f"[{name}.mat,1]", affine.GetInverse()) if kind == "inverse" else (f"{name}.mat", affine)


def resampled(image, reference, transforms, mode="linear"):
    chain = sitk.CompositeTransform(image.GetDimension())
    for transform in reversed(transforms):
        chain.AddTransform(transform)
    result = sitk.Resample(image, sitk.ReadImage(reference), chain, INTERPOLATORS[mode], FILL)
    return sitk.GetArrayFromImage(result).T


def assert_agrees(found, expected):
    assert found.shape == expected.shape
    assert (expected != FILL).mean() > 0.05
    np.testing.assert_allclose(found, expected, atol=0.01)


CHAINS = ["", "affine", "field", "field affine", "inverse field", "affine inverse field field affine"]


@pytest.mark.parametrize("mode", INTERPOLATORS)
@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("kinds", CHAINS)
def test_chains_on_random_grids_match_simpleitk(kinds, ndim, mode):
    rng = np.random.default_rng([CHAINS.index(kinds), ndim, len(mode)])
    source = random_image(rng, "in.nii.gz", ndim, labels=mode == "label")
    reference = random_image(rng, "ref.nii", ndim)
    steps = [random_step(rng, kind, index, ndim) for index, kind in enumerate(kinds.split())]
    succeeds(source, "-r", reference, *(f"--field={text}" for text, _ in steps), "--mode", mode, "--fill", FILL)
    expected = resampled(sitk.ReadImage(source), reference, [transform for _, transform in steps], mode)
    assert_agrees(values_of("in_warped.nii.gz"), expected)


def test_without_a_reference_the_result_lies_on_the_first_field(rng):
    source = random_image(rng, "in.nii")
    (first, affine), (second, field) = random_step(rng, "affine", "a"), random_step(rng, "field", "b")
    succeeds(source, "-t", first, "-t", second, "--fill", FILL)
    assert_agrees(values_of("in_warped.nii"), resampled(sitk.ReadImage(source), second, [affine, field]))
    np.testing.assert_allclose(nibabel.load("in_warped.nii").affine, nibabel.load(second).affine, atol=1e-5)


def test_a_volume_of_many_tiles_matches_simpleitk_on_any_number_of_threads(rng):
    source = random_image(rng, "in.nii")
    save_nifti("ref.nii", np.zeros((90, 80, 75)), homogeneous(np.eye(3) / 8, -5))
    (first, field), (second, affine) = random_step(rng, "field", "a"), random_step(rng, "affine", "b")
    for threads in (1, 3):
        succeeds(
            source,
            "-r",
            "ref.nii",
            "-t",
            first,
            "-t",
            second,
            f"--fill={FILL}",
            f"--threads={threads}",
            f"-o{threads}.nii",
        )
    assert Path("1.nii").read_bytes() == Path("3.nii").read_bytes()
    differing = np.abs(values_of("1.nii") - resampled(sitk.ReadImage(source), "ref.nii", [field, affine])) > 0.01
    assert differing.sum() <= 3  # points within rounding of an edge, where the result jumps


def frame_of(name, index):
    series = nibabel.load(name)
    return sitk.ReadImage(save_nifti("frame.nii", series.dataobj[..., index], series.affine))


@pytest.mark.parametrize("mode", INTERPOLATORS)
@pytest.mark.parametrize("motion", [None, "first", "last"])
def test_a_series_matches_simpleitk_frame_by_frame(rng, motion, mode):
    source = random_image(rng, "in.nii.gz", labels=mode == "label", frames=(4,))
    reference = random_image(rng, "ref.nii")
    texts, shared = map(list, zip(random_step(rng, "field", "a"), random_step(rng, "affine", "b"), strict=True))
    chains = [shared] * 4
    if motion:
        affines, place = [random_affine(rng) for _ in range(4)], 0 if motion == "first" else 2
        write_itk_list("motion.txt", affines)
        texts.insert(place, "motion.txt")
        chains = [[*shared[:place], affine, *shared[place:]] for affine in affines]
    succeeds(
        source, "-r", reference, *(f"-t{text}" for text in texts), "--mode", mode, "--fill", FILL, "--mask", "m.nii"
    )
    expected = [resampled(frame_of(source, index), reference, chain, mode) for index, chain in enumerate(chains)]
    assert_agrees(values_of("in_warped.nii.gz"), np.stack(expected, axis=-1))
    np.testing.assert_array_equal(values_of("m.nii"), np.all(np.not_equal(expected, FILL), axis=0))


def test_memory_does_not_grow_with_the_number_of_frames(rng):
    text, _ = random_step(rng, "field", "a")
    save_nifti("ref.nii", np.zeros((40, 40, 40)), homogeneous(np.eye(3) / 4, -5))
    peaks = []
    for frames in (3, 3, 60):  # the first run pays for imports
        save_nifti("in.nii.gz", np.ones((30, 30, 30, frames)), homogeneous(np.eye(3), -15))
        tracemalloc.start()
        succeeds("in.nii.gz", "-r", "ref.nii", "-t", text, "--threads", 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def write_itk_list(name, affines):
    lines = ["#Insight Transform File V1.0"]
    for index, affine in enumerate(affines):
        lines += [f"#Transform {index}", "Transform: AffineTransform_double_3_3"]
        lines += [f"Parameters: {' '.join(map(str, affine.GetParameters()))}"]
        lines += [f"FixedParameters: {' '.join(map(str, affine.GetFixedParameters()))}"]
    Path(name).write_text("\n".join(lines))


def test_a_folder_of_flirt_matrices_undoes_each_frames_motion(rng):
    still = np.pad(rng.uniform(1, 2, (4, 5, 6)), 3).astype(np.float32)
    shifts = [(0, 0, 0), (1, 0, -2), (-2, 3, 1)]
    save_nifti("bold.nii", np.stack([np.roll(still, shift, (0, 1, 2)) for shift in shifts], -1), np.diag([-2, 2, 2, 1]))
    Path("mats").mkdir()
    for index, shift in enumerate(shifts):
        np.savetxt(f"mats/MAT_{index:04}", homogeneous(np.eye(3), -2 * np.array(shift)))
    succeeds("bold.nii", "-t", "mats")
    np.testing.assert_array_equal(values_of("bold_warped.nii"), np.stack([still] * 3, -1))
    Path("mats/MAT_0002").unlink()
    assert "2 matrices, one for each frame, but bold.nii has 3" in refused("bold.nii", "-t", "mats")


def test_a_voxelmorph_array_matches_scipy(rng):
    source = random_image(rng, "in.nii")
    values = values_of(source)
    flow = rng.normal(0, 1, (3, *values.shape)).astype(np.float32)
    np.savez("flow.npz", vol=flow)
    run = succeeds(source, "-t", "flow.npz", "--padding", "border")
    expected = ndimage.map_coordinates(values, np.indices(values.shape) + flow, order=1, mode="nearest")
    np.testing.assert_allclose(values_of("in_warped.nii"), expected, atol=1e-3)
    assert "read as voxel" in run.stderr


@pytest.mark.parametrize("mode", ["nearest", "label"])
@pytest.mark.parametrize(("dtype", "label"), [("int32", 614454277), ("uint64", 2**63 + 1), ("int8", -3)])
def test_labels_keep_their_type_and_never_pass_through_floats(rng, mode, dtype, label):
    labels = np.where(rng.random((6, 7, 8)) < 0.5, *np.array([label, label + 1], dtype))
    nibabel.Nifti1Image(labels, np.eye(4), dtype=dtype).to_filename("in.nii")
    np.savetxt("shift.txt", homogeneous(np.eye(3), [1.1, 0, 0]))
    succeeds("in.nii", "-t", "shift.txt,ras", "--mode", mode, "--fill", label + 2)
    expected = np.concatenate([labels[1:], np.full_like(labels[:1], label + 2)])
    np.testing.assert_array_equal(values_of("in_warped.nii"), expected, strict=True)


@pytest.mark.parametrize(
    ("flags", "dtype"), [((), "float32"), (("--mode=nearest",), "int16"), (("--dtype=uint8",), "uint8")]
)
def test_the_header_takes_space_from_the_reference_and_time_from_the_input(rng, flags, dtype):
    source = nibabel.Nifti1Image(rng.integers(-50, 400, (5, 6, 7, 2), np.int16), oblique(rng, (5, 6, 7)))
    source.header.set_xyzt_units("mm", "msec")
    source.header.set_intent("t test", (12,))
    source.header.set_dim_info(slice=2)
    source.header["pixdim"][4], source.header["toffset"], source.header["cal_max"] = 2500, 3, 99
    source.to_filename("in.nii")
    reference = nibabel.Nifti1Image(np.zeros((4, 5, 6, 3), np.uint8), oblique(rng, (4, 5, 6)))
    reference.set_sform(reference.affine, "mni")
    reference.set_qform(reference.affine, "mni")
    reference.to_filename("ref.nii")
    succeeds("in.nii", "-r", "ref.nii", *flags)
    header = nibabel.load("in_warped.nii").header
    assert (header.get_data_shape(), header.get_data_dtype()) == ((4, 5, 6, 2), dtype)
    for affine, code in (header.get_sform(coded=True), header.get_qform(coded=True)):
        np.testing.assert_allclose(affine, reference.affine, atol=1e-4)
        assert code == 4
    assert (header["pixdim"][4], header["toffset"], header.get_xyzt_units()[1]) == (2500, 3, "msec")
    assert (header.get_intent()[:2], header["dim_info"], header["cal_max"]) == (("t test", (12,)), 0, 0)


def test_forms_that_disagree_are_noted_once_and_either_can_be_chosen(rng):
    values = rng.random((6, 5, 4), np.float32)
    image = nibabel.Nifti1Image(values, np.eye(4))
    image.set_qform(homogeneous(np.eye(3), [-2, 0, 0]), 1)
    image.to_filename("in.nii")
    save_nifti("ref.nii", values, np.eye(4))
    assert succeeds("in.nii", "-r", "ref.nii").stderr.count("sform and qform disagree") == 1
    np.testing.assert_array_equal(values_of("in_warped.nii"), values)
    succeeds("in.nii", "-r", "ref.nii", "--header-form", "qform")
    np.testing.assert_array_equal(values_of("in_warped.nii")[:-2], values[2:])


@pytest.mark.parametrize("kind", ["nifti2", "big-endian", "scaled", "one slice", "mgz", "pair", "upper case"])
def test_every_kind_of_volume_is_resliced_onto_its_own_grid_unchanged(rng, kind):
    values = rng.integers(0, 999, (6, 5, 1 if kind == "one slice" else 4), np.int16)
    name = {"mgz": "in.mgz", "pair": "in.img", "upper case": "IN.NII.GZ"}.get(kind, "in.nii")
    maker = {"nifti2": nibabel.Nifti2Image, "mgz": nibabel.MGHImage, "pair": nibabel.Nifti1Pair}.get(kind)
    header = nibabel.Nifti1Header(endianness=">") if kind == "big-endian" else None
    image = (maker or nibabel.Nifti1Image)(values, oblique(rng, values.shape), header)
    if kind == "scaled":
        image.header.set_slope_inter(0.5, -3)
    image.to_filename(name)
    before = nibabel.load(name)
    save_nifti("ref.nii", values, before.affine)
    after = nibabel.load(succeeds(name, "-r", "ref.nii").stdout.strip())
    assert type(after) is type(before)
    np.testing.assert_array_equal(after.get_fdata(), before.get_fdata())
    np.testing.assert_allclose(after.affine, before.affine, atol=1e-4)


@pytest.mark.parametrize("name", ["matrix.txt", "field.nii"])
def test_a_transform_that_could_be_several_things_is_refused_with_those_that_fit(rng, name):
    np.savetxt("matrix.txt", np.eye(4))
    save_nifti("field.nii", rng.random((4, 5, 6, 3)), np.eye(4))
    message = refused(random_image(rng, "in.nii"), "-t", name)
    assert all(word in message for word in (name, "fsl", "ras", "itk", "--convention"))
