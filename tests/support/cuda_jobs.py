"""Typical jobs for every CUDA kernel, described without any memory behind them."""

from warpcli.backends.buffers import Buffer, Layout
from warpcli.backends.cpu import CPU
from warpcli.backends.cuda.variants import schedule_job
from warpcli.backends.jobs import Arrays, Job
from warpcli.backends.pool_jobs import PoolArrays, PoolJob
from warpcli.geometry.pool_windows import Windows
from warpcli.ops.sampling.kernels import prepare
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling

PICTURES, VOLUME = (8, 3, 2160, 3840), (1, 1, 512, 512, 512)


def sampling_job(
    kernel, shape, mode="linear", order=0, dtype="float32", convention="grid", padding="zeros", fused=False, **options
):
    ndim = len(shape) - 2
    image = Buffer(0, Layout.dense(shape, dtype), None)
    field = Buffer(0, Layout.dense((shape[0], ndim, *shape[2:]), "float64" if dtype == "float64" else "float32"), None)
    positions = Positions.from_field(field, convention, shape[2:], False)
    sampling = Sampling(mode, (padding,) * ndim, **options)
    if kernel == "prefilter":
        arrays = Arrays(image.layout, image.layout)
        return Job(kernel, arrays, shape[0], shape[2:], (0,) * ndim, positions.mapping, sampling, filter_axis=1)
    arrays = {
        "place": (None, field),
        "derive": (image, field, image, [field] * (order - 1)),
        "scatter": (image, None, image, [field] * order),
    }.get(kernel, (image, image))
    return prepare(CPU, kernel, positions, sampling, *arrays, order=order, image_gradient=image if fused else None)[0]


def pooling_job(kernel, dtype="float32", adaptive=False, fault=False):
    image, pooled = (32, 64, 112, 112), (32, 64, 56, 56)
    axis = Windows(112, 56, 0, 1, 1, 0) if adaptive else Windows(112, 56, 3, 2, 1, 1)
    layouts = [Layout.dense(image, dtype), Layout.dense(pooled, dtype), Layout.dense(pooled, "int64")]
    return PoolJob(kernel, PoolArrays(*layouts, Layout.dense((1, 1, 1), "int64") if fault else None), (axis, axis))


def variants(job, repeatable=False):
    return [variant for variant, _ in schedule_job(job, repeatable).launches]
