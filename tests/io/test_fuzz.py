"""A short run of the fuzzer, and what longer runs have found."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.cli import refused

FUZZER = Path(__file__).parents[1] / "support" / "fuzz_parsers.py"
ITK = b"#Insight Transform File V1.0\nTransform: %s_double_2_2\nParameters: %s\nFixedParameters: %s\n"
MAT = struct.pack("<5i", 0, 3, 1, 0, 28) + b"Euler2DTransform_double_2_2\0" + bytes(24)
MAT += struct.pack("<5i", 0, 2, 1, 0, 6) + b"fixed\0" + bytes(16)
FINDINGS = {
    "flo cut in its header": (b"PIEH\x07\x00", "ends inside its header"),
    "PFM scale with two signs": (b"Pf\n7 5\n--1.0\n" + bytes(140), "a width, a height and a scale"),
    "PFM longer than its size": (b"Pf\n7 5\n-1.0\n" + bytes(280), "140 bytes more"),
    "matrix that overflows": (b"0.9 0.1 1\n-0.1 1.1 1e308", "too large"),
    "ITK matrix that overflows": (ITK % (b"AffineTransform", b"1 0 -1e308 1 0 0", b"0 0"), "huge value"),
    "ITK grid that overflows": (ITK % (b"DisplacementFieldTransform", b"0 0", b"1 1 1e308 0 1 1 1 0 0 1"), "grid"),
    "endless ITK class name": (ITK % (b"Affine" * 100, b"", b""), "is not the name of"),
    "COLMAP camera cut short": (struct.pack("<QIIQQd", 1, 1, 2, 7, 5, 6), "do not fit the sizes"),
    "NRRD size in words": (b"NRRD0005\nsizes: 2 t\x1b[0m\n", "should be a number"),
    "mat cut in its values": (MAT[:60], "ends inside one of its records"),
    "mat cut in a header": (MAT[:75], "ends inside one of its records"),
    "mat cut in a name": (MAT[:94], "ends inside one of its records"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_mutated_files_are_used_or_refused_clearly(monkeypatch):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)  # its samples lie beside it
    done = subprocess.run([sys.executable, FUZZER, "40"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    used, refusals, _ = map(int, done.stdout.split()[::2])
    assert min(used, refusals) > 100


@pytest.mark.parametrize("finding", FINDINGS)
def test_what_fuzzing_found_gets_a_short_clear_error(tmp_path, monkeypatch, finding):
    monkeypatch.chdir(tmp_path)
    content, cause = FINDINGS[finding]
    np.save("in.npy", np.ones((5, 7)))
    Path("transform").write_bytes(content)
    message = refused("in.npy", "-t", "transform")
    assert message.startswith("Error: transform: ") and cause in message and len(message) < 250


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("in.npy,out.npy,shift.txt," + "9" * 5000, "Unknown padding"),
        ('in.npy,out.npy,"shift.txt,' + "[" * 5000 + '",', "unknown modifier"),
        ("in" + "\0" * 5000 + ",out.npy,shift.txt,", "not a file name"),
    ],
    ids=["padding", "modifier", "name"],
)
def test_an_endless_cell_of_a_manifest_is_not_echoed_whole(tmp_path, monkeypatch, row, cause):
    monkeypatch.chdir(tmp_path)
    Path("shift.txt").write_text("1 0 1\n0 1 2\n")
    Path("jobs.csv").write_text(f"input,output,field,padding\n{row}\n")
    message = refused("batch", "--manifest", "jobs.csv")
    assert "jobs.csv, line 2: " in message and cause in message and len(message) < 500


def test_a_cell_past_the_limit_is_refused_with_the_limit(tmp_path):
    (tmp_path / "jobs.csv").write_text(f"input,output,field\n{'a' * 200_000},out.npy,shift.txt\n")
    message = refused("batch", "--manifest", tmp_path / "jobs.csv")
    assert "line 2 is not CSV" in message and "131,072 characters" in message


def test_a_surface_that_claims_endless_dimensions_is_refused_at_once(here):
    Path("shift.txt").write_text("1 0 0 1\n0 1 0 2\n0 0 1 3\n")
    Path("in.gii").write_text('<?xml version="1.0"?><GIFTI><DataArray Dimensionality="2147483648"/></GIFTI>')
    assert "Dimensionality" in refused("points", "in.gii", "-t", "shift.txt,ras", "-o", "out.gii")
