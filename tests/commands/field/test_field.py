"""`warp field compose`, `convert`, `invert` and `jacobian`."""

import json
from pathlib import Path

import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from support.cli import refused, succeeds
from support.transforms import pixel_indices, save_nifti, smooth


def load(path):
    return np.load(path) if str(path).endswith(".npy") else nibabel.load(path).get_fdata()


def warped(input, *options):
    output = "result.npy"
    succeeds(input, *options, "--dtype", "float32", "--fill", "-9", "--padding", "border", "-o", output)
    return load(output).copy()


@pytest.mark.parametrize(
    ("to", "name", "says", "flags"),
    [
        ("flow", "f.flo", True, ()),
        ("flow", "f.npy", True, ()),
        ("flow", "f.nii", True, ()),
        ("kitti", "f.png", True, ()),
        ("voxel", "f.npy", False, ()),
        ("map", "f.npy", False, ()),
        ("map", "f.tif", False, ()),
        ("coords", "f.npy", False, ()),
        ("grid", "f.npy", False, ()),
        ("grid", "f.npy", False, ("--align-corners",)),
        ("stmap", "f.exr", True, ()),
        ("stmap", "f.npy", False, ()),
        ("itk", "f.nii.gz", True, ()),
        ("ras", "f.hdr", True, ()),
        ("ras-absolute", "f.nii", True, ()),
    ],
)
def test_a_converted_flow_warps_to_the_same_picture(pictures, to, name, says, flags):
    result = succeeds("field", "convert", "flow.npy", "--to", to, *flags, "-o", name, "--json").json
    assert (result["unknown"], result["size"], result["transform"] == name) == (7, [23, 18], says)
    expected = warped("photo.npy", "-t", "flow.npy")
    assert (expected == -9).sum() == 7
    tolerance = 0.02 if to == "kitti" else 1e-4
    np.testing.assert_allclose(warped("photo.npy", "-t", result["transform"]), expected, atol=tolerance)


def test_files_are_what_opencv_reads(pictures):
    known = ~np.isnan(pictures).any(axis=-1)
    for name in ("f.flo", "f.png"):
        succeeds("field", "convert", "flow.npy", "-o", name)
    flo, png = cv2.readOpticalFlow("f.flo"), cv2.imread("f.png", cv2.IMREAD_UNCHANGED).astype(float)
    np.testing.assert_allclose(flo[known], pictures[known], atol=1e-7)
    assert (flo[~known] > 1e9).all()
    np.testing.assert_array_equal(png[..., 0], known)
    np.testing.assert_allclose((png[known][:, :0:-1] - 2**15) / 64, pictures[known], atol=1 / 128)


def test_a_grid_is_normalised_by_the_input_and_not_by_the_field(pictures):
    np.save("map.npy", positions := pixel_indices(7, 5) * 2.5)
    assert "--input" in refused("field", "convert", "map.npy,map", "--to", "grid", "-o", "grid.npy")
    succeeds("field", "convert", "map.npy,map", "--to", "grid", "--input", "photo.npy", "-o", "grid.npy")
    np.testing.assert_allclose(load("grid.npy"), (2 * positions + 1) / [23, 18] - 1, atol=1e-6)


def test_a_flow_passes_through_itk_as_simpleitk_means_it(pictures):
    np.save("flow.npy", flow := np.nan_to_num(pictures))
    succeeds("field", "convert", "flow.npy", "-o", "itk.nii")
    transform = sitk.DisplacementFieldTransform(sitk.ReadImage("itk.nii", sitk.sitkVectorFloat64))
    np.testing.assert_allclose(transform.TransformPoint((15, 4)), flow[4, 15] + (15, 4), atol=1e-5)
    succeeds("field", "convert", "itk.nii", "-o", "back.npy")
    np.testing.assert_allclose(load("back.npy"), flow, atol=1e-6)


@pytest.mark.parametrize(
    ("to", "name"),
    [(to, "f.nii.gz") for to in ("itk", "fsl", "fsl-absolute", "ras", "ras-absolute", "voxel", "grid")]
    + [(to, "f.npy") for to in ("voxel", "flow", "map", "grid")],
)
def test_a_composed_chain_warps_to_the_same_volume(volumes, to, name):
    field = nibabel.load("warp.nii", mmap=False)
    values = field.get_fdata()
    values[3, 4, 5] = np.nan
    save_nifti("warp.nii", values, field.affine, intent_code=1007)
    result = succeeds("field", "compose", *volumes, "--to", to, "-i", "moving.nii", "-o", name, "--json").json
    assert result["unknown"] == 1
    assert (result["transform"] == name) == (name != "f.npy" or to == "voxel")
    ours = warped("moving.nii", "-r", "fixed.nii", "-t", result["transform"])
    np.testing.assert_allclose(ours, warped("moving.nii", "-r", "fixed.nii", *volumes), atol=1e-4)


