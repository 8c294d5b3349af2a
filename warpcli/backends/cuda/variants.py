"""The launches that a job takes, and what each of their kernels is specialised on.

Sizes and strides are not among those things, so a new shape seldom needs a new kernel. A small job takes
far longer to compile than to run, so it gets a kernel that serves any layout, padding and number of channels.
"""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from warpcli.backends.buffers import MAX_DIMS, TYPE_CODES, Layout, x_first
from warpcli.backends.cuda.launch import ThreadLayout, share_out
from warpcli.backends.jobs import FORMS, Job
from warpcli.backends.pool_jobs import PoolJob
from warpcli.geometry.pool_windows import Windows

ATOMIC, MEASURE, ADD = range(3)  # `Pass` in kernels/cuda/sums.cuh
_UNKNOWN = 2  # `Repeats` in kernels/cuda/threads.cuh, after no and yes

SMALL_JOB = 1 << 16  # values: with fewer, launching the kernel takes longer than running it
_GROUP = 4  # channels that a sampling thread has in flight
_C_TYPES = {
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
    sum_bytes: int = 0  # of zeroed scratch memory, for a repeatable sum
    sum_bits: int = 0


def schedule_job(job: Job | PoolJob, repeatable: bool = False) -> Schedule:
    """`repeatable` asks for sums whose bits do not depend on the order of the threads."""
    if isinstance(job, PoolJob):
        checks = ["pool_check"] if job.kernel == "pool_scatter" and job.arrays.fault else []
        return Schedule([_pooling(job, template) for template in (job.kernel, *checks)])
    variant, threads = _sampling(job)
    if job.kernel != "scatter" or not repeatable:
        return Schedule([(variant, threads)])

    image = job.arrays.image
    assert image
    passes = [variant._replace(constants=variant.constants._replace(sum_pass=each)) for each in (MEASURE, ADD)]
    finish = KernelVariant("finish.cu", "finish", (_C_TYPES[image.dtype],))
    launches = [(each, threads) for each in passes]
    launches.append((finish, ThreadLayout(prod(image.shape))))
    # Even if every tap of every point lands on one pixel, the sum stays below 2^62.
    points = prod(job.points) * (job.batches // image.shape[0])
    terms = points * (job.sampling.interpolator.taps + 1) ** job.mapping.ndim
    return Schedule(launches, 2 * image.nbytes, 62 - terms.bit_length())


def _sampling(job: Job) -> tuple[KernelVariant, ThreadLayout]:
    image = job.arrays.image
    sampling = job.sampling
    ndim = job.mapping.ndim
    weighted = job.channels if sampling.alpha_weighted and ndim == 2 and job.channels in (2, 4) else 0
    sums_channels = job.kernel == "derive" and job.arrays.cotangent is not None
    if image is None:
        threads = share_out(job.points, job.batches)
    else:
        groups = -(-job.channels // _GROUP)
        image_width = image.shape[-1] if ndim > 1 else 0
        threads = share_out(job.points, job.batches, groups, image.strides[1] == 1, image_width, sums_channels)

    real = _C_TYPES[job.real]
    arguments = {
        "place": (ndim,),
        "sample": (real, ndim, job.mode_number, weighted),
        "pick": (ndim, job.mode_number),
        "derive": (real, ndim, job.mode_number, job.order),
        "scatter": (real, ndim, job.mode_number, job.order),
        "prefilter": (real, job.filter_axis),
    }[job.kernel]
    constants = Constants(
        folded=threads.folded,
        spread=threads.spread,
        types=_type_codes(job.arrays),
        form=FORMS.index(job.form),
        mode=job.mode_number,
        holds_box=job.held is not None,
        fills_differ=isinstance(sampling.fill, tuple),
    )
    if job.batches * prod(job.points) * job.channels >= SMALL_JOB:
        constants = constants._replace(
            channels=job.channels if job.channels <= _GROUP else 0,
            group=min(job.channels, _GROUP),
            repeats=x_first([rule.repeats for rule in reversed(sampling.padding_rules)], False),
            dense_rows=_has_dense_rows(image),
        )
    offset = _offset_type(job.arrays, threads.total, job.channels, *job.points)
    return KernelVariant(f"{job.kernel}.cu", job.kernel, (offset, *arguments), constants), threads


def _pooling(job: PoolJob, template: str) -> tuple[KernelVariant, ThreadLayout]:
    covered = job.arrays.image if template == "pool_scatter" else job.arrays.pooled
    batches, channels, *spatial = covered.shape
    is_large = prod(covered.shape) >= SMALL_JOB
    threads = share_out(x_first(spatial, 1), batches, channels, is_large and covered.strides[1] == 1)
    shapes = [
        (axis.kernel, axis.stride, axis.dilation, axis.before, _overlap(axis) if template == "pool_scatter" else 0)
        for axis in (job.windows if template in ("pool", "pool_scatter") else ())  # the others only follow indices
    ]
    constants = Constants(
        folded=threads.folded,
        spread=threads.spread,
        dense_rows=is_large and _has_dense_rows(job.arrays.image),
        pool_types=_type_codes([job.arrays.indices, job.arrays.fault]),
        windows=sum(x_first(shapes, (1, 1, 1, 0, 1)), ()),
    )
    reach = max((axis.size + axis.kernel * axis.dilation + axis.before for axis in job.windows), default=0)
    offset = _offset_type(job.arrays, threads.total, channels, *spatial, reach, prod(job.arrays.image.shape[2:]))
    return KernelVariant(
        "pool.cu", template, (offset, _C_TYPES[job.arrays.pooled.dtype], len(spatial)), constants
    ), threads


def _overlap(axis: Windows) -> int:
    """The most windows that reach across one pixel. 0 leaves it to the kernel to count them."""
    if axis.kernel:
        return (axis.kernel - 1) * axis.dilation // axis.stride + 1
    if not 0 < axis.points <= axis.size:
        return 0
    return 2 if axis.size % axis.points else 1


def _type_codes(layouts: Iterable[Layout | None]) -> tuple[int, ...]:
    return tuple(TYPE_CODES[layout.dtype] if layout else 0 for layout in layouts)


def _has_dense_rows(image: Layout | None) -> bool:
    return image is not None and image.strides[-1] == 1 and image.shape[-1] > 1


def _offset_type(layouts: Iterable[Layout | None], *counts: int) -> str:
    spans = [
        sum((size - 1) * abs(stride) for size, stride in zip(layout.shape, layout.strides, strict=True))
        for layout in layouts
        if layout
    ]
    # Counts are rounded up on the way, to whole blocks, strips and groups.
    return _C_TYPES["int32" if max(*spans, 2 * max(counts), 0) < SHORT_REACH else "int64"]
