"""Opening the files that a job names, each of them once."""

import os
from collections.abc import Iterable

from warpcli.io.images import open_image
from warpcli.io.images.image import Image
from warpcli.io.images.in_memory import ImageSource
from warpcli.options.settings import Settings
from warpcli.records import field, record
from warpcli.space import Space
from warpcli.transforms.bind import bind
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.content import TransformFile
from warpcli.transforms.file_steps import stated_convention
from warpcli.transforms.spec import TransformSpec

PathLike = str | os.PathLike[str]


def parse_specs(transforms: Iterable[PathLike]) -> tuple[TransformSpec, ...]:
    return tuple(map(TransformSpec.parse, transforms))


@record
class Transforms:
    """The files of a chain and its reference, read once for any number of inputs."""

    specs: tuple[TransformSpec, ...]
    files: tuple[TransformFile, ...]
    reference_path: ImageSource | None
    settings: Settings
    bound: BoundChain | None = None  # where they were bound once for all inputs
    _references: dict[int | None, Image] = field(default_factory=dict)  # by the dimension that it was opened for

    @property
    def field_shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(shape for file in self.files for shape in file.field_shapes)

    @property
    def ndim(self) -> int | None:
        """The dimension that the files show, if they do, or else `--size`."""
        return next((file.ndim for file in self.files if file.ndim), len(self.settings.sides) or None)

    def reference(self, source: Image | Space | None = None) -> Image | None:
        if self.reference_path is None:
            return None
        if isinstance(source, Image) and source.name == self.reference_path and not source.storage.is_computed:
            return source
        ndim = source.grid.ndim if source else self.ndim
        if ndim not in self._references:
            self._references[ndim] = open_image(
                self.reference_path,
                header_form=self.settings.header_form,
                keep_palette=self.settings.copies,
                axes=self.settings.axes,
                ndim=ndim,
                field_shapes=self.field_shapes,
            )
        return self._references[ndim]

    def bind(self, source: Image, *, even: bool = False) -> BoundChain:
        """Return the chain that warps each frame of an image. `even` asks for sides that a video can have."""
        if self.bound:
            return self.bound
        reference = self.reference(source)
        ends = source.space, reference.space if reference else None
        return bind(self.specs, self.files, *ends, self.settings, series=source.series, even=even)

    def place(self, source: Space | None, reference: Space | None = None, *, stands_in: bool = False) -> BoundChain:
        """Return the chain for its own sake. `reference` replaces its own, and `bind` explains `stands_in`."""
        if reference is None and (image := self.reference(source)):
            reference = image.space
        return bind(self.specs, self.files, source, reference, self.settings, stands_in=stands_in)

    def place_before(self, input: ImageSource | None, *, stands_in: bool = False) -> BoundChain:
        """Return the chain for its own sake, leading into this image if there is one."""
        return self.place(self.input_space(input), stands_in=stands_in)

    def open_input(self, input: ImageSource) -> Image:
        """Return the image that the chain is meant to warp."""
        return open_source(input, self.ndim, self.settings, self.field_shapes)

    def input_space(self, input: ImageSource | None) -> Space | None:
        return self.open_input(input).space if input else None

    @property
    def stated_conventions(self) -> list[str | None]:
        """What the user or each file says, or else the usual convention of its format."""
        pairs = zip(self.specs, self.files, strict=True)
        return [stated_convention(spec, file, self.settings.convention) for spec, file in pairs]


def open_source(
    path: ImageSource, ndim: int | None, settings: Settings, field_shapes: tuple[tuple[int, ...], ...] = ()
) -> Image:
    """Return the image to be warped by transforms of `ndim` dimensions."""
    fills_with_colour = isinstance(settings.fill_numbers, tuple)  # which a palette may not have
    return open_image(
        path,
        header_form=settings.header_form,
        keep_palette=settings.copies and not fills_with_colour,
        wants_colours=fills_with_colour or (settings.mode is not None and not settings.copies),
        layer=settings.layer,
        components=settings.turns,
        ndim=ndim,
        axes=settings.axes,
        field_shapes=field_shapes,
        strip=settings.strip,
        frames=settings.frame_range,
    )