@pytest.mark.parametrize("to", ["itk", "ras"])
def test_simpleitk_reads_a_composed_field(volumes, to):
    succeeds("field", "compose", *volumes, "-r", "fixed.nii", "--to", to, "-o", "f.nii.gz")
    assert nibabel.load("f.nii.gz").header["sform_code"] == 4
    ours, field = (
        sitk.DisplacementFieldTransform(sitk.ReadImage(name, sitk.sitkVectorFloat64))
        for name in ("f.nii.gz", "warp.nii")
    )
    chain, fixed = sitk.CompositeTransform([sitk.ReadTransform("affine.tfm"), field]), sitk.ReadImage("warp.nii")
    for index in [(0, 0, 0), (3, 7, 2), (8, 10, 9)]:
        point = fixed.TransformIndexToPhysicalPoint(index)
        np.testing.assert_allclose(ours.TransformPoint(point), chain.TransformPoint(point), atol=1e-4)


@pytest.mark.parametrize("to", ["fsl", "fsl-absolute"])
def test_fslpy_reads_a_composed_field(volumes, to):
    from fsl.data.image import Image
    from fsl.transform import fnirt, nonlinear

    succeeds("field", "compose", *volumes, "--to", to, "--input", "moving.nii", "-o", "f.nii.gz")
    moving = Image("moving.nii")
    # Told the kind, as applywarp is: fslpy's guess fails between grids that are turned this far apart.
    field = fnirt.readFnirt("f.nii.gz", moving, Image("fixed.nii"), "relative" if to == "fsl" else "absolute")
    theirs = nonlinear.applyDeformation(moving, field, mode="nearest")
    succeeds("moving.nii", *volumes, "--padding", "border", "-o", "ours.nii")
    inside = theirs != 0
    assert inside.mean() > 0.3
    np.testing.assert_allclose(theirs[inside], load("ours.nii")[inside], atol=1e-3)


def test_a_chain_of_matrix_and_flow_composes_on_pictures(pictures):
    np.savetxt("homography.txt", [[1, 0.1, 2], [0, 0.9, 1], [1e-3, 0, 1]])
    chain = ("-t", "flow.npy", "-t", "homography.txt", "-t", "flow.npy")
    succeeds("field", "compose", *chain, "-o", "all.flo")
    np.testing.assert_allclose(warped("photo.npy", "-t", "all.flo"), warped("photo.npy", *chain), atol=1e-4)


def test_invert_reports_what_it_wrote(pictures):
    pixels = pixel_indices(23, 18)
    np.save("zoom.npy", (pixels - [11, 8]) * [2, -0.6])  # three times as wide, and less than half as high
    result = succeeds("field", "invert", "zoom.npy", "-o", "back.npy", "--json").json
    expected = (pixels - [11, 8]) * [-2 / 3, 1.5]
    expected[:5] = expected[13:] = np.nan
    expected[12, :, 1] = 5.4  # from the outer half pixel, which repeats the last row's vectors
    np.testing.assert_allclose(load("back.npy"), expected, atol=1e-4)
    assert result["unknown"] == 10 * 23
    assert result["mean_residual"] <= result["max_residual"] < 1e-4
    assert "No inverse at 230 of 414" in succeeds("field", "invert", "zoom.npy", "-o", "back.npy").stdout
    np.testing.assert_allclose(
        warped("photo.npy", "-t", "zoom.npy,inverse"), warped("photo.npy", "-t", "back.npy"), atol=1e-5
    )


@pytest.mark.parametrize("to", ["itk", "fsl", "ras-absolute", "voxel"])
def test_an_inverse_keeps_its_convention_and_undoes_the_chain(volumes, to):
    succeeds("field", "compose", *volumes, "--to", to, "--input", "moving.nii", "-o", "f.nii")
    result = succeeds(
        "field", "invert", "f.nii", "-r", "moving.nii", "-i", "fixed.nii", "-o", "back.nii", "--json"
    ).json
    assert (result["convention"], result["size"]) == (to, [13, 15, 14])
    assert result["max_residual"] < 0.01
    for name, chain in (("a", ("-t", "back.nii")), ("b", ("-t", "affine.tfm,inverse", "-t", "warp.nii,inverse"))):
        images = ("-r", "moving.nii", "-i", "fixed.nii")
        succeeds("field", "compose", *chain, *images, "--to", "coords", "-o", f"{name}.npy")
    expected = load("b.npy")
    inside = ((expected > 0.1) & (expected < [7.9, 9.9, 8.9])).all(axis=-1)
    assert inside.sum() > 100
    np.testing.assert_allclose(load("a.npy")[inside], expected[inside], atol=0.01)


