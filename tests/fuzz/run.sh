#!/bin/sh
# Fuzzes the trace scanner or the reader of capture files, under ASan and UBSan.
#   run.sh (scanner | capture) [seeded [RUNS]]      the same mutations every time, with $CXX
#   run.sh (scanner | capture) libfuzzer [SECONDS]  guided by coverage, with clang
# Findings go to build/fuzz.
set -eu
cd "$(dirname "$0")/../.."
usage() {
  echo "usage: $0 (scanner | capture) [seeded [RUNS] | libfuzzer [SECONDS]]" >&2
  exit 2
}

out=build/fuzz/${1:-}
case "${1:-}" in
scanner)
  sources="csrc/kernels/chrome_*.cpp csrc/kernels/json_*.cpp"
  seeds=tests/fuzz/seeds longest=4096
  ;;
capture)
  sources="csrc/capture/*.cpp csrc/core/clock.cpp csrc/core/own_file.cpp csrc/core/pages.cpp csrc/core/platform.cpp"
  seeds=$out/seeds longest=262144
  mkdir -p "$seeds"
  for packed in tests/fixtures/capture-v*/*.gz; do
    gzip -dc "$packed" > "$seeds/$(basename "$packed" .gz)"
  done
  export SAMPLED=$out/sampled.tickline
  gzip -dc tests/fixtures/capture-v3-samples/*.tickline.gz > "$SAMPLED"
  gzip -dc tests/fixtures/capture-v3-samples/*.samples.gz > "$out/sampled.samples"
  ;;
*) usage ;;
esac
mkdir -p "$out/corpus"
sources="tests/fuzz/$1_fuzzer.cpp $sources"
flags="-std=c++20 -O1 -g1 -Icsrc -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"

case "${2:-seeded}" in
seeded)
  ${CXX:-c++} $flags -fsanitize=address,undefined $sources tests/fuzz/seeded_driver.cpp -o "$out/seeded"
  "$out/seeded" "${3:-20000}" "$seeds"/*
  ;;
libfuzzer)
  # SSE2 is turned off so that this fuzzes the portable code. The seeded run covers the SSE2 code.
  clang++ $flags -U__SSE2__ -fsanitize=fuzzer,address,undefined $sources -o "$out/libfuzzer"
  "$out/libfuzzer" -max_total_time="${3:-60}" -max_len=$longest -timeout=5 \
    -artifact_prefix="$out/" "$out/corpus" "$seeds"
  ;;
*) usage ;;
esac
