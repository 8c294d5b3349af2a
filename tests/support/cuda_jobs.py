"""Typical jobs for every CUDA kernel, described without any memory behind them."""

from warpcli.backends.affine_jobs import AffineAxis, moments_blueprint, parts_blueprint
from warpcli.backends.blueprints import AddressedJob
from warpcli.backends.buffers import Buffer, Layout
from warpcli.backends.cpu import CPU
from warpcli.backends.cuda.variants import schedule_job
from warpcli.backends.pool_jobs import pool_blueprint
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.pool_windows import Windows
from warpcli.ops.sampling.kernels import prepare
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.resize import Resize, ResizedAxis
from warpcli.ops.sampling.resize_job import resize_blueprint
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
        return prepare(CPU, kernel, Positions(Mapping.identity(ndim), shape[2:]), sampling, image, image, filter_axis=1)
    arrays = {
        "place": (None, field),
        "derive": (image, field, image, [field] * (order - 1)),
        "scatter": (image, None, image, [field] * order),
    }.get(kernel, (image, image))
    return prepare(CPU, kernel, positions, sampling, *arrays, order=order, image_gradient=image if fused else None)


def pooling_job(kernel, dtype="float32", adaptive=False, fault=False):
    image, pooled = (32, 64, 112, 112), (32, 64, 56, 56)
    axis = Windows(112, 56, 0, 1, 1, 0) if adaptive else Windows(112, 56, 3, 2, 1, 1)
    stored = "float32" if kernel == "pool_scatter" else dtype
    arrays = [(image, stored), (pooled, dtype), (pooled, "int64"), *[((1, 1, 1), "int64")] * fault]
    return AddressedJob(pool_blueprint(kernel, (axis, axis), *[Layout.dense(*each) for each in arrays]))


def resizing_job(mode, dtype="uint8", **options):
    image, out = (Layout(dtype, (1, 4, *shape), (0, 1, 4 * shape[1], 4)) for shape in ((2160, 3840), (720, 1280)))
    plan = Resize((ResizedAxis(0, 3, 1, 3), ResizedAxis(1, 3, 1, 3)), keeps_rim=False)
    return AddressedJob(resize_blueprint(plan, Sampling(mode, ("fov", "wrap"), **options), image, out))


def affine_job(kernel):
    axes = (AffineAxis(96, 96, 96, 47.5, 0),) * 3
    if kernel == "affine_parts":
        return AddressedJob(parts_blueprint(axes, Layout.dense((8, 3, 4), "float16")))
    return AddressedJob(moments_blueprint(axes, 8, "float32", range(96 * 96)))


def variants(job, repeatable=False):
    return [variant for variant, _ in schedule_job(job, repeatable).launches]
