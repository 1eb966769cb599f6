# The checks of .ci/run, as jobs that run side by side. Each Python gets one build and one pass of
# the tests. The longest jobs are listed first, so that the cores finish together.

# The tests whose outcome depends on the release of Python or of torch.
RECORDING := tests/record tests/profiler tests/bindings tests/cli/test_run.py tests/stress \
  tests/cli/test_attach.py --ignore tests/record/sources/cuda

JOBS := default-python newest-torch free-threaded oldest-torch address-sanitizer \
  thread-sanitizer cpython fuzz lint
.PHONY: all $(JOBS)
all: $(JOBS)

# Each job is one process at a time, and its own `make` must not share our job slots.
unexport MAKEFLAGS MFLAGS
timed = @start=$$(date +%s); ($(1)); status=$$?; \
  echo "== $@ took $$(($$(date +%s) - start)) s"; exit $$status

# This also makes .venv for the short jobs. As a job of its own, that step would send the longest
# tests to the back of make's queue.
default-python:
	$(call timed,make demo peers .venv/has-lint && make test-all)

# csrc/bindings/recorder/compat.h has branches for each of these Pythons.
oldest-torch:
	$(call timed,TESTS="$(RECORDING)" tests/matrix.sh 3.12:conda:2.4)

newest-torch:
	$(call timed,TESTS="$(RECORDING)" tests/matrix.sh 3.14:pypi:2.16)

free-threaded:
	$(call timed,TESTS="--ignore tests/record/sources/cuda" tests/matrix.sh 3.14t)

address-sanitizer thread-sanitizer: default-python
	$(call timed,PYTHON=.venv/bin/python tests/stress/sanitized.sh $(@:-sanitizer=) --torch --rounds 30)

cpython: default-python
	$(call timed,make test-cpython MODULES=--quick)

fuzz:
	$(call timed,tests/fuzz/run.sh scanner && tests/fuzz/run.sh capture)

lint: default-python
	$(call timed,make lint && .venv/bin/python benchmarks/instructions.py)