def test_an_offset_is_undone_before_the_field(pictures):
    pixels = pixel_indices(23, 18)
    np.save("zoom.npy", pixels - [11, 8])
    result = succeeds("field", "invert", "zoom.npy,offset=0.5", "-o", "back.npy", "--json").json
    np.testing.assert_allclose(load("back.npy") + pixels, (pixels - 0.5 + [11, 8]) / 2, atol=1e-4)
    assert result["max_residual"] < 1e-3


def test_invert_warns_of_folds_but_not_of_a_mirror(pictures):
    x = pixel_indices(23, 18)[..., 0]
    for u, folded in ((-(x**2) / 21, 12 * 18), (22 - 2 * x, 0), (x / 4, 0)):
        np.save("f.npy", np.stack([u, 0 * x], axis=-1))
        run = succeeds("field", "invert", "f.npy", "-o", "back.npy", "--json")
        assert (run.json["folded"], "folds" in run.stderr) == (folded, folded > 0)


def test_the_inverse_of_a_map_says_that_its_grid_is_a_guess(pictures):
    np.save("crop.npy", pixel_indices(23, 18)[5:12, 4:15])
    assert "--reference" in succeeds("field", "invert", "crop.npy,map", "-o", "back.npy").stderr
    assert "--reference" not in succeeds("field", "invert", "crop.npy,map", "-r", "photo.npy", "-o", "back.npy").stderr
    np.testing.assert_allclose(load("back.npy")[5:12, 4:15], pixel_indices(11, 7), atol=1e-4)


def test_notes_say_what_a_written_field_needs(pictures):
    np.save("crop.npy", pixel_indices(23, 18)[5:12, 4:15])
    assert (
        "--reference of 11x7" in succeeds("field", "convert", "crop.npy,map", "-i", "photo.npy", "-o", "f.flo").stderr
    )
    assert "as no displacement" in succeeds("field", "convert", "flow.npy", "-o", "f.nii").stderr


def test_the_input_places_a_bare_3d_field(pictures, rng):
    np.save("stack.npy", smooth(rng, (7, 8, 9, 1), 5)[..., 0])
    np.save("cube.npy", smooth(rng, (7, 8, 9, 3), 5))
    succeeds("field", "convert", "cube.npy", "-i", "stack.npy", "-o", "f.nii")
    np.testing.assert_allclose(sitk.GetArrayFromImage(sitk.ReadImage("f.nii")), load("cube.npy")[..., ::-1], atol=1e-6)


def test_the_jacobian_of_a_normalised_grid_needs_no_input(pictures):
    np.save("grid.npy", ((2 * pixel_indices(23, 18) + 1) / [23, 18] - 1) * [0.5, 0.8])
    assert "--input" in succeeds("field", "jacobian", "grid.npy,grid", "-o", "j.npy").stderr
    np.testing.assert_allclose(load("j.npy"), 0.4, atol=1e-5)


def test_the_jacobian_is_the_same_in_every_convention(volumes):
    succeeds("field", "jacobian", "warp.nii", "-o", "expected.nii")
    for to in ("fsl", "ras-absolute"):
        succeeds("field", "convert", "warp.nii", "--to", to, "--input", "moving.nii", "-o", "f.nii")
        assert not succeeds("field", "jacobian", "f.nii", "-o", "j.nii").stderr
        np.testing.assert_allclose(load("j.nii"), load("expected.nii"), atol=1e-4)
    np.testing.assert_allclose(nibabel.load("j.nii").affine, nibabel.load("warp.nii").affine, atol=1e-5)


