"""The launches that a job takes, and what each of their kernels is specialised on.

Sizes and strides are not among those things, so a new shape seldom needs a new kernel. A small job takes
far longer to compile than to run, so it gets a kernel that serves any layout, padding and number of channels.
"""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, Protocol, cast

from warpcli.backends.affine_jobs import AffineBlueprint
from warpcli.backends.buffers import ITEMSIZES, MAX_DIMS, TYPE_CODES, Layout, x_first
from warpcli.backends.cuda.launch import LANES, SLOTS_TO_PLANES, ThreadLayout, share_out
from warpcli.backends.interface import Launchable
from warpcli.backends.jobs import Job, Recipe, mode_number
from warpcli.backends.pool_jobs import PoolBlueprint
from warpcli.geometry.pool_windows import Windows

ATOMIC, MEASURE, ADD = range(3)  # `Pass` in kernels/cuda/sums.cuh
_UNKNOWN = 2  # `Repeats` in kernels/cuda/threads.cuh, after no and yes

_IMAGE, _COTANGENT = 0, 4  # among a job's arrays

SMALL_JOB = 1 << 16  # values: with fewer, launching the kernel takes longer than running it
_GROUP = 4  # channels that a sampling thread has in flight
C_TYPES = {
    "bool": "warp::device::Boolean",
    "uint8": "unsigned char",
    "int8": "signed char",
    "uint16": "unsigned short",
    "int16": "short",
    "uint32": "unsigned",
    "int32": "int",
    "uint64": "warp::u64",
    "int64": "warp::i64",
    "float16": "warp::device::Half",
    "bfloat16": "warp::device::BFloat",
    "float32": "float",
    "float64": "double",
}
SHORT_REACH = 2**31  # elements that a 32-bit offset reaches


class Constants(NamedTuple):
    """`Constants` in kernels/cuda/threads.cuh."""

    folded: bool = False
    spread: int = 0
    channels: int = 0
    group: int = 1
    sum_pass: int = ATOMIC
    types: tuple[int, ...] = (0,) * 8
    form: int = 0
    mode: int = 0
    repeats: tuple[int, ...] = (_UNKNOWN,) * MAX_DIMS
    holds_box: bool = False
    dense_rows: bool = False
    fills_differ: bool = False
    pool_types: tuple[int, ...] = (0, 0)
    windows: tuple[int, ...] = (0,) * 5 * MAX_DIMS

    def flat(self) -> list[int]:
        return [int(number) for field in self for number in (field if isinstance(field, tuple) else [field])]


class KernelVariant(NamedTuple):
    """One compiled kernel."""

    source: str  # a file in kernels/cuda
    template: str
    arguments: tuple[object, ...]
    constants: Constants = Constants()

    @property
    def name(self) -> str:
        return f"warp::device::{self.template}<{', '.join(map(str, self.arguments))}>"


class Schedule(NamedTuple):
    launches: list[tuple[KernelVariant, ThreadLayout]]
    sum_bytes: int = 0  # of zeroed scratch memory, as for a repeatable sum
    sum_bits: int = 0


class SelfScheduling(Protocol):
    """A blueprint that is packed outside this package."""

    def cuda_schedule(self) -> Schedule: ...


