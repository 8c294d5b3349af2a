"""One calibrated camera, as a transform that undistorts its photos."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from warpcli.errors import WarpError, prefixing_errors
from warpcli.geometry.grid import Grid, homogeneous, size_text
from warpcli.geometry.steps.formula import FrontOfHomography
from warpcli.geometry.steps.lens import Equidistant, Lens, Projection, Unified
from warpcli.io.images.picture import picture_metadata, turns, upright
from warpcli.io.transforms.readers.calibration.framing import fisheye_matrix, pinhole_matrix
from warpcli.options.choices import MAX_SIDE
from warpcli.records import record, replace
from warpcli.remedies import Remedy
from warpcli.transforms.pixel_formula import Part, PixelFormula
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec

_MOST_LISTED = 12
_OFF_MIDDLE = 0.15  # of the photo's side, for a principal point
_AT_THE_EDGE = 0.45
_LARGEST = 1e12  # of a calibration's numbers


@record
class Camera:
    """Pixel centres are whole numbers here, as in OpenCV."""

    model: str  # as the file names it
    size: tuple[int, ...] | None
    matrix: np.ndarray  # from the plane z = 1, after the lens, to the photo's pixels
    lens: Lens
    projection: Projection | None = None  # what a fisheye does to a ray before `lens`
    tilt: np.ndarray | None = None  # of the sensor: a homography between `lens` and `matrix`
    rotation: np.ndarray | None = None  # to the rectified camera
    new_matrix: np.ndarray | None = None  # of the result, where that is not `matrix`
    new_size: tuple[int, ...] | None = None  # of the result, where that is not `size`
    sees_stored_pixels: bool = False  # and not the photo as EXIF turns it

    def check(self) -> None:
        lens = self.lens
        terms = np.array([*lens.numerator, *lens.denominator, *lens.tangential, *lens.prism])
        arrays = (self.matrix, terms, self.tilt, self.rotation, self.new_matrix)
        if not all((np.abs(array) < _LARGEST).all() for array in arrays if array is not None):
            raise WarpError("it holds a number that is not finite, or is far too large for a camera.")
        for matrix in (self.matrix, self.result_matrix):
            if not min(matrix[0, 0], matrix[1, 1]) > 0:
                raise WarpError("its focal length is not positive, so the camera has not been calibrated.")
            if matrix[1, 0] or matrix[2].tolist() != [0, 0, 1]:
                raise WarpError("its camera matrix does not end in the row 0 0 1. It may be transposed, as in MATLAB.")
        if self.rotation is not None and not np.allclose(self.rotation @ self.rotation.T, np.eye(3), atol=0.01):
            raise WarpError("its rectification matrix is not a rotation.")
        for size in filter(None, (self.size, self.new_size)):
            if not 1 <= min(size) <= max(size) <= MAX_SIDE:
                raise WarpError(f"its image size is {size_text(size):.40}.")

    @property
    def result_matrix(self) -> np.ndarray:
        if self.new_matrix is not None:
            return self.new_matrix
        if isinstance(self.projection, Unified):  # keep the scale at the photo's centre
            return self.matrix @ homogeneous(np.eye(2) / (1 + abs(self.projection.xi)))
        return self.matrix

    @property
    def sensor(self) -> np.ndarray:
        """Return the matrix from the lens to the photo's pixels."""
        return self.matrix if self.tilt is None else self.matrix @ self.tilt

    def resized(self, size: tuple[int, ...]) -> "Camera":
        to_photo = Grid.of_pixels(size).resized(self.size or size).affine
        return replace(self, size=size, matrix=to_photo @ self.matrix, new_matrix=to_photo @ self.result_matrix)

    def framed(self, alpha: float, photo: tuple[int, ...], canvas: tuple[int, ...]) -> "Camera":
        rotation = np.eye(3) if self.rotation is None else self.rotation
        frame = partial(fisheye_matrix, self.projection) if self.projection else pinhole_matrix
        return replace(self, new_matrix=frame(self.sensor, self.lens, rotation, photo, canvas, alpha))

    def pull(self) -> list[Part]:
        parts: list[Part] = [np.linalg.inv(self.result_matrix)]
        if self.rotation is not None:
            parts.append(FrontOfHomography(np.linalg.inv(self.rotation)))
        if self.projection:
            parts.append(self.projection)
        return [*parts, self.lens, self.sensor]


Cameras = Mapping[str, Callable[[], Camera]]  # each is read only when it is chosen


