"""What the flags say of every job, and filling that in for one."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from warpcli.commands.batch.job import BatchJob
from warpcli.commands.batch.patterns import Template
from warpcli.engine.names import with_extension
from warpcli.errors import WarpError
from warpcli.io.files import suffix
from warpcli.io.images import IMAGE_SUFFIXES, format_named
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.remedies import spelled

# ruff: noqa: PTH118, PTH119 (a job's names are text)


class Form:
    """`names` are the texts given for `reference`, `within`, `mask` and `preview`. Any may have placeholders."""

    def __init__(self, settings: Settings, transforms: Sequence[str], names: Mapping[str, str | None]) -> None:
        self.settings = settings
        self._transforms = tuple(map(Template.of, transforms))
        self._names = {key: Template.of(text) for key, text in names.items() if text}

    def check_placeholders(self, known: list[str]) -> None:
        for template in (*self._transforms, *self._names.values()):
            template.check(known)

    @property
    def shared(self) -> BatchJob:
        """A job with only the files that every job reads."""
        transforms = tuple(template.text for template in self._transforms if not template.names)
        read = {key: self._names[key] for key in ("reference", "within") if key in self._names}
        names = {key: template.text for key, template in read.items() if not template.names}
        return BatchJob("", "", self.settings, transforms, names.get("reference"), names.get("within"))

    def job(self, input: str, output: str, values: Mapping[str, str], subfolder: str = "", **own: object) -> BatchJob:
        """Return a job, with `values` for the placeholders. Fields of a job in `own` take the place of the flags.

        Masks and previews lie in that `subfolder` of a folder that all jobs share.
        """
        fields: dict = {"settings": self.settings}
        fields["transforms"] = tuple([template.filled(values) for template in self._transforms])
        for key, template in self._names.items():
            fields[key] = template.filled(values)
            if key in ("mask", "preview") and (not template.names or names_folder(fields[key])):
                name = os.path.basename(output)
                as_png = key == "preview" or is_lossy(output)
                folder = fields[key] if template.names else os.path.join(fields[key], subfolder)
                fields[key] = os.path.join(folder, with_extension(Path(name), ".png").name if as_png else name)
        fields.update(own)
        if fields["settings"].quality is not None and not is_lossy(output):  # a folder may hold JPEGs and PNGs
            fields["settings"] = _without_quality(fields["settings"])
        return BatchJob(input, output, **fields)

    def check_fits(self, jobs: Sequence[BatchJob]) -> None:
        """Refuse a flag that no job can heed."""
        if self.settings.quality is not None and not any(is_lossy(job.output) for job in jobs):
            raise WarpError(f"No output of this batch is JPEG, WebP, AVIF or video, so it has no {spelled('quality')}.")


def names_folder(name: str) -> bool:
    return name.endswith(("/", os.sep))


def is_lossy(output: str) -> bool:
    return suffix(Path(output)) in IMAGE_SUFFIXES and format_named(Path(output)).lossy


@lru_cache(maxsize=64)
def _without_quality(settings: Settings) -> Settings:
    return replace(settings, quality=None)
