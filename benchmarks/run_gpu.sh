#!/usr/bin/env bash
# Builds warp, tests it on the GPU, runs compute-sanitizer and times the kernels. The steps' limits add up to less than
# ten minutes. It downloads nothing: see docs/cuda.md for what must be there. Logs go to $OUT, or build/gpu.
set -u
cd "$(dirname "$0")/.." || exit
source=$PWD
python=${PYTHON:-python3}
mkdir -p "${OUT:=build/gpu}" && out=$(cd "$OUT" && pwd) && work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH} XDG_CACHE_HOME=$work/cache WARP_REQUIRE_GPU=1
summary='' status=0

# step NAME SECONDS COMMAND...
step() {
  local name=$1 limit=$2 start=$SECONDS verdict=passed
  shift 2
  timeout --kill-after=2 "$limit" "$@" >"$out/$name.log" 2>&1 || verdict="FAILED with status $?"
  summary+="$name: $verdict, $((SECONDS - start)) s"$'\n'
  [ "$verdict" = passed ] && return
  tail -n 20 "$out/$name.log"
  status=1
  return 1
}

finish() {
  [ -f "$out/benchmarks.log" ] && cat "$out/benchmarks.log"
  printf '\n%s' "$summary"
  exit $status
}

rm -f "$out/benchmarks.log"
step gpu 10 nvidia-smi || finish
step build 130 "$python" -m pip install --no-index --no-deps --no-build-isolation --target "$work/site" "$source" || finish

# Away from the source folder, whose warpcli has no compiled kernels.
cp -r tests benchmarks sample_data pyproject.toml "$work" && cd "$work" || exit
pytest=("$python" -m pytest -q -m gpu -p no:cacheprovider)
workers=$(($(nproc) < 16 ? $(nproc) : 16))

# The tests spend their time in NVRTC, and leave its cache warm for the steps after them.
step tests 200 env OMP_NUM_THREADS=1 "${pytest[@]}" -n "$workers" tests/cuda tests/kernels
step check 30 "$python" -m warpcli backends --check
# With torch's cache off each tensor is an allocation of its own, so a read past its end is seen.
step sanitizer 110 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
  compute-sanitizer --tool memcheck --error-exitcode 1 --report-api-errors no \
  "${pytest[@]}" tests/cuda/test_cuda_tensors.py tests/cuda/test_cuda_files.py tests/kernels/test_sampling.py \
  -k 'test_cuda or garbage or wild or last_cell'
step benchmarks 90 "$python" -m benchmarks.gpu
finish
