"""`warpcli.Image`: a file, an array or the result of a warp, whose pixels are read or computed when they are needed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.api.arguments import HasSource, as_inspection, as_path, as_source, running
from warpcli.commands.warp import Warped, write_warp
from warpcli.engine.arrays import computed, computed_frames
from warpcli.engine.inputs import Transforms
from warpcli.engine.opening import open_job
from warpcli.engine.plan import Plan, plan_result
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, size_text
from warpcli.io.images import image as model
from warpcli.io.images.in_memory import ImageSource, InMemory
from warpcli.io.images.npy import as_saved, saved_shape
from warpcli.io.images.picture import PictureMetadata, to_lent_pixels
from warpcli.io.images.volume import placed_array, placement, world_affine
from warpcli.io.stamps import Stamps
from warpcli.ops.arguments import as_array
from warpcli.options.settings import Settings
from warpcli.records import record, replace
from warpcli.space import Space, World

_OF_SAVING = {"mask", "preview", "compare", "within", "report", "scheduler", "quality", "threads", "quiet"}
_UNCHANGED = Settings(mode="nearest", nodata="none", reorient="none")


@record
class OpenJob:
    """A warp whose files are open, and which has no output yet."""

    request: Request
    source: model.Image
    transforms: Transforms
    stamps: Stamps  # from before its files were read

    @classmethod
    def of(cls, request: Request) -> "OpenJob":
        stamps = Stamps(request.paths)
        return cls(request, *open_job(request, decodes_ahead=False), stamps)


class Image(HasSource):
    """A picture, a volume or a series. `open_image`, `Image.from_array` and `resample` make one.

    Its pixels are read, or computed, each time that they are asked for. Saving a large one never holds it whole.
    """

    def __init__(self, job: OpenJob, flags: dict[str, Any] | None = None) -> None:
        if not isinstance(job, OpenJob):
            raise WarpError("An Image is made by open_image(path), Image.from_array(array) or resample().")
        self._job = job
        self._flags = flags or {}
        self._plan: Plan = plan_result(job.source, job.transforms)

    @classmethod
    def from_array(cls, array: Any, affine: Any = None) -> "Image":
        """Return an image of an array, which is not copied.

        Args:
            array: Without `affine` it is read as a .npy file is. With one, it is a scan indexed [x, y, z, ...].
            affine: The 4x4 matrix from indices to RAS millimetres.
        """
        values = as_array("array", array)
        if affine is None:
            return cls._unchanged(as_source("array", values))
        return cls._unchanged(InMemory("array", partial(placed_array, "array", values, as_array("affine", affine))))

    @classmethod
    def _unchanged(cls, source: ImageSource) -> "Image":
        return cls(OpenJob.of(Request(input=source, settings=_UNCHANGED)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `numpy()`: [x, y, z, ...] for a scan, as in nibabel, and otherwise as a .npy file has it."""
        return saved_shape(self._plan.result)

    @property
    def dtype(self) -> np.dtype:
        return self._plan.result.dtype

    @property
    def affine(self) -> np.ndarray:
        """The matrix from indices, x first, to RAS millimetres (4x4) or, for a picture, to its world."""
        result = self._plan.result
        return np.array(world_affine(result) if result.world_space.world is World.RAS else result.grid.affine)

    def numpy(self) -> np.ndarray:
        """Return the pixels as a new array."""
        with running(self._flags):
            pixels = computed(self._plan)
        self._job.stamps.check()
        return as_saved(self._plan.result, pixels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)

    def save(self, path: Any, *, memory: int | str | None = None, **flags: Any) -> Warped:
        """Write it in the format that the extension names.

        Args:
            path: The output.
            memory: Bytes, or text such as "1G", to stay within by working tile by tile.
            **flags: `mask`, `preview`, `compare`, `within`, `report`, `scheduler`, `quality`, `threads` and `quiet`,
                as in `warp_file`.
        """
        job = self._job
        if unknown := set(flags) - _OF_SAVING:
            raise WarpError(f"save has no keyword {min(unknown)!r}. What changes the pixels goes to resample().")
        settings = job.request.settings
        if "quality" in flags:
            settings = replace(settings, quality=flags["quality"])
        mask = None if flags.get("mask") is None else as_path("mask", flags["mask"])
        request = replace(job.request, output=as_path("path", path), mask=mask, settings=settings)
        job.stamps.check()
        with running(self._flags | flags):
            return write_warp(
                request,
                memory=memory,
                scheduler=flags.get("scheduler"),
                inspection=as_inspection(flags),
                opened=(job.source, job.transforms),
            )

    def as_source(self, name: str) -> ImageSource:
        request = self._job.request
        if request.settings is _UNCHANGED:
            assert request.input
            return request.input
        result = self._plan.result
        in_memory = result.stored(is_computed=True, by_region=False, decoding_bytes=None, with_overscan=None)
        standing_alone = replace(in_memory, space=_space_once_saved(result), lent=None, frames=self._frames)
        return InMemory(name, lambda request: standing_alone, self.files)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self._job.request.paths)

    def _frames(self) -> Iterator[np.ndarray]:
        for frame in computed_frames(self._plan):
            self._job.stamps.check()
            yield frame

    def as_field(self, name: str) -> Path | np.ndarray:
        """Return what it stands for as a transform. A file's header says how its vectors are read."""
        source = self.as_source(name)
        if isinstance(source, Path):
            return source
        if self._plan.result.world_space.is_placed:
            raise WarpError(f"{name}: an Image with a place in the world is no field. Give a path or a nibabel image.")
        return self.numpy()

    def _repr_png_(self) -> bytes | None:
        """Draw it in a notebook. Only the pixels in view are computed."""
        from warpcli.commands.preview import result_png

        return result_png(self._plan) if self._plan.result.grid.ndim > 1 else None

    def __repr__(self) -> str:
        return f"<warpcli.Image of {self._plan.source.name}: {size_text(self.shape)} {self.dtype.name}>"


def _space_once_saved(result: model.Image) -> Space:
    """Return where a result's file would lie. A picture's counts its own pixels again."""
    place = result.world_space
    metadata = result.metadata.once_saved(result)
    if isinstance(metadata, PictureMetadata) and metadata.exif:
        from warpcli.io.images.exif import result_exif

        metadata = replace(metadata, exif=result_exif(result))
    space = replace(result.space, world=place.world, physical_scale=place.physical_scale, metadata=metadata)
    if place.world is World.RAS or place.metadata.always_in_space:
        return space
    states_aspect = result.grid.ndim > 1 and (place.unit is not None or place.pixel_aspect != 1)
    growth = np.linalg.norm(to_lent_pixels(result)[:-1, :-1], axis=0)
    return replace(
        space,
        grid=Grid.of_pixels(result.grid.size),
        physical_scale=placement(result),
        itk_spacing=place.itk_spacing and tuple(np.multiply(place.itk_spacing, growth).tolist()),
        pixel_aspect=place.pixel_aspect * growth[0] / growth[1] if states_aspect else 1.0,
    )


def open_image(path: str | Path) -> Image:
    """Open an image file in any format that the command reads. Only its header is read now."""
    return Image._unchanged(as_path("path", path))