def schedule_job(job: Launchable, repeatable: bool = False) -> Schedule:
    """Return the job's launches. `repeatable` asks for sums whose bits do not depend on the order of the threads."""
    if not isinstance(job, Job):
        return _schedule_blueprint(job.outline)
    variant, threads = _sampling(job)
    if job.kernel != "scatter" or not repeatable:
        return Schedule([(variant, threads)])

    assert job.sums
    real = job.recipe.real
    size = job.sums[1]
    passes = [variant._replace(constants=variant.constants._replace(sum_pass=each)) for each in (MEASURE, ADD)]
    launches = [(each, threads) for each in passes]
    launches.append((KernelVariant("finish.cu", "finish", (C_TYPES[real],)), ThreadLayout(size // ITEMSIZES[real])))
    # Even if every tap of every point lands on one pixel, the sum stays below 2^62.
    sampling = job.recipe.sampling
    images = job.image_layout[0][0]
    terms = prod(job.points) * (job.batches // images) * (sampling.interpolator.taps + 1) ** len(sampling.padding)
    return Schedule(launches, 2 * size, 62 - terms.bit_length())


def _schedule_blueprint(blueprint: object) -> Schedule:
    if isinstance(blueprint, AffineBlueprint):
        return Schedule([_affine(blueprint)])
    if not isinstance(blueprint, PoolBlueprint):
        return cast(SelfScheduling, blueprint).cuda_schedule()
    layouts: Any = blueprint.layouts
    checks = ["pool_check"] if blueprint.kernel == "pool_scatter" and layouts[-1] else []
    return Schedule([_pooling(template, blueprint.windows, *layouts) for template in (blueprint.kernel, *checks)])


def _affine(blueprint: AffineBlueprint) -> tuple[KernelVariant, ThreadLayout]:
    given, out = cast(list[Layout], blueprint.layouts)
    threads = prod(out.shape) if blueprint.kernel == "affine_parts" else LANES * blueprint.count
    return KernelVariant("affine.cu", blueprint.kernel, (C_TYPES[given.dtype],)), ThreadLayout(threads)


def _sampling(job: Job) -> tuple[KernelVariant, ThreadLayout]:
    recipe, types, points, channels = job.recipe, job.types, job.points, job.channels
    (_, _, width, _), (_, channel_stride, x_stride, _) = job.image_layout
    if types[_IMAGE]:
        sums_channels = recipe.kernel == "derive" and types[_COTANGENT] > 0
        image_width = width if len(recipe.sampling.padding) > 1 else 0
        writes_planes = recipe.kernel != "scatter" and job.point_channel_stride != 1
        most_slots = SLOTS_TO_PLANES if writes_planes else LANES
        groups = -(-channels // _GROUP)
        threads = share_out(points, job.batches, groups, channel_stride == 1, image_width, sums_channels, most_slots)
    else:
        threads = share_out(points, job.batches)
    offset = _offset_type(job.span, threads.total, channels, *points)
    layout = (min(channels, _GROUP + 1), x_stride == 1, job.value_count >= SMALL_JOB)
    return _sampling_variant(
        recipe, types, job.form, job.holds_box, threads.folded, threads.spread, offset, *layout
    ), threads


@lru_cache(maxsize=1024)
def _sampling_variant(
    recipe: Recipe,
    types: tuple[int, ...],
    form: int,
    holds_box: bool,
    folded: bool,
    spread: int,
    offset: str,
    channels: int,  # up to one more than a group
    dense_rows: bool,
    is_large: bool,
) -> KernelVariant:
    sampling = recipe.sampling
    ndim = len(sampling.padding)
    mode = mode_number(sampling)
    real = C_TYPES[recipe.real]
    weighted = channels if sampling.alpha_weighted and ndim == 2 and channels in (2, 4) else 0
    arguments = {
        "place": (ndim,),
        "sample": (real, ndim, mode, weighted),
        "pick": (ndim, mode),
        "derive": (real, ndim, mode, recipe.order),
        "scatter": (real, ndim, mode, recipe.order),
        "prefilter": (real, recipe.filter_axis),
    }[recipe.kernel]
    constants = Constants(
        folded=folded,
        spread=spread,
        types=types,
        form=form,
        mode=mode,
        holds_box=holds_box,
        fills_differ=isinstance(sampling.fill, tuple),
    )
    if is_large:
        constants = constants._replace(
            channels=channels if channels <= _GROUP else 0,
            group=min(channels, _GROUP),
            repeats=x_first([rule.repeats for rule in reversed(sampling.padding_rules)], False),
            dense_rows=dense_rows,
        )
    return KernelVariant(f"{recipe.kernel}.cu", recipe.kernel, (offset, *arguments), constants)


def _pooling(
    template: str, windows: tuple[Windows, ...], image: Layout, pooled: Layout, *others: Layout | None
) -> tuple[KernelVariant, ThreadLayout]:
    covered = image if template == "pool_scatter" else pooled
    batches, channels, *spatial = covered.shape
    is_large = prod(covered.shape) >= SMALL_JOB
    threads = share_out(x_first(spatial, 1), batches, channels, is_large and covered.strides[1] == 1)
    shapes = [
        (axis.kernel, axis.stride, axis.dilation, axis.before, _overlap(axis) if template == "pool_scatter" else 0)
        for axis in (windows if template in ("pool", "pool_scatter") else ())  # the others only follow indices
    ]
    constants = Constants(
        folded=threads.folded,
        spread=threads.spread,
        dense_rows=is_large and image.strides[-1] == 1 and image.shape[-1] > 1,
        pool_types=tuple([TYPE_CODES[layout.dtype] if layout else 0 for layout in others]),
        windows=sum(x_first(shapes, (1, 1, 1, 0, 1)), ()),
    )
    reach = max((axis.size + axis.kernel * axis.dilation + axis.before for axis in windows), default=0)
    span = max(layout.span for layout in (image, pooled, *others) if layout)
    offset = _offset_type(span, threads.total, channels, *spatial, reach, prod(image.shape[2:]))
    return KernelVariant("pool.cu", template, (offset, C_TYPES[pooled.dtype], len(spatial)), constants), threads


def _overlap(axis: Windows) -> int:
    """The most windows that reach across one pixel. 0 leaves it to the kernel to count them."""
    if axis.kernel:
        return (axis.kernel - 1) * axis.dilation // axis.stride + 1
    if not 0 < axis.points <= axis.size:
        return 0
    return 2 if axis.size % axis.points else 1


def _offset_type(span: int, *counts: int) -> str:
    # Counts are rounded up on the way, to whole blocks, strips and groups.
    return C_TYPES["int32" if span < SHORT_REACH and 2 * max(counts) < SHORT_REACH else "int64"]
