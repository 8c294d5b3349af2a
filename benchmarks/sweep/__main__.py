"""Seeded random work against its peers. Publish figures from a seed that nothing was tuned on.

python -m benchmarks.sweep [FAMILY ...] [--seed N] [--count N] [--threads N] [--worst N] [--only TEXT] [--cuda]
"""

import argparse
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.sweep import families
from benchmarks.sweep.trials import measure, report
from warpcli.threads import thread_count, thread_limit

FAMILIES = [module.name for module in iter_modules(families.__path__)]
TENSOR_FAMILIES = ["grid_sample", "new_shapes", "affine_sample", "splat", "pooling"]

parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description="Time random work against peers.")
parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"Default: {', '.join(FAMILIES)}.")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--count", type=int, default=100, help="Cases in each family.")
parser.add_argument("--threads", type=int, default=thread_count(), help="For both sides.")
parser.add_argument("--worst", type=int, default=5, help="How many of the worst cases to list.")
parser.add_argument("--only", default="", metavar="TEXT", help="Time only the cases whose name holds this text.")
parser.add_argument("--cuda", action="store_true", help="Time the families of tensors on a GPU, in larger sizes.")
arguments = parser.parse_args()
if arguments.cuda:
    tensor_trials = import_module("benchmarks.sweep.tensor_trials")
    tensor_trials.device = tensor_trials.DEVICES["cuda"]

for name in arguments.families or (TENSOR_FAMILIES if arguments.cuda else FAMILIES):
    family = import_module(f"{families.__name__}.{name}")
    timings = []
    for number in range(arguments.count):
        with TemporaryDirectory() as folder, thread_limit(arguments.threads):
            trial = family.draw(np.random.default_rng([arguments.seed, number]), arguments.threads, Path(folder))
            if arguments.only in trial.name:
                timings.append(measure(trial))
    place = "CUDA" if arguments.cuda else f"{arguments.threads} threads"
    title = f"{name}, seed {arguments.seed}, {place}"
    print(report(title, timings, family.TARGET, arguments.worst), flush=True)
