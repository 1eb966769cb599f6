#!/usr/bin/env bash
# Runs tests/pytorch on other builds of torch, each in an environment that is deleted afterwards.
# A build is conda:RELEASE:PYTHON, which needs micromamba, or pypi:RELEASE, which runs on $PYTHON.
set -uo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/build/torches
rm -rf "$work"
packages=(numpy rich pytest hypothesis pandas)

make_environment() {
  local source=$1 release=$2 python=${3:-}
  if [ "$source" = conda ]; then
    micromamba create --yes --quiet --prefix "$place" -c conda-forge "python=$python" pip \
      "pytorch=$release.*=cpu*" "${packages[@]}"
  else
    # uv unpacks the several gigabytes of a build for CUDA far sooner than pip does.
    "${PYTHON:-python3}" -m venv "$place" && "$place/bin/pip" install --quiet uv &&
      "$place/bin/uv" pip install --quiet --no-cache --python "$place" "torch==$release.*" \
        "${packages[@]}"
  fi
}

# One wheel for each release of Python.
install_tickline() {
  local wheels
  wheels=$work/wheels-$("$place/bin/python" -c 'import sys; print(sys.version_info[1])')
  [ -d "$wheels" ] || "$place/bin/python" -m pip wheel --quiet --no-deps -w "$wheels" . || return
  "$place/bin/python" -m pip install --quiet --no-deps "$wheels"/*.whl
}

failed=()
place=$work/environment
for build in "$@"; do
  echo "== torch $build"
  IFS=: read -ra parts <<< "$build"
  make_environment "${parts[@]}" && install_tickline &&
    "$place/bin/python" -m pytest -q tests/pytorch || failed+=("$build")
  rm -rf "$place"
done
if [ ${#failed[@]} != 0 ]; then
  echo "Failed on torch ${failed[*]}" >&2
  exit 1
fi
