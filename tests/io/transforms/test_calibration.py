"""Calibrations as OpenCV, ROS, Kalibr and COLMAP write them, against OpenCV and pycolmap."""

import json

import cv2
import imageio.v3 as iio
import numpy as np
import pycolmap
import pytest
import yaml

from support.cli import refused, succeeds
from support.routes import map_points, pulled
from support.transforms import bound, picture, pixel_indices
from warpcli.backends.cpu import CPU
from warpcli.geometry.steps.lens import Lens

SIZE = (64, 48)
PHOTO = picture(*SIZE)
K = np.array([[52.0, 0, 32.4], [0, 50, 22.9], [0, 0, 1]])
D = np.array([-0.28, 0.09, 1e-3, -2e-3, 0.01, 0.02, -0.01, 0.003, 4e-3, -1e-3, 2e-3, 1e-3, 0.02, -0.03])
FISH = np.array([0.05, -0.02, 0.01, -1e-3])
R = cv2.Rodrigues(np.array([0.02, -0.04, 0.01]))[0]
P = np.array([[45.0, 0, 30, -5], [0, 45, 25, 0], [0, 0, 1, 0]])

pytestmark = pytest.mark.usefixtures("here")


def opencv_map(terms=D[:5], rotation=None, new=K, size=SIZE, module=cv2, matrix=K):
    rotation = np.eye(3) if rotation is None else rotation
    return np.stack(module.initUndistortRectifyMap(matrix, terms, rotation, new, size, cv2.CV_32FC1), axis=-1)


def file_storage(name, **entries):
    file = cv2.FileStorage(name, cv2.FILE_STORAGE_WRITE)
    file.write("calibration_time", "Sat 2 Dec: noon")
    file.writeComment("flags: +fix_k4")
    for key, value in ({"image_width": 64, "image_height": 48} | entries).items():
        file.write(key, value)
    file.release()
    return name


def saved(content, name="calib.yaml"):
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        file.write(content if isinstance(content, str) else yaml.dump(content))
    return name


def plain(**changes):
    return {"K": K.tolist(), "D": D[:5].tolist(), "width": 64, "height": 48} | changes


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("count", [4, 5, 8, 12, 14])
@pytest.mark.parametrize("name", ["calib.yml", "calib.xml", "calib.json"])
def test_what_opencv_writes_undistorts_as_opencv_does(name, count):
    file_storage(name, camera_matrix=K, distortion_coefficients=D[:count, None], fisheye_model=0)
    assert_close(pulled(name, PHOTO), opencv_map(D[:count]))


@pytest.mark.parametrize(
    "text",
    [
        "%YAML:1.0\nCamera_Matrix: !!opencv-matrix\n  rows: 3\n  data: {flat}\nDistortion_Coefficients: {d}\n",
        "\ufeff# My camera\r\nmtx: {k}\r\ndist: [{d}]\r\nimage_size: !!python/tuple [64, 48]\r\n",
        '{{"cameraMatrix": {k},\n\t"distCoeffs": [{d}], "cameraResolution": [64, 48]}}',
        '{{"camera": {{"intrinsic_matrix": {k}, "dist_coeff": {d}}}, "R": [0, 1, 0, 1, 0, 0, 0, 0, -1]}}',
        "height: 48\nwidth: 64\ndistortion_model: plumb_bob\nD: {d}\nK: {flat}\nbinning_x: 0\n---\nheight: 48\n---\n",
    ],
)
def test_the_keys_that_people_use(text):
    name = saved(text.format(k=K.tolist(), flat=K.ravel().tolist(), d="[-0.28, 9e-2, 1.0E-3, -2e-03, 0.01]"))
    assert_close(pulled(name, PHOTO), opencv_map())


@pytest.mark.parametrize(
    ("model", "terms", "module"),
    [("plumb_bob", D[:5], cv2), ("rational_polynomial", D[:8], cv2), ("equidistant", FISH, cv2.fisheye)],
)
def test_ros_also_rectifies(model, terms, module):
    arrays = {"camera_matrix": K, "distortion_coefficients": terms, "rectification_matrix": R, "projection_matrix": P}
    content = {key: {"rows": len(array), "data": array.ravel().tolist()} for key, array in arrays.items()}
    name = saved(content | {"image_width": 64, "image_height": 48, "camera_name": "left", "distortion_model": model})
    assert_close(pulled(name, PHOTO), opencv_map(terms, R, P, module=module))


def test_the_cameras_of_a_rig_are_chosen_by_name():
    name = file_storage("stereo.yml", M1=K * 0, D1=D[:5], M2=K, D2=D[None, :5], R=R.T, R2=R, P2=P)
    assert_close(pulled(f"{name},camera=2", PHOTO), opencv_map(D[:5], R, P))
    kalibr = {"camera_model": "pinhole", "intrinsics": [52, 50, 32.4, 22.9], "resolution": [64, 48]}
    kalibr |= {"distortion_model": "equidistant", "distortion_coeffs": FISH.tolist()}
    name = saved({"cam0": kalibr | {"camera_model": "omni"}, "cam1": kalibr})
    assert_close(pulled(f"{name},camera=cam1", PHOTO), opencv_map(FISH, module=cv2.fisheye))


