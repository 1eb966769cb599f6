#!/bin/sh
# Installs tickline by one route into a clean environment outside the checkout, and tries it there:
# first alone, and then, given a requirement such as torch==2.13.0, with that added.
#   run.sh (wheel | sdist | git | /PATH/OF.whl) [TORCH]
# The wheel is built from the sdist. The git route installs the last commit.
set -eu
checkout=$(cd "$(dirname "$0")/../.." && pwd)
python=${PYTHON:-python3}
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
cd "$away"
unset PYTHONPATH

install() { "$1/bin/python" -m pip install --quiet --disable-pip-version-check "$2"; }
build() {
  "$python" -m venv builder
  install builder build
  builder/bin/python -m build --outdir dist "$@" "$checkout" > build.log 2>&1 || { cat build.log && exit 1; }
}

case "${1:-}" in
wheel) build && source=$(echo dist/*.whl) ;;
sdist) build --sdist && source=$(echo dist/*.tar.gz) ;;
git) source=git+file://$checkout ;;
/*.whl) source=$1 ;;
*)
  echo "usage: $0 (wheel | sdist | git | /PATH/OF.whl) [TORCH]" >&2
  exit 2
  ;;
esac

"$python" -m venv user
install user "$source"
user/bin/python "$checkout/tests/install/check_installed.py"
if [ -n "${2:-}" ]; then
  install user "$2"
  user/bin/python "$checkout/tests/install/check_installed.py"
fi
