"""Jobs from the files, folders and patterns on the command line."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from warpcli.commands.batch.files import is_missing, last_change
from warpcli.commands.batch.form import Form, names_folder
from warpcli.commands.batch.job import BatchJob, may_be_original
from warpcli.commands.batch.patterns import Pattern, Template
from warpcli.commands.warp import nothing_to_do
from warpcli.engine.names import extension_named, standalone_name, with_extension
from warpcli.errors import WarpError
from warpcli.io.files import natural_order, pair_half, stored_partner, suffix
from warpcli.io.identities import Folder, identity
from warpcli.io.images import IMAGE_SUFFIXES
from warpcli.io.stores import is_store
from warpcli.records import field, record, replace
from warpcli.remedies import spelled

# ruff: noqa: PTH112, PTH118, PTH119, PTH120, PTH208 (a Path raises on a long name, and is slow to make)


@record(eq=True)
class OutputNames:
    """Where results go: under the names that a template gives, or into the folder that it gives."""

    template: Template
    is_folder: bool
    extension: str | None

    @classmethod
    def of(cls, output: str | None, folder: str | None, extension: str | None) -> "OutputNames":
        if "-" in (output, folder):
            raise WarpError("A batch writes files, and not standard output. Name a folder or a pattern.")
        template = Template.of(output or folder or "")
        is_folder = not output or names_folder(output) or not (template.names or suffix(Path(output)))
        if extension and not is_folder:
            raise WarpError(f"{output}: this name chooses the format. Leave out {spelled('ext')}.")
        return cls(template, is_folder, extension and extension_named(extension))

    def output_for(self, input: str, pattern: Pattern | None, values: dict[str, str]) -> str:
        """Return a result's name. In a folder with no placeholder, it keeps the subfolders that a pattern matched."""
        name = self.template.filled(values)
        if not self.is_folder:
            return name
        own = os.path.basename(input)
        if self.extension or not _has_image_suffix(own):
            own = with_extension(standalone_name(Path(input)), self.extension).name
        if pattern and not self.template.names:
            name = os.path.join(name, _subfolder(input, pattern))
        return os.path.join("" if name == "." else name, own)


def _subfolder(input: str, pattern: Pattern) -> str:
    return os.path.dirname(input[len(pattern.root) :]).lstrip("/\\")


@record(eq=True)
class Listing(Sequence[BatchJob]):
    """Each job is made when it is asked for, so a long list holds little more than the inputs' names."""

    inputs: list[str]
    patterns: list[Pattern | None]  # whose placeholders found each
    form: Form
    output_names: OutputNames
    lookalikes: dict[str, list[str]] = field(default_factory=dict)  # of the jobs that have any, by input

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: Any) -> Any:
        input, pattern = self.inputs[index], self.patterns[index]
        values = pattern.values(input) if pattern else {}
        output = self.output_names.output_for(input, pattern, values)
        job = self.form.job(input, output, values, _subfolder(input, pattern) if pattern else "")
        return job._replace(lookalikes=tuple(self.lookalikes[input])) if input in self.lookalikes else job


def list_jobs(texts: Sequence[str], form: Form, output_names: OutputNames, *, resuming: bool) -> Listing:
    """Return a job for each image that the texts stand for. When `resuming`, earlier results are no inputs."""
    identify = partial(identity, folder_named=lru_cache(Folder.named))
    transforms = {identify(spec.path) for spec in form.shared.request().specs}
    for folder in filter(None, (form.shared.reference, form.shared.within)):
        if _is_folder(folder) and _images_named(folder):
            raise WarpError(f"{folder}: this is a folder. To pair files by name, put {{name}} here and in the input.")
    found: dict[str, Pattern | None] = {}
    for text in map(_as_files, texts):
        pattern = Pattern.of(text)
        form.check_placeholders(pattern.names if pattern else [])
        output_names.template.check(pattern.names if pattern else [])
        for name in _expand(text, pattern, lambda name: bool(transforms) and identify(name) in transforms):
            found.setdefault(name, pattern if pattern and pattern.names else None)
    for name in [name for name in found if _is_second_half(name, found)]:
        del found[name]
    jobs = Listing(list(found), list(found.values()), form, output_names)
    if not output_names.is_folder:
        if not (extension := suffix(Path(jobs[0].output))):
            raise WarpError(f"{output_names.template.text}: add an extension to choose the format, or / for a folder.")
        extension_named(extension)
    if not jobs[0].request().has_work:
        raise nothing_to_do("There is nothing to warp the inputs by.")
    return _without_results(jobs, {str(Path(text)) for text in texts}, identify) if resuming else jobs