@pytest.mark.parametrize("alpha", [0, 0.4, 1])
@pytest.mark.parametrize("canvas", [SIZE, (80, 30)])
def test_alpha_frames_as_opencv_does(alpha, canvas):
    new, _ = cv2.getOptimalNewCameraMatrix(K, D[:5], SIZE, alpha, canvas)
    assert_close(pulled(f"{saved(plain())},alpha={alpha}", PHOTO, picture(*canvas)), opencv_map(new=new, size=canvas))
    name = file_storage("fish.yml", camera_matrix=K, distortion_coefficients=FISH, fisheye_model=1)
    new = cv2.fisheye.estimateNewCameraMatrixForUndistortRectify(K, FISH, SIZE, np.eye(3), None, alpha, canvas)
    expected = opencv_map(FISH, new=new, size=canvas, module=cv2.fisheye)
    assert_close(pulled(f"{name},alpha={alpha}", PHOTO, picture(*canvas)), expected)


COLMAP_MODELS = ["SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV", "THIN_PRISM_FISHEYE"]
COLMAP_MODELS += ["OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_FISHEYE", "FISHEYE"]


@pytest.mark.parametrize("name", ["cameras.txt", "cameras.bin"])
def test_every_colmap_model_matches_pycolmap_both_ways(rng, name):
    scene = pycolmap.Reconstruction()
    for number, model in enumerate(["FOV", "RAD_TAN_THIN_PRISM_FISHEYE", "DIVISION", *COLMAP_MODELS], 1):
        camera = pycolmap.Camera.create_from_model_id(number, pycolmap.CameraModelId(model), 55.0, *SIZE)
        camera.params = camera.params + rng.normal(0, 0.01, len(camera.params))
        scene.add_camera(camera)
    scene.write_text(".")
    scene.write_binary(".")
    centres = pixel_indices(*SIZE).reshape(-1, 2) + 0.5
    for number in range(4, 4 + len(COLMAP_MODELS)):
        camera = scene.cameras[number]
        rays = np.c_[centres, np.ones(len(centres))] @ np.linalg.inv(camera.calibration_matrix()).T
        assert_close(pulled(f"{name},camera={number}", PHOTO).reshape(-1, 2), camera.img_from_cam(rays) - 0.5)
        back = bound(f"{name},camera={number},inverse", PHOTO).chain
        assert_close(map_points(CPU, back, camera.img_from_cam(rays) - 0.5), centres - 0.5)


def test_past_the_radius_where_a_lens_turns_back_points_are_unknown():
    lens = Lens((-1 / 3,))  # r - r³/3 peaks at r = 1, with 2/3
    found = map_points(CPU, (lens,), np.array([[0.99, 0], [0, 1.01]]))
    assert_close(found, [[0.99 - 0.99**3 / 3, 0], [np.nan, np.nan]])
    back = map_points(CPU, (lens.inverse(),), np.array([found[0], [0.67, 0]]))
    assert_close(back, [[0.99, 0], [np.nan, np.nan]])


def test_a_pole_beside_a_zero_is_no_turning_point():
    terms = np.array([-4.0, 0, 0, 0, 0, -4.001, 0, 0])
    np.testing.assert_allclose(pulled(saved(plain(D=terms.tolist())), PHOTO), opencv_map(terms), atol=0.01)


def test_what_lies_behind_the_camera_is_unknown():
    turn = cv2.Rodrigues(np.array([0, np.pi / 2, 0]))[0]
    found = pulled(saved(plain(D=[], rectification_matrix=turn.tolist())), PHOTO)
    assert np.isnan(found[:, :33]).all()
    assert np.isfinite(found[:, 33:]).all()


def test_a_scaled_copy_needs_resize_field():
    name = saved(plain())
    iio.imwrite("half.png", np.zeros((24, 32), np.uint8))
    message = refused("half.png", "-t", name, "-o", "out.png")
    assert all(word in message for word in ("64x48", "32x24", "--resize-field"))
    half = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]) @ K
    assert_close(pulled(name, picture(32, 24), resize_field=True), opencv_map(new=half, size=(32, 24), matrix=half))
    for shape, cause in (((64, 48), "turned"), ((36, 64), "shapes differ")):
        iio.imwrite("other.png", np.zeros(shape, np.uint8))
        assert cause in refused("other.png", "-t", name, "--resize-field", "-o", "out.png")


