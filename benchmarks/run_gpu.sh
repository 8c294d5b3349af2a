#!/usr/bin/env bash
# Tests warp on a GPU, runs compute-sanitizer and times the kernels, with no network. See docs/cuda.md.
#
#   benchmarks/run_gpu.sh [--rehearse] [STEP ...]
#
# It installs the wheels that prepare_gpu.sh left in $WHEELS, or build/wheels. Logs go to $OUT, or build/gpu.
# The most telling steps come first, and their limits add up to less than ten minutes.
# --rehearse needs no GPU: the tests run on the host shim, and the other steps only show that they start.
set -u
cd "$(dirname "$0")/.." || exit
python=${PYTHON:-python3} selection=(-m gpu) rehearsal=''
if [ "${1:-}" = --rehearse ]; then
  selection=(-k shim) rehearsal=yes
  shift
fi
steps=(check tests benchmarks sanitizer gradcheck kernels backends)
for name in "$@"; do
  [[ " ${steps[*]} " = *" $name "* ]] || { echo "Unknown step $name. Choose from: ${steps[*]}." >&2 && exit 2; }
done
chosen=" install ${*:-${steps[*]}} "
wheels=("${WHEELS:-build/wheels}"/*.whl)
[ -f "${wheels[0]}" ] || { echo "There is no ${wheels[0]}. Run benchmarks/prepare_gpu.sh first." >&2 && exit 2; }

mkdir -p "${OUT:=build/gpu}" && out=$(cd "$OUT" && pwd) && work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH} XDG_CACHE_HOME=$work/cache PYTHONUNBUFFERED=1
[ "$rehearsal" ] || export WARP_REQUIRE_GPU=1
summary='' status=0

# step NAME SECONDS COMMAND...   Out of time, a command gets Ctrl-C, on which pytest still explains its failures.
step() {
  local name=$1 limit=$2 start=$SECONDS verdict=passed log=$out/$1.log
  shift 2
  [[ $chosen = *" $name "* ]] || return 0
  timeout --signal=INT --kill-after=4 "$limit" "$@" >"$log" 2>&1
  case $? in
    0) ;;
    124 | 137) verdict="OUT OF TIME" ;;
    *) verdict=FAILED ;;
  esac
  summary+="$name: $verdict, $((SECONDS - start)) s"$'\n'
  [ "$verdict" = passed ] && return
  printf '\n== %s: %s\n' "$name" "$verdict"
  grep -m 20 -E 'FAILED|ERROR' "$log"
  tail -n 12 "$log"
  status=1
  return 1
}

# The same for a command that cannot run on the host shim.
gpu_step() {
  if [ "$rehearsal" ]; then step "$@" --help; else step "$@"; fi
}

finish() {
  for name in benchmarks backends; do
    [[ $chosen = *" $name "* && -f $out/$name.log ]] && cat "$out/$name.log"
  done
  printf '\n%s' "$summary"
  exit $status
}

rm -f "$out"/{benchmarks,backends}.log
step install 15 "$python" -m pip install --no-index --no-deps --no-compile --target "$work/site" "${wheels[@]}" || finish

# Away from the source folder, whose warpcli has no compiled kernels.
cp -r tests benchmarks sample_data pyproject.toml "$work" && cd "$work" || exit
pytest=("$python" -m pytest --verbose --tb=short -p no:cacheprovider "${selection[@]}")
parallel=(env OMP_NUM_THREADS=1 "${pytest[@]}" --numprocesses auto --maxprocesses 16)
# With torch's cache off each tensor is an allocation of its own, so a read past its end is seen.
sanitized=(env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --report-api-errors no)
[ "$rehearsal" ] && sanitized=()

gpu_step check 45 "$python" -m warpcli backends --check
step tests 95 "${parallel[@]}" tests/cuda
gpu_step benchmarks 110 "$python" -m benchmarks.gpu
step sanitizer 80 "${sanitized[@]}" "${pytest[@]}" tests/cuda/test_cuda_tensors.py tests/cuda/test_cuda_files.py
gpu_step gradcheck 75 "$python" -m warpcli gradcheck --backend cuda
step kernels 95 "${parallel[@]}" tests/kernels
gpu_step backends 50 "$python" -m benchmarks backends --threads "$(nproc)"
finish
