"""A seeded mutation fuzzer for the parsers written here: transforms, manifests and landmarks.

    python tests/support/fuzz_parsers.py [MUTANTS_OF_EACH_FILE [SEED]]

A mutant must give a result, or a short WarpError that names it or its line, within the caps and with no warning.
Anything else is printed, and the exit status is 1.
"""

import contextlib
import io
import os
import random
import re
import resource
import signal
import struct
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread's stack would count against the cap

import nibabel
import numpy as np

from warpcli import WarpError, warp_file
from warpcli.cli import batch, points

MEMORY_CAP, CPU_SECONDS_CAP = 2**30, 2
WIDTH, HEIGHT = 7, 5
NUMBERS = [b"0", b"-1", b"1e308", b"-1e308", b"1e-320", b"1e30", b"1e999", b"nan", b"inf", b"2147483648", b"9" * 400]
WORDS = [*NUMBERS, *(bytes([byte]) for byte in b'\0\xff\n\r\t ,;|:"#%[]()=.-eE_'), b"0x1p999", b"Transform: "]
BINARY = [struct.pack("<i", value) for value in (0, -1, 1, 2**31 - 1, -(2**31), 2**16, 2**28)]
BINARY += [struct.pack(kind, value) for kind in ("<f", "<d") for value in (np.nan, np.inf, 3e38, -3e38, 1e-45)]
BINARY += [struct.pack("<d", 1.7e308)]
NAMES_THE_PLACE = re.compile(r"^mutant: |\bline [0-9]")
# Python's and NumPy's own words, which tell a user nothing.
JARGON = re.compile("buffer|unpack|reshape|index|convert|field larger|new-line|SVD|Singular|enough memory|Error")


def itk_text(*records):
    entries = (
        f"Transform: {name}\nParameters: {moving}\nFixedParameters: {fixed}\n" for name, moving, fixed in records
    )
    return f"#Insight Transform File V1.0\n{''.join(entries)}".encode()


def itk_mat(name, moving, fixed, code=0, dtype="<f8"):
    return b"".join(
        struct.pack("<5i", code, len(values), 1, 0, len(label) + 1) + label + b"\0" + np.array(values, dtype).tobytes()
        for label, values in ((name, moving), (b"fixed", fixed))
    )


def transforms():
    """Each valid file: its bytes, the image that it warps, and its convention if it needs one."""
    values = np.random.default_rng(0).normal(0, 1, (HEIGHT, WIDTH, 3)).astype("<f4") * np.float32([1, 1, 0])
    affine = ("AffineTransform_double_3_3", "1 0.1 0 0 0.9 0 0 0.2 1 1.5 -2 0.5", "1 2 3")
    euler = ("Euler3DTransform_double_3_3", "0.1 0.2 0.3 1 2 0", "1 2 3 0")
    similarity = ("Similarity3DTransform_float_3_3", "0.1 0.2 0.3 1 2 0 1.1", "0 0 0")
    field = ("DisplacementFieldTransform_double_2_2", "1 0 0.5 1 0 0 1 1", "2 2 0 0 3 3 1 0 0 1")
    return [
        (struct.pack("<4s2i", b"PIEH", WIDTH, HEIGHT) + values[..., :2].tobytes(), "picture.npy", ""),
        (b"PF\n7 5\n-1.0\n" + values.tobytes(), "picture.npy", ""),
        (b"Pf\n7 5\n1\n" + values[..., 0].astype(">f4").tobytes(), "picture.npy", ""),
        (itk_text(affine), "volume.nii", ""),
        (itk_text(euler, similarity), "volume.nii", ""),
        (itk_text(field), "picture.npy", ""),
        (itk_mat(affine[0].encode(), [1, 0.1, 0, 0, 0.9, 0, 0, 0.2, 1, 1.5, -2, 0.5], [1, 2, 3]), "volume.nii", ""),
        (itk_mat(b"Euler2DTransform_float_2_2", [0.3, 1, 2], [3, 2], 10, "<f4"), "picture.npy", ""),
        (b"0.9 0.1 1\n-0.1 1.1 0.5\n0.01 0.02 1\n", "picture.npy", ""),
        (b'# title\r\n"0,9";"0,1";1\r\n-0,1;1,1;0,5\r\n', "picture.npy", ""),
        (b"array([[0.9, 0.1, 1e-1],\n       [0. , 1.1, 0.5]], dtype=float32)", "picture.npy", ",grid"),
        (b"1 0.1 0 1\n0 0.9 0 2\n0 0 1 0.5\n0 0 0 1\n", "volume.nii", ",fsl,ref=volume.nii"),
    ]


