"""Imports run in one direction, and nothing is imported that a job does not need."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from itertools import takewhile
from pathlib import Path

import pytest

import warpcli

PACKAGE = Path(warpcli.__file__).parent
SAMPLES = Path(__file__).parents[1] / "sample_data"
BASE = [
    "_native",
    "records",
    "start_up",
    "system",
    "remedies",
    "errors",
    "notes",
    "options",
    "caching",
    "limits",
    "machine",
    "threads",
    "progress",
    "geometry",
    "space",
]
LAYERS = [*BASE, "backends", "ops", "transforms", "io", "engine", "drawing", "functional", "commands", "api", "cli"]
ALLOWED = {layer: set(LAYERS[: index + 1]) for index, layer in enumerate(LAYERS)} | {"io": {*BASE, "transforms", "io"}}
PEERS = {
    "cv2",
    "scipy",
    "SimpleITK",
    "skimage",
    "onnx",
    "onnxruntime",
    "fsl",
    "nitransforms",
    "pycolmap",
    "py360convert",
}


def imports(path):
    """Every module that a file names in an import statement, at any depth."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_layer_imports_only_those_before_it_and_no_peer():
    faults = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer in ("__init__", "__main__"):
            continue
        assert layer in ALLOWED, f"{layer} has no place among the layers"
        for name in imports(path):
            top, second, *_ = [*name.split("."), ""]
            if layer == "io" and name.startswith("warpcli.ops.pyramid."):  # writers make their own coarser levels
                continue
            if top in PEERS or (top == "warpcli" and second not in ALLOWED[layer]):
                faults.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert faults == []


def test_no_modules_import_each_other_even_inside_functions():
    paths = {}
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path
    graph = {}
    for module, path in paths.items():
        named = (name if name in paths else name.rpartition(".")[0] for name in imports(path))
        graph[module] = {name for name in named if name in paths and name != "warpcli"}  # which only names the rest
    order = list(TopologicalSorter(graph).static_order())  # raises on a circle, and names its modules
    assert order.index("warpcli.engine.warper") < order.index("warpcli.engine.run")


def test_no_packages_import_each_other():
    """A package may use the modules of those that hold it, and they its. Any other circle is refused."""
    packages = {".".join(path.parent.relative_to(PACKAGE.parent).parts) for path in PACKAGE.rglob("__init__.py")}

    def package_of(name):
        return name if name in packages or not name else package_of(name.rpartition(".")[0])

    graph = {}
    for path in PACKAGE.rglob("*.py"):
        own = path.parent.relative_to(PACKAGE.parent).parts
        for other in (package_of(name).split(".") for name in imports(path) if name.startswith("warpcli.")):
            depth = 1 + sum(1 for _ in takewhile(bool, map(str.__eq__, own, other)))
            if depth <= min(len(own), len(other)):
                graph.setdefault(own[:depth], set()).add(tuple(other[:depth]))
    order = list(TopologicalSorter(graph).static_order())  # raises on a circle, and names its packages
    assert order.index(("warpcli", "transforms")) < order.index(("warpcli", "io"))


def test_no_message_below_the_command_spells_one_of_its_flags():
    from warpcli.cli import main

    def flags(command):
        inner = [command.get_command(None, name) for name in getattr(command, "list_commands", lambda _: ())(None)]
        return {flag for param in command.params for flag in param.opts}.union(*map(flags, inner))

    ours = flags(main) - {"--help"}
    faults = []
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/**/*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        for text in texts:
            words = set(re.findall(r"--[a-z][a-z-]*", text.value)) if " " in text.value else set()
            if id(text) not in docstrings and words & ours:
                faults.append(f"{path.relative_to(PACKAGE)}:{text.lineno}")
    assert faults == []


def test_nothing_uses_the_cached_property_that_holds_a_lock():
    assert [path.name for path in PACKAGE.rglob("*.py") if "functools.cached_property" in imports(path)] == []


def modules_after(*commands):
    """The modules in a fresh process that has run these commands."""
    script = f"""
import sys
from warpcli.cli import main
for words in {[list(map(str, words)) for words in commands]}:
    try:
        main(words)
    except SystemExit as end:
        assert end.code == 0, words
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_neither_numpy_nor_torch():
    from warpcli.cli import COMMANDS

    found = modules_after(["--help"], ["--version"], *([name, "--help"] for name in COMMANDS))
    assert "click" in found
    assert not found & {"numpy", "torch"}


@pytest.mark.parametrize(("source", "field"), [("input.png", "flow.npy"), ("brain.nii.gz", "brain_field.nii.gz")])
def test_a_cpu_warp_imports_neither_torch_nor_a_peer(tmp_path, source, field):
    found = modules_after([SAMPLES / source, "-t", SAMPLES / field, "-o", tmp_path / source])
    assert (tmp_path / source).exists()
    assert not found & {"torch", "matplotlib", "dask", "zarr", "h5py", "tqdm", *PEERS - {"scipy"}}  # nibabel's own


def test_the_main_job_imports_no_rare_feature(tmp_path):
    """Each module adds a quarter of a millisecond to every command. Import a rare one where it is first used."""
    found = modules_after([SAMPLES / "input.png", "-t", SAMPLES / "flow.npy", "-o", tmp_path / "out.png"])
    assert len([name for name in found if name.startswith("warpcli")]) <= 145
    assert not found & {"logging", "pkgutil"}
