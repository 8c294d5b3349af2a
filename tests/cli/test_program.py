"""What only a real process shows: signals, a terminal, pipes and shell completion."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.cli import WARP, succeeds, warp

# The command, with a bar that does not wait.
IMPATIENT = "import warpcli.progress as p; p.PATIENCE = 0; from warpcli.cli import main; main()"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("series.npy", np.zeros((3, 8, 8, 1), np.uint8))
    np.savetxt("m.txt", [[0.004, 0, 0], [0, 0.004, 0]])
    Image.new("1", (1000, 1000)).save("ref.png")


def long_job(ignoring=None):
    """A warp of many seconds, once it has begun to write."""

    def set_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number == ignoring else signal.SIG_DFL)

    np.save("series.npy", np.zeros((5000, 8, 8, 1), np.uint8))
    Path("out.nii.gz").write_bytes(b"an earlier result")
    words = [*WARP, "series.npy", "-t", "m.txt", "-r", "ref.png", "-o", "out.nii.gz", "--mask", "mask.png"]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=set_signals)
    while not any(Path().glob(".warp-tmp-*")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return process


@pytest.mark.posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", -2), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_signal_leaves_no_partial_file_and_no_traceback(name, status):
    process = long_job()
    process.send_signal(getattr(signal, name))
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout, stderr.strip()) == (status, b"", b"")
    assert {path.name for path in Path().iterdir()} == {"series.npy", "m.txt", "ref.png", "out.nii.gz"}
    assert Path("out.nii.gz").read_bytes() == b"an earlier result"


# The command, with a signal that arrives inside a destructor as its outputs are opened or closed.
DROPPING = """
import signal
from warpcli.__main__ import run
from warpcli.io.files import Outputs

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.{name})

def after_a_signal(*arguments, method=Outputs.{method}):
    Doomed()
    return method(*arguments)

def telling(outputs, kind, *rest):
    print("unfinished" if kind else "finished")
    return close(outputs, kind, *rest)

signal.signal(signal.SIGHUP, signal.SIG_DFL)
Outputs.{method} = after_a_signal
close, Outputs.__exit__ = Outputs.__exit__, telling
run()
"""


@pytest.mark.posix
@pytest.mark.parametrize(("method", "work"), [("__enter__", b"unfinished"), ("__exit__", b"finished")])
@pytest.mark.parametrize(("name", "status"), [("SIGINT", -2), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_signal_whose_exception_python_drops_still_ends_the_job(name, status, method, work):
    Path("out.nii.gz").write_bytes(b"an earlier result")
    script = DROPPING.format(name=name, method=method)
    words = [sys.executable, "-c", script, "series.npy", "-t", "m.txt", "-r", "ref.png", "-o", "out.nii.gz"]
    done = subprocess.run(words, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.strip(), done.stderr.strip()) == (status, work, b"")
    assert {path.name for path in Path().iterdir()} == {"series.npy", "m.txt", "ref.png", "out.nii.gz"}
    assert Path("out.nii.gz").read_bytes() == b"an earlier result"


# The command, with a signal that arrives while Python runs a string of code, as it does to make a named tuple.
EVALUATING = """
import runpy, signal
from warpcli.io.files import Outputs

