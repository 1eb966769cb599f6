#!/usr/bin/env bash
# Builds tickline with what $PYTHON has installed, and runs the GPU's `tests` or its `benchmark`.
# All output, and each failed test's programs and traces, are kept in $OUT (build/gpu/results).
set -uo pipefail
cd "$(dirname "$0")/../../../.."
python=${PYTHON:-python3}
work=$PWD/build/gpu
results=${OUT:-$work/results}
mkdir -p "$work" "$results"
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH} TICKLINE_CACHE=$work/bridge

describe_machine() {
  nvidia-smi
  "$python" -m pip list 2> /dev/null | grep -iE 'torch|cuda|cupti|triton|cupy|jax|numba'
  "$python" -m tickline doctor
}

build() {
  rm -rf "$work/site"
  "$python" -m pip install --quiet --no-index --no-build-isolation --no-deps \
    --target "$work/site" -C build-dir="$work/extension" .
}

# The tests that have not begun after seven minutes fail, so that there is always a report.
tests() {
  "$python" -m pytest -m gpu tests/record/sources/cuda/test_*on_gpu.py \
    --verbose --durations=0 -p no:cacheprovider --basetemp "$results/tests" \
    -o tmp_path_retention_policy=failed
}

benchmark() { "$python" benchmarks/overhead.py --cuda --replicates 3; }

export TICKLINE_TEST_GPU_DEADLINE=$(($(date +%s) + 420))
build 2>&1 | tee "$results/build.txt" || exit
describe_machine 2>&1 | tee "$results/machine.txt"
"$1" 2>&1 | tee "$results/$1.txt"
