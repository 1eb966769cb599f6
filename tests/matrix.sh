#!/usr/bin/env bash
# Runs tests on other releases of Python and torch, each in an environment that is then deleted.
#   TESTS="arguments of pytest" matrix.sh PYTHON[:SOURCE:TORCH]...
# PYTHON is a release such as 3.12 or 3.14t. SOURCE is conda or pypi, as in 3.12:conda:2.4.
# A Python that is not on the path comes from conda-forge, which needs micromamba.
set -uo pipefail
cd "$(dirname "$0")/.."
mkdir -p build
work=$(mktemp -d "$PWD/build/matrix-XXXXXX")
trap 'rm -rf "$work"' EXIT
place=$work/environment
packages=(numpy rich pytest pytest-benchmark coverage hypothesis jinja2 pandas plotly)

from_conda_forge() {
  if ! command -v micromamba > /dev/null; then
    echo "micromamba is needed to install $*" >&2
    return 1
  fi
  micromamba create --yes --quiet --prefix "$place" -c conda-forge pip "$@"
}

make_environment() {
  local python=$1 source=${2:-} torch=${3:-} wanted=("${packages[@]}")
  if [ "$source" = conda ]; then
    from_conda_forge "python=$python" "pytorch=$torch.*=cpu*" numpy
  elif "python$python" -c '' 2> /dev/null; then
    "python$python" -m venv "$place"
  elif [[ $python == *t ]]; then
    from_conda_forge "python=${python%t}" python-freethreading
  else
    from_conda_forge "python=$python"
  fi || return
  [ "$source" != pypi ] || wanted+=("torch==$torch.*")
  # uv unpacks the several gigabytes of a build for CUDA far sooner than pip does.
  "$place/bin/python" -m pip install --quiet --disable-pip-version-check uv build &&
    "$place/bin/uv" pip install --quiet --no-cache --python "$place/bin/python" "${wanted[@]}"
}

# Each Python gets one wheel. It is built from the sdist, and tried alone in a clean environment.
install_tickline() {
  local wheels=$work/wheels-$1
  if [ ! -d "$wheels" ]; then
    "$place/bin/python" -m build --outdir "$wheels" -C "cmake.define.TICKLINE_WERROR=${WERROR:-OFF}" \
      > "$work/build.log" 2>&1 || { cat "$work/build.log" && return 1; }
    PYTHON=$place/bin/python tests/install/run.sh "$wheels"/*.whl || return
  fi
  "$place/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps "$wheels"/*.whl
}

failed=()
for build in "$@"; do
  echo "== $build"
  IFS=: read -ra parts <<< "$build"
  make_environment "${parts[@]}" && install_tickline "${parts[0]}" &&
    "$place/bin/python" -m pytest -q -p no:cacheprovider ${TESTS:-} ||
    failed+=("$build")
  rm -rf "$place"
done
if [ ${#failed[@]} != 0 ]; then
  echo "Failed on ${failed[*]}" >&2
  exit 1
fi
