# Needs Python 3.11 or later, make and a C++20 compiler. Everything else goes into $(VENV).
PYTHON ?= python3
VENV ?= .venv
# CI sets this to ON.
WERROR ?= OFF

BIN := $(abspath $(VENV))/bin
BUILD := build/$(notdir $(VENV))
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml CMakeLists.txt $(shell find cmake csrc python -type f ! -name '*.pyc')
CPP_FILES := $(shell find csrc tests benchmarks -name '*.cpp' -o -name '*.c' -o -name '*.h')

.PHONY: demo test test-all test-cpp test-sanitizers lint bench clean

demo: $(VENV)/installed
	@mkdir -p build
	$(BIN)/tickline run -o build/demo.json examples/archive_files.py

test: test-cpp
	$(BIN)/pytest

test-all: test-cpp test-sanitizers $(VENV)/has-peers
	$(BIN)/pytest --no-skips --benchmark-disable tests benchmarks/test_benchmarks.py

# $(call cpp_tests,FOLDER,SANITIZERS)
cpp_tests = $(BIN)/cmake -S tests/cpp -B $(BUILD)/$(1) -DSANITIZE=$(2) \
	  -DTICKLINE_WERROR=$(WERROR) --log-level=WARNING > /dev/null \
	&& $(BIN)/cmake --build $(BUILD)/$(1) --parallel $$(nproc) -- --quiet

test-cpp: $(VENV)/has-test
	$(call cpp_tests,cpp,)
	$(BUILD)/cpp/core_tests

comma := ,
# The sanitizers of older compilers cannot cope with the address randomisation of newer kernels.
FIXED_ADDRESSES := $(shell setarch -R true 2> /dev/null && echo setarch -R)

test-sanitizers: $(VENV)/has-test
	$(call cpp_tests,asan,address$(comma)undefined)
	$(FIXED_ADDRESSES) $(BUILD)/asan/core_tests
	$(call cpp_tests,tsan,thread)
	$(FIXED_ADDRESSES) $(BUILD)/tsan/core_tests

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

bench: $(VENV)/has-peers
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/scale.py

clean:
	rm -rf build $(VENV)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(VENV)/pyvenv.cfg
	$(PIP) . -C build-dir=$(BUILD)/extension -C cmake.define.TICKLINE_WERROR=$(WERROR)
	@touch $@

# The packages of one of pyproject.toml's extras, without building tickline again.
$(VENV)/has-%: pyproject.toml $(VENV)/installed
	$(PIP) 'tickline[$*]'
	@touch $@