@record(kw_only=True)
class Calibration(PixelFormula):
    camera: Camera
    alpha: float | None
    kind = "calibration"

    def needs_sizes(self) -> bool:
        return self.alpha is not None

    def frames_result(self, spec: TransformSpec, size: tuple[int, ...]) -> bool:
        fills_any_canvas = self.alpha is not None
        makes_the_photo = spec.inverse and size == self.camera.size
        return not (fills_any_canvas or makes_the_photo)

    def size_without_images(self) -> tuple[int, ...] | None:
        return self.camera.size

    def facts(self) -> dict[str, Any]:
        camera = self.camera
        return {"model": camera.model, "image_size": camera.size, "camera_matrix": camera.matrix.tolist()}

    def output_grid(self, place: Placement, src: Grid) -> Grid | None:
        camera = self.camera
        if not (camera.size and camera.new_size):
            return None
        size = np.maximum(1, np.rint(np.multiply(camera.new_size, src.size) / camera.size))
        return Grid(tuple(map(int, size)), src.affine)

    def parts(self, place: Placement, ref: Grid, src: Grid) -> list[Part]:
        orientation = self._orientation(place, src)
        straight, from_result = _as_stored(ref.size, orientation)
        distorted, from_photo = _as_stored(src.size, orientation)
        return [from_result, *self._pull(place, straight, distorted), np.linalg.inv(from_photo)]

    def _orientation(self, place: Placement, src: Grid) -> int:
        """Return the EXIF orientation that the calibration did not see. A size that fits only upright shows it did."""
        photo = place.named("src") or place.image
        if photo is None or not self.camera.sees_stored_pixels:
            return 1
        orientation = picture_metadata(photo).orientation
        fits_only_upright = turns(orientation) and self.camera.size == src.size != src.size[::-1]
        return 1 if fits_only_upright else orientation

    def _pull(self, place: Placement, straight: tuple[int, ...], distorted: tuple[int, ...]) -> list[Part]:
        camera = self._for_photo(place, straight, distorted)
        if self.alpha is not None:
            camera = camera.framed(self.alpha, camera.size or distorted, straight)
            (fx, _, cx), (_, fy, cy), _ = camera.result_matrix
            if not 0 < fx * fy < np.inf:
                raise place.error(
                    "alpha= finds no frame, as the photo's edge has no place in a flat view. Leave it out."
                )
            self.note(
                f"with alpha={self.alpha:g}, the new camera has fx={fx:.7g}, fy={fy:.7g}, cx={cx:.7g}, cy={cy:.7g}."
            )
        return camera.pull()

    def _for_photo(self, place: Placement, straight: tuple[int, ...], distorted: tuple[int, ...]) -> Camera:
        camera = self.camera
        photo = distorted
        if place.spec.inverse and distorted != camera.size:
            photo = straight
        if camera.size is None:
            self._check_centre(place, photo)
            return camera
        if photo == camera.size:
            return camera
        scales = np.divide(photo, camera.size)
        same_shape = abs(scales[0] - scales[1]) <= np.sum(1 / np.array(camera.size))  # but for rounding
        if same_shape and (place.resize_field or place.spec.size):
            return camera.resized(photo)
        mismatch = f"it is for {size_text(camera.size)} photos, but the image is {size_text(photo)}."
        if same_shape:
            raise place.error(mismatch, Remedy("resize_field", "fit a scaled copy", True))
        cause = "Their shapes differ, so the image was cropped or is from another camera."
        if photo == camera.size[::-1]:
            cause = "Either the photo was turned, perhaps by its EXIF orientation, or the file gives the height first."
        raise place.error(f"{mismatch} {cause}")

    def _check_centre(self, place: Placement, photo: tuple[int, ...]) -> None:
        """Look for the only sign of another size, where the file does not give one."""
        if max(photo) == 1:
            return
        centre = self.camera.matrix[:2, 2]
        off_middle = np.abs(centre / photo - 0.5).max()
        subject = f"its principal point, ({centre[0]:.0f}, {centre[1]:.0f}),"
        cure = "If it was made for photos of another size, add that to its name, as ,size=WxH"
        if off_middle > _AT_THE_EDGE:
            raise place.error(f"{subject} is outside this {size_text(photo)} image, or at its edge. {cure}")
        if off_middle > _OFF_MIDDLE:
            self.note(f"{subject} is far from the middle of this {size_text(photo)} image. {cure}")


def _as_stored(size: tuple[int, ...], orientation: int) -> tuple[tuple[int, ...], np.ndarray]:
    """Return the size in which an upright photo is stored, and the matrix from its pixels to the stored ones."""
    stored = size[::-1] if turns(orientation) else size
    (origin, right), (below, _) = upright(np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]]), orientation)
    return stored, homogeneous(np.c_[right - origin, below - origin], origin * np.subtract(stored, 1))


def calibration_file(spec: TransformSpec, format: str, find_cameras: Callable[[], Cameras]) -> Calibration:
    """Return the camera that `spec` chooses. Only that one is read, so the others may have any model."""
    with prefixing_errors(f"{spec.path}:"):
        name, camera = _chosen(spec, find_cameras())
    about = spec.path, format, f"camera {name}, {camera.model}", "calibration", ("calibration",), 2
    used_modifiers = ("camera", "alpha", "pinhole", "fisheye", "size")
    return Calibration(*about, used_modifiers=used_modifiers, moves_picture=True, camera=camera, alpha=spec.alpha)


def _chosen(spec: TransformSpec, cameras: Cameras) -> tuple[str, Camera]:
    listed = ", ".join(list(cameras)[:_MOST_LISTED])
    if len(cameras) > _MOST_LISTED:
        listed += " and more"
    if not cameras:
        raise WarpError("it lists no camera.")
    if spec.camera is None and len(cameras) > 1:
        raise WarpError(f"it holds {len(cameras)} cameras: {listed}. Choose one with ,camera=ID")
    name = spec.camera or next(iter(cameras))
    if name not in cameras:
        raise WarpError(f"it has no camera {name!r}. It holds: {listed}.")
    camera = cameras[name]()
    if spec.pinhole if isinstance(camera.projection, Equidistant) else spec.fisheye:
        raise WarpError(f"its model is {camera.model}. Leave out ,{'pinhole' if camera.projection else 'fisheye'}")
    if spec.size:
        camera = replace(camera, size=tuple(map(int, spec.size.split("x"))))
    camera.check()
    return name, camera