def _as_files(text: str) -> str:
    """Return a pattern of folders, such as `scenes/{name}/`, as one of the files in them."""
    pattern = Pattern.of(text) if text.endswith(("/", os.sep)) else None
    if not (pattern and pattern.names):
        return text
    return text[:-1] if _has_image_suffix(text[:-1]) else f"{text}*"  # a store is a folder too


def _is_second_half(name: str, names: dict[str, Any]) -> bool:
    """Return whether this is the .img of a pair whose header is among the names, since a pair is one image."""
    return ".img" in name.lower() and pair_half(Path(name)) == ".img" and str(stored_partner(Path(name))) in names


def _without_results(jobs: Listing, named: set[str], identify: Callable[[str], Hashable]) -> Listing:
    """Return the jobs less those that take another's result, as a pattern that takes in the outputs' folder finds."""
    written = [(job.input, name) for job in jobs for name in job.outputs if not is_missing(name)]
    origins = {identify(name): input for input, name in written if identify(name) != identify(input)}
    kept = []
    lookalikes: dict[str, list[str]] = {}
    for index, name in enumerate(jobs.inputs):
        origin = None if name in named else origins.get(identify(name))
        if not origin:
            if name in named or not _lies_among_results(name, jobs.patterns[index], jobs.output_names):
                kept.append(index)
        elif identify(os.path.dirname(origin) or ".") == identify(os.path.dirname(name) or "."):
            if last_change(name) < last_change(origin):
                raise may_be_original(name, origin)
            lookalikes.setdefault(origin, []).append(name)
    inputs = [jobs.inputs[index] for index in kept]
    return replace(jobs, inputs=inputs, patterns=[jobs.patterns[index] for index in kept], lookalikes=lookalikes)


def _lies_among_results(name: str, pattern: Pattern | None, names: OutputNames) -> bool:
    """Return whether a pattern found it by descending into the outputs' folder, where it has outlived its input."""
    if not pattern or not names.is_folder or names.template.names:
        return False
    folder = Path(names.template.text).resolve()
    return Path(pattern.root).resolve() in folder.parents and Path(name).parent.resolve().is_relative_to(folder)


def _expand(text: str, pattern: Pattern | None, is_transform: Callable[[str], bool]) -> list[str]:
    """Return the images that one argument stands for. A missing file stands for itself, and fails as its own job."""
    if not text:
        raise WarpError("An input's name is empty.")
    problem = "no image matches this pattern"
    found: Iterable[str]
    if pattern and pattern.names:
        found = pattern.matches()
    elif pattern:
        found = (name for match in pattern.matches() for name in _images_named(match))
    elif _is_folder(text):
        found = _images_named(text)
        problem = f"this folder holds no images. For its subfolders, give '{Path(text, '**')}'"
    else:
        return _images_named(text)
    if text.endswith(("*", "}")):  # any extension would match
        found = filter(_has_image_suffix, found)
    names = [name for name in set(found) if not is_transform(name)]  # a field often lies among its pictures
    if not names:
        raise WarpError(f"{text}: {problem}.")
    return sorted(names, key=natural_order)


def _has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _is_folder(name: str) -> bool:
    return not _has_image_suffix(name) and os.path.isdir(name) and not is_store(Path(name))


def _images_named(name: str) -> list[str]:
    """Return the images in a folder, or else the name itself, tidied so that two spellings make one job."""
    name = str(Path(name))
    if not _is_folder(name):
        return [name]
    start = "" if name == "." else name
    return [os.path.join(start, each) for each in os.listdir(name) if _has_image_suffix(each) and each[0] != "."]