def test_photos_points_and_fields_go_through_a_calibration(here, rng):
    name = saved(json.dumps(plain()), "calib.json")
    photo = cv2.GaussianBlur(rng.integers(0, 256, (48, 64, 3), np.uint8), (0, 0), 2)
    iio.imwrite("in.png", photo)
    succeeds("in.png", "-t", name, "-o", "out.png")
    np.testing.assert_allclose(iio.imread("out.png"), cv2.undistort(photo, K, D[:5]), atol=1)
    succeeds("field", "compose", "-t", name, "--to", "map", "-o", "map.npy")
    assert_close(np.load("map.npy"), opencv_map())
    x, y = opencv_map()[5, 7]
    saved(f"x,y\n{x},{y}\n", "p.csv")
    succeeds("points", "p.csv", "-t", name, "--follow-image", "-o", "q.csv")
    assert_close(np.loadtxt("q.csv", delimiter=",", skiprows=1), [7, 5])
    assert "calibration" in succeeds("info", name).stdout


def test_a_centre_far_from_the_middle_gets_a_note():
    iio.imwrite("in.png", np.ones((48, 64), np.uint8))
    name = saved({"K": (K * [[0.5], [0.5], [1]]).tolist(), "D": D[:5].tolist()})
    assert "another size" in succeeds("in.png", "-t", name, "-o", "out.png").stderr


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
TWO = "1 PINHOLE 64 48 50 50 32 24\n2 FOV 64 48 50 50 32 24 1\n"


@pytest.mark.parametrize(
    ("content", "modifier", "cause"),
    [
        (TWO, "", "2 cameras: 1, 2"),
        (TWO, ",camera=3", "It holds: 1, 2"),
        (TWO, ",camera=2", "'FOV' is not supported. These are: SIMPLE_PINHOLE"),
        (TWO + TWO, ",camera=1", "line 3"),
        ("1 RADIAL 64 48 50 32 24\n", "", "5 parameters"),
        (plain(), ",alpha=2", "between 0 and 1"),
        (plain(distortion_model="double_sphere"), "", "plumb_bob"),
        (plain(K=K.T.tolist()), "", "transposed"),
        (plain(K=[0] * 9), "", "focal length"),
        (plain(D=[0.1] * 6), "", "but has 6"),
        (plain(D=[0.1, "x", 0, 0]), "", "not a plain number"),
        (plain(D=[np.nan] * 5), "", "not finite"),
        (plain(dist=[0] * 5), "", "both D and dist"),
        (plain(binning_x=2), "", "binning"),
        (plain(rectification_matrix=[1] * 9), "", "not a rotation"),
        (plain(K=[5, 5, 32, 24], D=[0] * 4, fisheye=True), ",alpha=0", "no frame"),
        ({"camera_matrix": K.tolist()}, "", "no distortion_coefficients"),
        (yaml.dump(plain()) + "D: [0, 0, 0, 0]\n", "", "twice"),
        ('{"frames": 3}', "", "Its keys are: frames"),
        ("D: []\nK: !!python/object/apply:os.mkdir [ran]\n", "", "plain numbers"),
        ("D: []\n" + BOMB + "K: *a40\n", "", "not a plain number"),
        ('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "", "DOCTYPE"),
        ("D: [1, 2\n", "", "damaged"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_calibration_is_refused_with_its_cause(here, content, modifier, cause):
    iio.imwrite("in.png", np.ones((48, 64), np.uint8))
    assert cause in refused("in.png", "-t", saved(content) + modifier, "-o", "out.png")
    assert {path.name for path in here.iterdir()} == {"in.png", "calib.yaml"}


def test_an_npz_as_opencvs_tutorial_saves_it_is_a_calibration():
    poses = np.array([np.zeros(3), np.zeros(4)], object)
    np.savez("B.npz", corners=np.zeros((40, 54, 2)), ret=0.2, mtx=K, dist=D[None, :5], rvecs=poses)
    assert_close(pulled("B.npz", PHOTO), opencv_map())
    np.savez_compressed("fish.npz", K=K, D=FISH[:, None], DIM=SIZE, model="fisheye")
    assert_close(pulled("fish.npz", PHOTO), opencv_map(FISH, module=cv2.fisheye))
    np.savez("maps.npz", mtx=K, dist=D[:5], mapx=np.full((48, 64), 20), mapy=np.full((48, 64), 20))
    assert_close(pulled("maps.npz", PHOTO), 20)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("late.yaml", yaml.dump({"rvecs": [[0.123456789] * 3] * 200} | plain(), sort_keys=False)),
        ("mac.yaml", "%YAML:1.0\r---\r" + yaml.dump(plain()).replace("\n", "\r")),
        ("remark.json", "// left camera\n" + json.dumps(plain())),
    ],
    ids=["late", "mac", "remark"],
)
def test_the_camera_is_found_after_whatever_comes_before_it(name, text):
    assert_close(pulled(saved(text, name), PHOTO), opencv_map())