def warp(image, modifiers):
    warp_file(image, f"mutant{modifiers}", "out.npy", mask="mask.npy", backend="cpu", threads=1, quiet=True)


def run(command, *words):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())), contextlib.redirect_stderr(io.StringIO()):
        command.main(words, standalone_mode=False)


def originals():
    """Each valid file: its bytes, and the ways to use it."""
    for data, image, convention in transforms():
        yield data, [partial(warp, image, convention + inverse) for inverse in ("", "", ",inverse")]
    plan = partial(run, batch.command, "--manifest", "mutant", "--dry-run")  # a mutant may name any output
    yield b'input,output,field\npicture.npy,a/1.npy,shift.txt\npicture.npy,a/2.png,"shift.txt,inverse"\n', [plan]
    yield b"\xef\xbb\xbfsep=;\r\nJobs\r\nOutput;Input;Field 1;Mode;Note\r\n1.npy;picture.npy;shift.txt;cubic;x", [plan]
    yield b"input\toutput\treference\tpadding\nvolume.nii\t~/1.nii.gz\tvolume.nii\tborder\n", [plan]
    carry = partial(run, points.command, "mutant", "-t", "shift.txt", "-o", "out.csv")
    yield b'x,y,name\n1.5,2,"a, b"\n-3e1,4,c\n', [carry]
    yield b"Title\r\nX;Y\r\n1,5;2\r\n;\r\n3;4,25\r\n", [carry]


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(min(len(data), rng.choice([24, 1000])) + 1)
        end, new = start + rng.choice([0, 1, 4]), rng.choice(WORDS)
        match rng.randrange(7):
            case 0:
                end, new = start + 1, rng.randbytes(1)
            case 1:
                end, new = start + rng.choice([1, 8, len(data)]), b""
            case 2:
                new = rng.choice(BINARY)
                start -= start % rng.choice([1, 4])
                end = start + len(new)
            case 3:
                new = rng.choice([new, data[start : start + rng.randint(1, 60)]]) * rng.choice([2, 100, 5000])
            case 4 | 5 if numbers := list(re.finditer(rb"[0-9.]+", data[:1000])):
                (start, end), new = rng.choice(numbers).span(), rng.choice(NUMBERS)
        data = data[:start] + new + data[end:]
    return data


class TooSlow(BaseException):
    pass


def too_slow(*_):
    raise TooSlow


def outcome(data, use):
    """Either "used", "refused", or what went wrong."""
    Path("mutant").write_bytes(data)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_CAP)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            use()
        result = "used"
    except WarpError as error:
        text = str(error)
        clear = NAMES_THE_PLACE.search(text) and len(text) < 500 and text.isprintable() and not JARGON.search(text)
        result = "refused" if clear else f"unclear: {text[:300]!a}"
    except (Exception, TooSlow) as error:
        result = repr(error)[:300]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return f"warning: {caught[0].message} ({caught[0].filename}:{caught[0].lineno})" if caught else result


def fuzz(count=1000, seed=0):
    rng, tally = random.Random(seed), {"used": 0, "refused": 0, "faults": 0}
    np.save("picture.npy", np.ones((HEIGHT, WIDTH), np.float32))
    nibabel.Nifti1Image(np.ones((4, 5, 6), np.float32), np.diag([2, 3, 1, 1])).to_filename("volume.nii")
    Path("shift.txt").write_text("1 0 1\n0 1 2\n")
    for original, uses in originals():
        assert outcome(original, uses[0]) == "used", original
        for _ in range(count):
            data, use = mutated(original, rng), rng.choice(uses)
            result = outcome(data, use)
            tally[result if result in tally else "faults"] += 1
            if result not in tally:
                print(f"{result} | {use.args} | {len(data)} bytes: {data[:300]}")
    print(", ".join(f"{number} {name}" for name, number in tally.items()))
    return tally["faults"]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    signal.signal(signal.SIGPROF, too_slow)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(fuzz(*map(int, sys.argv[1:])) > 0)
