"""What Python and the kernels each write down, and must agree on."""

import pytest

from support.cuda_jobs import pooling_job, sampling_job
from warpcli import _native
from warpcli.backends.cpu import CPU, CpuBackend, using_instruction_set
from warpcli.errors import WarpError
from warpcli.options.sampling import MODES, PADDING_RULES

BASELINE = _native.instruction_sets()[0]
NO_BLOCKS = [(0,) * 6]


def test_modes_have_the_same_numbers_and_traits():
    rows = [(name, (mode.taps, mode.copies, mode.spline, mode.differentiable)) for name, mode in MODES.items()]
    assert rows == list(_native.modes().items())


def test_paddings_have_the_same_numbers_and_traits():
    assert [(name, rule.repeats) for name, rule in PADDING_RULES.items()] == list(_native.paddings().items())


def test_jobs_are_packed_to_the_size_of_their_structs():
    assert len(sampling_job("sample", (1, 1, 4)).packed) == _native.JOB_BYTES
    assert len(pooling_job("pool").packed) == _native.POOL_JOB_BYTES


def test_a_job_of_another_size_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        _native.run(BASELINE, "sample", sampling_job("sample", (1, 1, 4)).packed[:-8], NO_BLOCKS, 0, 1, None)


@pytest.mark.parametrize(
    ("kernel", "mode"), [("sample", "label"), ("pick", "linear"), ("derive", "lanczos"), ("scatter", "label")]
)
def test_a_kernel_never_takes_one_mode_for_another(kernel, mode):
    job = sampling_job("sample", (1, 1, 4), mode, order=int(kernel == "derive"))
    with pytest.raises(ValueError, match="does not take this mode"):
        _native.run(BASELINE, kernel, job.packed, NO_BLOCKS * 9, 0, 3, None)  # a helper's error reaches the caller


def test_a_mode_without_derivatives_is_refused_by_name():
    with pytest.raises(WarpError, match="'lanczos' has no derivatives"):
        sampling_job("derive", (1, 1, 4), "lanczos", order=1)


def test_an_argument_or_a_context_chooses_the_instruction_set(use_isa):
    fastest = _native.instruction_sets()[-1]
    use_isa(fastest)
    with using_instruction_set(BASELINE):
        assert (CPU.isa, CpuBackend(fastest).isa) == (BASELINE, fastest)
    assert CPU.isa == fastest
