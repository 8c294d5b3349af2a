"""Crops, typed matrices, motions in 3D, tables with a row for each frame, and partial panoramas."""

from pathlib import Path

import cv2
import imageio.v3 as iio
import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile
from scipy.spatial.transform import Rotation

from support.cli import refused, succeeds
from support.routes import pulled
from support.transforms import oblique, picture, pixel_indices, save_nifti, volume
from warpcli.geometry.units import PhysicalScale

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def photo(here, rng):
    pixels = rng.integers(1, 256, (20, 30), np.uint8)
    iio.imwrite("in.png", pixels)
    return pixels


def warped(*words):
    succeeds("in.png", *words, "-o", "out.png")
    return iio.imread("out.png")


def test_a_crop_cuts_or_pads_and_gives_the_size(photo):
    np.testing.assert_array_equal(warped("-t", "crop:4,2,10,6"), photo[2:8, 4:14])
    np.testing.assert_array_equal(warped("-t", "crop:-3,-1,36,22"), np.pad(photo, [(1, 1), (3, 3)]))
    np.testing.assert_array_equal(warped("-t", "rotate:90", "-t", "crop:4,2,8,8"), np.rot90(photo[2:10, 4:12]))
    np.testing.assert_array_equal(warped("-t", "crop:4,2,8,8", "-t", "scale:-1,1"), photo[:, ::-1][2:10, 4:12])
    halved = photo[2:8, 4:14].reshape(3, 2, 5, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(warped("-t", "crop:4,2,10,6", "--size", "5x3"), halved, atol=0.51)
    assert "whole numbers" in refused("in.png", "-t", "crop:0,0,2.5,0", "-o", "out.png")


def test_an_inverted_crop_puts_the_cut_back(photo):
    succeeds("in.png", "-t", "crop:4,2,10,6", "-o", "cut.png")
    succeeds("cut.png", "-t", "crop:4,2,10,6,inverse", "-r", "in.png", "-o", "back.png")
    np.testing.assert_array_equal(iio.imread("back.png"), np.pad(photo[2:8, 4:14], [(2, 12), (4, 16)]))


@pytest.mark.parametrize("images", [(), ("--input", "in.png")])
def test_points_follow_a_crop(photo, images):
    Path("p.csv").write_text("x,y\n10,5\n")
    succeeds("points", "p.csv", "-t", "crop:4,2,10,6", *images, "-o", "q.csv")
    assert Path("q.csv").read_text() == "x,y\n6,3\n"


def test_a_cropped_scan_stays_in_its_place(rng):
    save_nifti("in.nii", rng.random((9, 8, 7)), oblique(rng, (9, 8, 7)))
    succeeds("in.nii", "-t", "crop:1,2,3,6,5,4", "-o", "out.nii")
    ours, theirs = nibabel.load("out.nii"), nibabel.load("in.nii").slicer[1:7, 2:7, 3:7]
    np.testing.assert_array_equal(ours.get_fdata(), theirs.get_fdata())
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-5)


@pytest.mark.parametrize("rows", [2, 3])
def test_a_typed_matrix_is_a_pull(rows):
    matrix = np.array([[0.9, 0.1, 3], [-0.2, 1.1, 1], [0.002 * (rows - 2), 0, 1]])
    text = "matrix:" + ",".join(map(str, matrix[:rows].ravel()))
    pixels = pixel_indices(30, 20)
    np.testing.assert_allclose(pulled(text, picture(30, 20)), cv2.perspectiveTransform(pixels, matrix), atol=1e-9)
    back = cv2.perspectiveTransform(pixels, np.linalg.inv(matrix))
    np.testing.assert_allclose(pulled(f"{text},inverse", picture(30, 20)), back, atol=1e-9)


def test_a_typed_matrix_counts_a_scans_voxels(rng):
    found = pulled("matrix:1,0,0,2,0,1,0,0,0,0,1,-1", volume((5, 6, 7), oblique(rng, (5, 6, 7))))
    np.testing.assert_allclose(found, pixel_indices(5, 6, 7) + np.array([2, 0, -1]), atol=1e-9)


