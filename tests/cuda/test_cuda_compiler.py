"""The real NVRTC, which needs no GPU."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cuda_jobs import PICTURES, VOLUME, affine_job, pooling_job, resizing_job, sampling_job, variants
from warpcli.backends.cuda import compiler, nvrtc
from warpcli.errors import WarpError
from warpcli.options.sampling import PADDINGS

pytest.importorskip("cuda.bindings.nvrtc")

# With the most registers that each may take: 64 lets a multiprocessor hold half of its 2048 threads.
FAMILIES = {
    "linear 2D": (sampling_job("sample", PICTURES), 48),
    "linear 3D": (sampling_job("sample", VOLUME), 48),
    "half by flow": (sampling_job("sample", PICTURES, dtype="float16", convention="flow", padding="reflection"), 64),
    "bspline": (sampling_job("sample", PICTURES, "bspline", dtype="float64", padding="fov"), 128),
    "lanczos": (sampling_job("sample", PICTURES, "lanczos", dtype="uint8"), 160),  # 36 taps in flight
    "alpha": (sampling_job("sample", (1, 4, 99, 99), dtype="uint8", alpha_weighted=True), 128),
    "a fill for each channel": (sampling_job("sample", (1, 3, 999, 999), dtype="uint8", fill=(1, 2, 3)), 64),
    "64-bit offsets": (sampling_job("sample", (1, 1, 2**16, 2**16), dtype="int64"), 64),
    "nearest": (sampling_job("pick", PICTURES, "nearest", dtype="bfloat16", padding="wrap"), 48),
    "label": (sampling_job("pick", VOLUME, "label", dtype="int16", padding="mirror"), 128),
    "place": (sampling_job("place", VOLUME), 48),
    "prefilter": (sampling_job("prefilter", VOLUME, "bspline"), 48),
    "field gradient": (sampling_job("derive", VOLUME, order=1), 96),
    "both gradients 2D": (sampling_job("derive", PICTURES, order=1, fused=True), 96),
    "both gradients 3D": (sampling_job("derive", VOLUME, order=1, fused=True), 96),
    "second derivative": (sampling_job("derive", PICTURES, "cubic", order=2), 128),
    "image gradient": (sampling_job("scatter", VOLUME), 64),
    "mixed derivative": (sampling_job("scatter", PICTURES, order=1, dtype="float64"), 128),
    "resize": (resizing_job("linear", alpha_weighted=True), 96),
    "resize in float64": (resizing_job("lanczos", "float64"), 128),
    "affine parts": (affine_job("affine_parts"), 48),
    "affine moments": (affine_job("affine_moments"), 48),
    "pool": (pooling_job("pool"), 64),
    "adaptive pool": (pooling_job("pool", "float16", adaptive=True), 96),
    "pool gather": (pooling_job("pool_gather"), 64),
    "pool scatter": (pooling_job("pool_scatter", "bfloat16", fault=True), 64),
}


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_compiles_and_stays_in_registers(family, target):
    job, most = FAMILIES[family]
    for variant in {*variants(job), *variants(job, repeatable=family == "image gradient")}:
        kernel, report = compiler.compile_variant(variant, target)
        assert kernel.code.startswith(b"\x7fELF")
        assert kernel.symbol in kernel.code
        assert "warning" not in report
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report
        assert int(re.search(r"Used (\d+) registers", report)[1]) <= most


def test_those_families_cover_every_source():
    covered = {variant.source for job, _ in FAMILIES.values() for variant in variants(job, repeatable=True)}
    assert covered == {path.name for path in compiler.SOURCES.glob("cuda/*.cu")}


def test_offsets_are_long_only_where_needed():
    offsets = [variants(sampling_job("sample", (1, 1, side, side)))[0].arguments[0] for side in (2**14, 2**16)]
    assert offsets == ["int", "warp::i64"]


def test_paddings_share_two_kernels():
    assert len({variants(sampling_job("sample", PICTURES, padding=padding))[0] for padding in PADDINGS}) == 2


def test_a_gpu_gets_the_closest_machine_code_of_its_generation_or_else_ptx(monkeypatch):
    monkeypatch.setattr(nvrtc, "call", lambda name: [75, 80, 86, 90, 120])
    gpus = [(8, 0), (8, 6), (8, 9), (9, 7), (11, 0), (14, 0)]
    expected = ["sm_80", "sm_86", "sm_86", "sm_90", "compute_90", "compute_120"]
    assert [compiler.target_for(*each) for each in gpus] == expected


def test_only_a_tegra_gets_a_tegras_code(monkeypatch):
    monkeypatch.setattr(nvrtc, "call", lambda name: [86, 87, 90, 100, 101, 120])
    expected = {(8, 7): "sm_87", (8, 9): "sm_86", (10, 1): "sm_101", (10, 3): "sm_100", (11, 0): "compute_100"}
    assert {gpu: compiler.target_for(*gpu) for gpu in expected} == expected


SMALL = variants(sampling_job("scatter", PICTURES), repeatable=True)[-1]


def test_headers_in_the_working_directory_are_not_read(tmp_path, monkeypatch):
    (tmp_path / "sums.cuh").write_text("#error another project's header")
    monkeypatch.chdir(tmp_path)
    assert compiler.compile_variant(SMALL, "sm_80")[0].code.startswith(b"\x7fELF")


def test_an_nvrtc_without_its_builtins_is_explained(monkeypatch):
    api = nvrtc.api()
    monkeypatch.setattr(api, "nvrtcCompileProgram", lambda *_: [api.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE])
    with pytest.raises(WarpError, match="LD_LIBRARY_PATH"):
        compiler.compile_variant(SMALL, "sm_80")


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """Grows with each call to NVRTC. The cache starts empty."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    calls, real = [], compiler.compile_variant
    monkeypatch.setattr(compiler, "compile_variant", lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def test_the_cache_is_keyed_on_source_options_architecture_and_version(compilations, monkeypatch):
    assert compiler.compiled(SMALL, "sm_80") == compiler.compiled(SMALL, "sm_80")
    assert len(compilations) == 1
    compiler.compiled(SMALL, "sm_90")
    compiler.compiled(SMALL._replace(constants=SMALL.constants._replace(form=1)), "sm_80")
    for module, name, changed in [(nvrtc, "version", (99, 0)), (compiler, "sources_digest", "edited")]:
        monkeypatch.setattr(module, name, lambda changed=changed: changed)
        compiler.compiled(SMALL, "sm_80")
    assert len(compilations) == 5


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_replaced(compilations, damage):
    compiler.compiled(SMALL, "sm_80")
    (entry,) = compiler.cache_folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert compiler.compiled(SMALL, "sm_80") == compiler.compiled(SMALL, "sm_80")
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(compilations, tmp_path):
    (tmp_path / "warpcli").touch()  # unlike permissions, this also stops root
    assert all(compiler.compiled(SMALL, "sm_80").code.startswith(b"\x7fELF") for _ in range(2))
    assert len(compilations) == 2


def test_writers_at_the_same_time_leave_one_whole_entry(compilations):
    with ThreadPoolExecutor(4) as pool:
        kernels = list(pool.map(compiler.compiled, [SMALL] * 4, ["sm_80"] * 4))
    count = len(compilations)
    assert compiler.compiled(SMALL, "sm_80") in kernels
    assert (len(compilations), len(list(compiler.cache_folder().iterdir()))) == (count, 1)


def test_ptx_names_the_kernel_and_ends_as_the_driver_needs(compilations):
    for _ in range(2):  # compiled, and then from the cache
        kernel = compiler.compiled(SMALL, "compute_80")
        assert b".target sm_80" in kernel.code
        assert b".entry " + kernel.symbol in kernel.code
        assert kernel.code.endswith(b"\0")
    assert len(compilations) == 1