Outputs.__enter__ = lambda _: eval("signal.raise_signal(signal.SIGTERM)")
runpy.run_module("warpcli", run_name="__main__")
"""


@pytest.mark.posix
def test_a_kill_is_never_reported_as_ctrl_c():
    Path("evaluating.py").write_text(EVALUATING)
    words = [sys.executable, "-m", "evaluating", "series.npy", "-t", "m.txt", "-r", "ref.png", "-o", "out.nii.gz"]
    done = subprocess.run(words, capture_output=True, timeout=60, env=os.environ | {"PYTHONSAFEPATH": ""})
    assert (done.returncode, done.stderr.strip()) == (143, b"")


@pytest.mark.posix
def test_under_nohup_a_closed_terminal_is_ignored():
    process = long_job(ignoring=signal.SIGHUP)
    process.send_signal(signal.SIGHUP)
    time.sleep(0.1)
    process.terminate()
    process.communicate(timeout=60)
    assert process.returncode == 143


def shown_at_a_terminal(*words):
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "wb", 0) as terminal:
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=120)
        terminal.write(b"$")
        shown = b""
        while not shown.endswith(b"$"):
            shown += screen.read(4096)
    return shown[:-1].decode()


@pytest.mark.posix
def test_progress_shows_at_a_terminal_and_nowhere_else():
    words = sys.executable, "-c", IMPATIENT, "series.npy", "-t", "m.txt", "-r", "ref.png"
    shown = shown_at_a_terminal(*words)
    assert "series_warped.npy" in shown and "%|" in shown
    assert shown.split("\r")[-2].isspace()  # the bar is wiped at the end
    assert shown_at_a_terminal(*words, "--quiet") == ""
    assert subprocess.run(words, capture_output=True, check=True, timeout=120).stderr == b""


@pytest.mark.parametrize(("words", "status"), [(["--help"], 1), (["series.npy", "-t", "m.txt"], 141)])
def test_a_closed_pipe_ends_quietly(words, status):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done = subprocess.run([*WARP, *words], stdout=pipe, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (status, b"")


@pytest.mark.posix
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_behind_stdout_is_an_error_and_not_a_traceback():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*WARP, "series.npy", "-t", "m.txt"], stdout=full, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (2, b"Error: No space left on device.\n")


def test_any_file_name_is_printed_as_its_own_bytes():
    name = "-a b,\N{LATIN SMALL LETTER E WITH ACUTE}[1].npy"
    Path("series.npy").rename(name)
    done = subprocess.run([*WARP, "-t", "m.txt", "--", name], capture_output=True, check=True, timeout=120)
    assert done.stdout == os.fsencode(name.replace(".npy", "_warped.npy\n"))


def completions(monkeypatch, line):
    words = line.split(" ")
    for name, value in {"_WARP_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": len(words) - 1}.items():
        monkeypatch.setenv(name, str(value))
    return succeeds().stdout.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("warp back", ["plain,backends"]),
        ("warp ser", ["file,ser"]),
        ("warp --pad", ["plain,--padding"]),
        ("warp in.png --str", ["plain,--straight-alpha", "plain,--strip"]),
        ("warp in.png --threads 2 --mode l", ["plain,linear", "plain,label", "plain,lanczos"]),
        ("warp apply in.png --convention fs", ["plain,fsl", "plain,fsl-absolute"]),
        ("warp in.png -t m", ["file,m"]),
        ("warp -t m.txt ser", ["file,ser"]),
    ],
)
def test_completion_offers_commands_flags_values_and_files(monkeypatch, line, expected):
    assert completions(monkeypatch, line) == expected


def test_a_first_word_completes_to_commands_and_files(monkeypatch):
    Path("back.png").touch()
    assert completions(monkeypatch, "warp back") == ["plain,backends", "plain,back.png"]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_gets_a_completion_script(monkeypatch, shell):
    monkeypatch.setenv("_WARP_COMPLETE", f"{shell}_source")
    assert f"_WARP_COMPLETE={shell}_complete" in succeeds().stdout


def test_help_gives_the_direction_and_examples():
    text = " ".join(succeeds("--help").stdout.split())
    assert "points to where each pixel comes from in the input" in text and "Examples: warp " in text
    assert warp() == (2, "", succeeds("-h").stdout)


def test_backends_shows_what_will_run(use_isa):
    use_isa("baseline")
    assert "baseline kernels on 3 threads" in succeeds("backends", "--threads", 3).stdout
    assert succeeds("backends", "--json").json["cpu"]["instruction_set"] == "baseline"


@pytest.mark.parametrize(("name", "status", "shown"), [("Baseline", 0, "baseline kernels"), ("mmx", 2, "offers only")])
def test_a_variable_chooses_the_instruction_set(name, status, shown):
    environment = os.environ | {"WARP_ISA": name}
    done = subprocess.run([*WARP, "backends"], capture_output=True, text=True, timeout=60, env=environment)
    assert done.returncode == status
    assert shown in done.stdout + done.stderr


def test_ctrl_c_during_start_up_prints_no_traceback():
    script = """
import signal, sys
from warpcli.__main__ import run
sys.addaudithook(lambda event, details: event == "import" and details[0] == "click" and signal.raise_signal(2))
run()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (-signal.SIGINT if os.name == "posix" else 0xC000013A, "")  # of Ctrl-C


# As the installed script does it. A destructor shows whether Python freed the modules at the end.
SCRIPT = """
import atexit, os, sys
from warpcli import __main__ as program
from warpcli.__main__ import script

def with_an_exit_handler(run=program.run):
    atexit.register(print, "left over", end="")
    run()

class Freed:
    def __del__(self, write=os.write):
        write(1, b"freed")

def host():
    try:
        script()
    except SystemExit:
        sys.exit(7)

program.run = with_an_exit_handler
sys.witness = Freed()
"""


@pytest.mark.parametrize(
    ("start", "word", "status", "ending"),
    [
        ("script()", "--version", 0, "left over"),
        ("script()", "nothing", 2, "freed"),
        ("host()", "--version", 7, "freed"),
        ("atexit.register(int); script()", "--version", 0, "freed"),
    ],
)
def test_only_a_script_that_succeeded_ends_without_freeing_its_modules(start, word, status, ending):
    done = subprocess.run([sys.executable, "-c", SCRIPT + start, word], capture_output=True, text=True, timeout=60)
    assert done.returncode == status
    assert "left over" in done.stdout
    assert done.stdout.endswith(ending)
