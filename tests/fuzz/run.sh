#!/bin/sh
# Fuzzes the trace scanner under ASan and UBSan.
#   run.sh [seeded [RUNS]]      the same mutations every time, with $CXX
#   run.sh libfuzzer [SECONDS]  guided by coverage, with clang; findings go to build/fuzz
set -eu
cd "$(dirname "$0")/../.."
out=build/fuzz
mkdir -p "$out/corpus"
flags="-std=c++20 -O1 -g1 -Icsrc -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
sources="tests/fuzz/scanner_fuzzer.cpp csrc/kernels/chrome_*.cpp csrc/kernels/json_*.cpp"

case "${1:-seeded}" in
seeded)
  ${CXX:-c++} $flags -fsanitize=address,undefined $sources tests/fuzz/seeded_driver.cpp -o "$out/seeded"
  "$out/seeded" "${2:-20000}" tests/fuzz/seeds/*
  ;;
libfuzzer)
  # Without SSE2, so that the portable path is fuzzed here and the other in the seeded run.
  clang++ $flags -U__SSE2__ -fsanitize=fuzzer,address,undefined $sources -o "$out/libfuzzer"
  "$out/libfuzzer" -max_total_time="${2:-60}" -max_len=4096 -timeout=5 -artifact_prefix="$out/" \
    "$out/corpus" tests/fuzz/seeds
  ;;
*)
  echo "usage: $0 [seeded [RUNS] | libfuzzer [SECONDS]]" >&2
  exit 2
  ;;
esac
