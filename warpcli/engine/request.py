"""A job, as its user names it. One that is all in files can be pickled, so another process can do the same job."""

from contextlib import AbstractContextManager
from pathlib import Path

from warpcli.engine.names import files_read, job_outputs
from warpcli.io.files import Outputs
from warpcli.io.images.in_memory import ImageSource, InMemory
from warpcli.options.settings import Settings
from warpcli.records import field, record, replace
from warpcli.transforms.spec import TransformSpec


@record(eq=True, kw_only=True)
class Request:
    """For a command that works on the chain itself, `input` and `reference` are those of the warp that it describes."""

    specs: tuple[TransformSpec, ...] = ()
    input: ImageSource | None = None
    reference: ImageSource | None = None
    output: Path = Path()
    mask: Path | None = None
    settings: Settings = field(default_factory=Settings)
    also_read: tuple[Path, ...] = ()  # the files of a chain that was bound before

    @property
    def chain_paths(self) -> list[Path]:
        """The files of the reference and the transforms."""
        return files_read([self.reference, *self.also_read], self.specs)

    @property
    def paths(self) -> list[Path]:
        """All that the job reads."""
        return files_read([self.input]) + self.chain_paths

    @property
    def is_in_files(self) -> bool:
        """Whether another process could open the same job."""
        in_memory = [isinstance(image, InMemory) for image in (self.input, self.reference)]
        return self.has_work and not any(in_memory) and not any(spec.reader for spec in self.specs)

    @property
    def has_work(self) -> bool:
        return bool(self.specs or self.reference) or self.settings.changes_grid

    def under(self, folder: Path) -> "Request":
        """Return it with its relative names starting from `folder`."""
        return replace(
            self,
            specs=tuple(spec.under(folder) for spec in self.specs),
            input=folder / self.input if isinstance(self.input, Path) else self.input,
            reference=folder / self.reference if isinstance(self.reference, Path) else self.reference,
            output=folder / self.output,
            mask=self.mask and folder / self.mask,
        )

    def outputs(self, *also_read: Path | None) -> AbstractContextManager[Outputs]:
        """Refuse outputs that cannot be written or would replace a file that the job reads."""
        return job_outputs([self.output, self.mask], [self.input, self.reference, *also_read], self.specs)