@pytest.mark.parametrize("has_reference", [False, True])
def test_a_scan_moves_and_turns_in_the_world(rng, has_reference):
    source = volume((5, 6, 7), oblique(rng, (5, 6, 7)))
    reference = volume((4, 4, 3), oblique(rng, (4, 4, 3))) if has_reference else None
    grid = (reference or source).grid
    to_world = source.grid.affine
    ends = nibabel.affines.apply_affine(grid.affine, pixel_indices(*grid.size)).reshape(-1, 3)
    centre = nibabel.affines.apply_affine(to_world, [2, 2.5, 3])

    def starts(text):
        return nibabel.affines.apply_affine(to_world, pulled(text, source, reference)).reshape(-1, 3)

    np.testing.assert_allclose(starts("shift:1,-2,3") + np.array([1, -2, 3]), ends, atol=1e-9)
    turn = Rotation.from_euler("xyz", [10, -20, 35], degrees=True)
    np.testing.assert_allclose(turn.apply(starts("rotate:10,-20,35") - centre) + centre, ends, atol=1e-9)


def test_a_stack_turns_about_z_as_its_slices_do_and_keeps_its_proportions():
    stack = picture(9, 7, 5)
    np.testing.assert_allclose(pulled("rotate:0,0,25", stack)[3, ..., :2], pulled("rotate:25", picture(9, 7)))
    thick = stack.placed(physical_scale=PhysicalScale("micrometer", (1.0, 1.0, 2.0)))
    np.testing.assert_allclose(np.abs(pulled("rotate:0,90,0", thick)[2, 3, 6] - [4, 3, 2]), [0, 0, 1], atol=1e-9)


def test_a_quad_has_a_size_of_its_own(photo):
    np.testing.assert_array_equal(warped("-t", "quad:3,2,12,2,12,7,3,7", "--size", "fit"), photo[2:8, 3:13])


SHIFTS = [(0, 0), (2, -1), (-3, 1)]


