#!/bin/sh
# Builds tickline with a sanitizer and runs stress.py on it, with any further arguments. With the
# address sanitizer, it first fuzzes the sampler.
#   PYTHON=.venv/bin/python sanitized.sh (address | thread) [--seconds N] [--torch]
set -eu
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
case "${1:-}" in
address) flags=-fsanitize=address,undefined runtime=libasan.so ;;
thread) flags=-fsanitize=thread runtime=libtsan.so ;;
*)
  echo "usage: $0 (address | thread) [arguments of stress.py]" >&2
  exit 2
  ;;
esac
out=$PWD/build/$1-$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
shift

"$python" -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
  --target "$out/site" . -C build-dir="$out/build" -C install.strip=false -C cmake.build-type=None \
  -C cmake.define.CMAKE_CXX_FLAGS="-O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all $flags"

# For the bridge and the native threads. The compiler itself must run without the sanitizer.
export CXX="env -u LD_PRELOAD c++ -g1 $flags" TICKLINE_CACHE="$out/cache" PYTHONPATH="$out/site"
export ASAN_OPTIONS="${ASAN_OPTIONS:-detect_leaks=0}"
[ $runtime = libtsan.so ] || export PYTHONMALLOC=malloc
export TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/stress/tsan_suppressions.txt"
# Python is not linked to either library, and the first must see the second to pass exceptions on.
preload="$(c++ -print-file-name=$runtime) $(c++ -print-file-name=libstdc++.so)"
# The sanitizers of older compilers cannot cope with the address randomisation of newer kernels.
fixed=$(setarch -R true 2> /dev/null && echo setarch -R || true)
[ $runtime = libtsan.so ] || $fixed env LD_PRELOAD="$preload" "$python" tests/fuzz/frames.py --seeds 4
exec $fixed env LD_PRELOAD="$preload" "$python" tests/stress/stress.py --sanitized "$@"
