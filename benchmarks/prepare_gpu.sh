#!/usr/bin/env bash
# Gathers the wheels that run_gpu.sh installs, for a machine that has no network: warp's own, and the dependencies that
# a machine set up for torch seldom has. PYTHON must be of that machine's version. They go to $WHEELS, or build/wheels.
set -euo pipefail
cd "$(dirname "$0")/.."
pip=("${PYTHON:-python3}" -m pip --quiet)
mkdir -p "${WHEELS:=build/wheels}"
rm -f "$WHEELS"/{warpcli,nibabel,isal,imagecodecs}-*.whl

"${pip[@]}" download --no-deps --only-binary=:all: --dest "$WHEELS" nibabel isal imagecodecs
"${pip[@]}" wheel --no-deps --wheel-dir "$WHEELS" .
du -ch "$WHEELS"/*.whl