@pytest.mark.parametrize(
    "text",
    [
        "0,0\n2,-1\n-3,1\n",
        "Drift of well B\n\ndx;dy\n0;0\n2,0;-1\n-3;1,0\n",
        "dy,dx,frame\npx,px,\n0,0,0\n-1,2,1\n1,-3,2\n",
        "# dy dx\n0 0\n-1 2\n1 -3\n",
        ",shift_x,shift_y\r\n0,0,0\r\n1,2,-1\r\n2,-3,1\r\n",
        "Frame\tY\tX\n1\t0\t0\n2\t-1\t2\n3\t1\t-3\n",
    ],
)
def test_shifts_move_every_slice_of_each_time_point(rng, text):
    still = np.pad(rng.integers(1, 999, (2, 2, 4, 5), np.uint16), [(0, 0), (0, 0), (3, 3), (3, 3)])
    movie = np.stack([np.roll(still, (-dy, -dx), (-2, -1)) for dx, dy in SHIFTS])
    tifffile.imwrite("movie.tif", movie, imagej=True, metadata={"axes": "TZCYX"})
    Path("drift.csv").write_bytes(text.encode())
    succeeds("movie.tif", "-t", "drift.csv,shifts", "-o", "out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), [still] * 3)


def test_shifts_in_3d_count_in_the_world(rng):
    series = rng.random((5, 6, 7, 2))
    save_nifti("in.nii", series, np.diag([-2.0, 2, 2, 1]))
    Path("drift.csv").write_text("0,0,0\n-2,0,4\n")
    succeeds("in.nii", "-t", "drift.csv,shifts", "-o", "out.nii")
    np.testing.assert_allclose(nibabel.load("out.nii").get_fdata()[1:, :, 2:, 1], series[:-1, :, :-2, 1], atol=1e-6)


@pytest.mark.parametrize("transform", ["shift:1,0,2", "drift.csv,shifts"])
@pytest.mark.parametrize("input", [["in.ome.tif"], ["in.ome.tif", "-r", "in.ome.tif"], ["in.ome.zarr"]])
def test_a_stack_shifts_by_its_own_unit_in_every_format(rng, input, transform):
    stack = np.pad(rng.random((3, 5, 4), np.float32), 2)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
    tifffile.imwrite("in.ome.tif", stack, metadata={"axes": "ZYX", **sizes})
    succeeds("in.ome.tif", "-t", "shift:0,0,0", "-o", "in.ome.zarr")
    Path("drift.csv").write_text("1,0,2\n")
    succeeds(*input, "-t", transform, "-o", "out.ome.tif")
    with tifffile.TiffFile("out.ome.tif") as result:
        np.testing.assert_array_equal(result.asarray().squeeze(), np.roll(stack, (1, 2), (0, 2)))
        stated = tifffile.xml2dict(result.ome_metadata)["OME"]["Image"]["Pixels"]
    assert {name: stated[name] for name in sizes} == sizes


def test_a_table_of_matrices_is_an_array_of_them(rng):
    matrices = np.eye(2, 3) + rng.normal(0, 0.1, (3, 2, 3))
    np.savetxt("m.csv", np.c_[range(3), matrices.reshape(3, 6)], delimiter=",", header="frame,a,b,c,d,e,f")
    frames = rng.random((3, 8, 9), np.float32)
    np.save("in.npy", frames[..., None])
    succeeds("in.npy", "-t", "m.csv,matrices", "-o", "out.npy")
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = [
        cv2.warpAffine(frame, matrix, (9, 8), flags=flags) for frame, matrix in zip(frames, matrices, strict=True)
    ]
    np.testing.assert_allclose(np.load("out.npy")[..., 0], expected, atol=0.04)


@pytest.mark.parametrize(
    ("text", "modifier", "cause"),
    [
        ("1,2\n3,4\n5,6\n7,8\n", "", ",shifts"),
        ("frame,dx,dy\n0,1,2\n1,3,4\n2,5,6\n", "", ",shifts"),
        ("1,2\n3,4\n", ",shifts", "one for each frame"),
        ("row,col\n1,2\n3,4\n5,6\n", ",shifts", "row, col"),
        ("dx,dy,angle\n1,2,0\n3,4,0\n5,6,0\n", ",shifts", "angle"),
        ("frame,dx,dy\n0,1,2\n2,3,4\n1,5,6\n", ",shifts", "out of order"),
        ("1,2\n3,\n5,6\n", ",shifts", "empty cell"),
        ("1,2\n3,4\n5,6\n", ",matrices", "6, 9, 12 or 16"),
    ],
)
def test_a_doubtful_table_is_refused(text, modifier, cause):
    np.save("in.npy", np.zeros((3, 8, 9, 1), np.float32))
    Path("t.csv").write_text(text)
    assert cause in refused("in.npy", "-t", f"t.csv{modifier}", "-o", "out.npy")


@pytest.mark.parametrize(("left", "width", "yaw"), [(0, 360, 170), (200, 100, 70), (300, 120, 180)])
def test_a_view_of_a_partial_panorama_is_that_of_the_whole(rng, left, width, yaw):
    whole = cv2.GaussianBlur(rng.integers(1, 256, (180, 360), np.uint8), (0, 0), 1)
    iio.imwrite("in.png", whole)
    tags = {"FullPanoWidth": 720, "FullPanoHeight": 360, "CroppedAreaLeft": 2 * left, "CroppedAreaTop": 100}
    tags |= {"CroppedAreaImageWidth": 2 * width, "CroppedAreaImageHeight": 120}  # the photo was halved since
    xmp = "".join(f"<GPano:{name}Pixels>{count}</GPano:{name}Pixels>" for name, count in tags.items())
    part = PIL.Image.fromarray(np.roll(whole, -left, axis=1)[50:110, :width])
    part.save(
        "part.webp", lossless=True, xmp=f'<x xmlns:GPano="http://ns.google.com/photos/1.0/panorama/">{xmp}</x>'.encode()
    )
    view = ("-t", f"view:yaw={yaw},pitch=8,fov=30", "--size", "32x32")
    succeeds("part.webp", *view, "-o", "ours.png")
    np.testing.assert_allclose(iio.imread("ours.png")[..., 0], warped(*view), atol=1)
    succeeds("part.webp", "-t", "view:pitch=80,fov=20", "-o", "sky.png")
    assert not iio.imread("sky.png").any()