def test_folds_are_kept_and_counted_and_have_no_logarithm(pictures):
    x = pixel_indices(23, 18)[..., 0]
    np.save("fold.npy", np.stack([-(x**2) / 21, 0 * x], axis=-1))
    expected = 1 - x / 10.5
    result = succeeds("field", "jacobian", "fold.npy", "-o", "j.npy", "--json").json
    np.testing.assert_allclose(load("j.npy"), expected, atol=1e-6)
    assert (result["folded"], result["folded_share"], result["max"]) == (12 * 18, 12 / 23, 1)
    assert "no logarithm" in succeeds("field", "jacobian", "fold.npy", "--log", "-o", "j.npy").stderr
    np.testing.assert_allclose(load("j.npy"), np.log(np.where(expected > 0, expected, np.nan)), atol=1e-5)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("convert flow.npy -o flow.npy", "would replace"),
        ("convert flow.npy -o f.jpg", ".flo"),
        ("convert flow.npy --to grid -o f.flo", ".npy"),
        ("convert flow.npy --to disparity -o f.npy", "Choose from"),
        ("convert flow.npy --to fsl -i photo.npy -o f.nii", "2D"),
        ("convert far.npy -o f.png", "512"),
        ("convert cube.npy -o f.flo", "3D"),
        ("convert cube.npy -o f.nii", "--reference"),
        ("convert itk.nii --to fsl -o f.nii", "--input"),
        ("compose -o f.npy", "-t"),
        ("compose -t m.txt -o f.npy", "--reference"),
        ("compose -t cube.npy -t itk.nii -o f.nii", "--reference"),
        ("convert cube.npy --to stmap -o f.npy", "as one of: flow"),
        ("convert flow.npy,grid -o f.flo", "--input"),
        ("convert itk.nii,fsl -o f.nii", "--input"),
        ("show flow.npy --backend cpu -o f.png", "--backend"),
        ("invert missing.npy -o f.npy", "missing.npy"),
        ("jacobian flow.npy -o j.png", "float32"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(pictures, words, cause):
    np.save("far.npy", pictures + 600)
    np.save("cube.npy", np.zeros((5, 6, 7, 3)))
    save_nifti("itk.nii", np.zeros((5, 6, 7, 1, 3)), np.eye(4), intent_code=1007)
    np.savetxt("m.txt", np.eye(3))
    before = sorted(Path().iterdir())
    assert cause in refused("field", *words.split())
    assert sorted(Path().iterdir()) == before


def golden_case(golden, name):
    cases = json.loads((golden / "volumes/cases.json").read_text())
    return golden / "volumes" / name, next(case["atol"] for case in cases if case["name"] == name)


def test_compose_matches_ants(golden, tmp_path):
    (folder, atol), output = golden_case(golden, "ants_compose"), tmp_path / "f.nii.gz"
    chain = ("-t", folder / "warp.nii.gz", "-t", folder / "affine.mat")
    succeeds("field", "compose", *chain, "-r", folder / "reference.nii.gz", "-o", output)
    np.testing.assert_allclose(load(output), load(folder / "expected.nii.gz"), rtol=0, atol=atol)


def test_jacobian_matches_ants(golden, tmp_path):
    (folder, atol), output = golden_case(golden, "ants_jacobian"), tmp_path / "j.nii.gz"
    succeeds("field", "jacobian", folder / "warp.nii.gz", "-o", output)
    error = np.abs(load(output) - load(folder / "expected.nii.gz"))
    assert error[2:-2, 2:-2, 2:-2].max() <= atol


def test_the_inverse_of_a_syn_warp_is_close_to_the_one_that_ants_estimated(golden, tmp_path):
    output, volumes = tmp_path / "back.nii.gz", golden / "volumes"
    result = succeeds("field", "invert", volumes / "ants_syn_forward/syn_1Warp.nii.gz", "-o", output, "--json").json
    assert result["unknown"] == 0 and result["max_residual"] < 1e-3
    theirs = load(volumes / "ants_syn_inverse/syn_1InverseWarp.nii.gz")
    assert np.abs(load(output) - theirs).mean() < 0.05 * np.abs(theirs).mean()


def resampled_by_itk(image, reference, name):
    field = sitk.DisplacementFieldTransform(sitk.Cast(sitk.ReadImage(name), sitk.sitkVectorFloat64))
    return sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(image), sitk.ReadImage(reference), field))


@pytest.mark.parametrize("name", ["out.nrrd", "out.nhdr", "out.mha", "out.mhd"])
def test_itk_reads_a_field_in_nrrd_or_metaimage(volumes, name):
    run = succeeds("field", "compose", "-t", "warp.nii", "-o", name)
    wanted = resampled_by_itk("moving.nii", "fixed.nii", "warp.nii")
    np.testing.assert_allclose(resampled_by_itk("moving.nii", "fixed.nii", name), wanted, atol=1e-3)
    assert run.stderr == ""
    assert succeeds("field", "compare", name, "warp.nii", "--json").json["max"] < 1e-4


@pytest.mark.parametrize("name", ["out.nrrd", "out.mha"])
def test_a_pictures_field_in_nrrd_or_metaimage_counts_its_pixels(here, rng, name):
    flow = rng.normal(size=(5, 7, 2)).astype(np.float32)
    np.save("flow.npy", flow)
    succeeds("field", "convert", "flow.npy", "-o", name)
    field = sitk.ReadImage(name)
    assert (field.GetOrigin(), field.GetSpacing(), field.GetDirection()) == ((0, 0), (1, 1), (1, 0, 0, 1))
    np.testing.assert_allclose(sitk.GetArrayFromImage(field), flow, atol=1e-6)
