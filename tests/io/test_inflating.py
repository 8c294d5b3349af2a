import gzip
import os

import nibabel
import numpy as np
import pytest

from support.cli import refused, succeeds
from warpcli.io import inflating
from warpcli.io.head_start import _readings, head_start, take_head_start
from warpcli.io.inflating import inflated_whole

CONTENT = bytes(range(256)) * 40


def test_a_file_is_inflated_ahead_and_given_once(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(CONTENT))
    with head_start(inflated_whole, tmp_path / "a.gz"):
        assert take_head_start(inflated_whole, tmp_path / "b.gz") is None
        assert take_head_start(inflated_whole, tmp_path / "a.gz") == CONTENT
        assert take_head_start(inflated_whole, tmp_path / "a.gz") is None


@pytest.mark.parametrize("kind", ["two parts", "checksum", "plain", "large"])
def test_any_other_file_is_left_to_its_reader(tmp_path, monkeypatch, kind):
    packed = gzip.compress(CONTENT)
    stored = {"two parts": packed * 2, "checksum": packed[:-8] + bytes(4) + packed[-4:], "plain": CONTENT}
    (tmp_path / "a.gz").write_bytes(stored.get(kind, packed))
    if kind == "large":
        monkeypatch.setattr(inflating, "MOST_BYTES_AHEAD", len(CONTENT) - 1)
    with head_start(inflated_whole, tmp_path / "a.gz"):
        assert take_head_start(inflated_whole, tmp_path / "a.gz") is None


def test_a_file_that_was_replaced_meanwhile_is_read_again(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(CONTENT))
    (tmp_path / "b.gz").write_bytes(gzip.compress(CONTENT[::-1]))
    with head_start(inflated_whole, tmp_path / "a.gz"):
        next(iter(_readings.get())).join()
        (tmp_path / "b.gz").replace(tmp_path / "a.gz")
        assert take_head_start(inflated_whole, tmp_path / "a.gz") is None


def test_the_command_gives_the_same_result_with_a_thread_to_spare(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nibabel.Nifti1Image(rng.random((5, 6, 7), np.float32), np.eye(4)).to_filename("a.nii")
    field = nibabel.Nifti1Image(rng.random((5, 6, 7, 1, 3), np.float32), np.eye(4))
    field.header.set_intent("vector")
    field.to_filename("field.nii.gz")
    for threads in (1, 2):
        succeeds("a.nii", "-t", "field.nii.gz,itk", "--threads", threads, "-o", f"{threads}.nii")
    assert (tmp_path / "1.nii").read_bytes() == (tmp_path / "2.nii").read_bytes()
    os.truncate("field.nii.gz", 2000)
    assert "cut short" in refused("a.nii", "-t", "field.nii.gz", "--threads", 2)
