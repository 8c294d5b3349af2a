#!/usr/bin/env bash
# Tests warp on a GPU, runs compute-sanitizer and times the kernels, with no network. See docs/dev/cuda.md.
#
#   benchmarks/run_gpu.sh [--rehearse] [STEP ...]
#
# It installs the wheels that prepare_gpu.sh left in $WHEELS, or build/wheels. At most eight files go to $OUT,
# or build/gpu: a log for each step, and summary.txt, which gains a line as each step starts and ends.
# The most telling steps come first. Each may use the time that those before it left, and all end within 570 seconds.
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
summary=$out/summary.txt status=0 allowed=0
rm -f "$summary"
for name in "${steps[@]}"; do
  [[ $chosen = *" $name "* ]] && rm -f "$out/$name.log"
done

# step NAME SECONDS COMMAND...   Out of time, a command gets Ctrl-C, on which pytest still explains its failures.
step() {
  local name=$1 start=$SECONDS verdict=passed log=$out/$1.log
  allowed=$((allowed + $2))
  shift 2
  [[ $chosen = *" $name "* ]] || return 0
  [ "$name" = install ] && log=$work/install.log
  echo "$name: started at $start s" >>"$summary"
  timeout --signal=INT --kill-after=4 $((allowed > start ? allowed - start : 1)) "$@" >"$log" 2>&1
  case $? in
    0) ;;
    124 | 137) verdict="OUT OF TIME" ;;
    *) verdict=FAILED ;;
  esac
  echo "$name: $verdict, $((SECONDS - start)) s" >>"$summary"
  [ "$verdict" = passed ] && return
  { grep -m 20 -E 'FAILED|ERROR' "$log"; tail -n 12 "$log"; } | sed 's/^/    /' >>"$summary"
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
  echo && cat "$summary"
  exit $status
}

step install 15 "$python" -m pip install --no-index --no-deps --no-compile --target "$work/site" "${wheels[@]}" || finish

# Away from the source folder, whose warpcli has no compiled kernels.
cp -r tests benchmarks sample_data pyproject.toml "$work" && cd "$work" || exit
pytest=("$python" -m pytest --verbose --tb=short -p no:cacheprovider "${selection[@]}")
parallel=(env OMP_NUM_THREADS=1 "${pytest[@]}" --numprocesses auto --maxprocesses 16)
# With torch's cache off each tensor is an allocation of its own, so a read past its end is seen.
sanitized=(env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --report-api-errors no)
[ "$rehearsal" ] && sanitized=()

gpu_step check 35 "$python" -m warpcli backends --check
step tests 85 "${parallel[@]}" tests/cuda
gpu_step benchmarks 95 "$python" -m benchmarks.gpu
step sanitizer 100 "${sanitized[@]}" "${pytest[@]}" tests/cuda/test_cuda_tensors.py tests/cuda/test_cuda_files.py
gpu_step gradcheck 75 "$python" -m warpcli gradcheck --backend cuda
step kernels 75 "${parallel[@]}" tests/kernels
gpu_step backends 85 "$python" -m benchmarks backends --threads "$(nproc)"
finish
