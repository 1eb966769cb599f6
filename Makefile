# Needs Python 3.11 or later, make and a C++20 compiler. Everything else goes into $(VENV).
PYTHON ?= python3
VENV ?= .venv
# CI sets this to ON.
WERROR ?= OFF

BIN := $(abspath $(VENV))/bin
BUILD := build/$(notdir $(VENV))
# Other tools that read our files. They need an older pandas, so they live apart.
READERS := $(abspath $(VENV))-readers
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml CMakeLists.txt $(shell find cmake csrc python -type f ! -name '*.pyc')
CPP_FILES := $(shell find csrc tests benchmarks -name '*.cpp' -o -name '*.c' -o -name '*.h')

.PHONY: demo test test-all peers test-cpython test-torches test-cpp test-sanitizers stress lint
.PHONY: bench clean

demo: $(VENV)/installed
	@mkdir -p build
	$(BIN)/tickline run -o build/demo.json examples/archive_files.py

test: test-cpp
	$(BIN)/pytest $(PYTEST_ARGS)

test-all: test-sanitizers peers
	TICKLINE_TEST_HTA_PYTHON=$(READERS)/bin/python \
	TICKLINE_TEST_CHAKRA=$(READERS)/bin/chakra_converter \
	$(MAKE) test PYTEST_ARGS="--no-skips --benchmark-disable tests benchmarks/test_benchmarks.py"

# Everything that the tests compare with or run under.
peers: $(VENV)/has-test $(VENV)/has-peers $(READERS)/installed cuda-wheels

# CPython's own tests, plain and profiled. MODULES=--quick runs those that take seconds.
test-cpython: $(VENV)/installed
	$(BIN)/python tests/record/harm/cpython_suite.py $(MODULES)

TORCHES ?= 3.11:conda:2.4 3.11:pypi:2.4 3.11:conda:2.6 3.11:conda:2.7 3.11:conda:2.10 \
  3.11:pypi:2.11 3.11:conda:2.12 3.11:pypi:2.13 3.13:conda:2.14 3.11:pypi:2.16
test-torches:
	TESTS=tests/record/sources/torch tests/matrix.sh $(TORCHES)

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

# $(SECONDS) of stress on the plain build, and then on a build with each sanitizer.
SECONDS ?= 1200
stress: $(VENV)/has-peers
	$(BIN)/python tests/stress/stress.py --torch --seconds $(SECONDS)
	PYTHON=$(BIN)/python tests/stress/sanitized.sh address --torch --seconds $(SECONDS)
	PYTHON=$(BIN)/python tests/stress/sanitized.sh thread --torch --seconds $(SECONDS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

SAMPLED := py-spy docutils markdown-it-py pygments sqlglot sympy
DIAGNOSED := beautifulsoup4 joblib jsonschema lxml pydantic pyyaml requests scikit-learn scipy sqlalchemy

# NEWER is a Python of 3.12 or later, for the overhead budget and the comparison with trace0.
# SKIP names benchmarks to leave out.
bench: $(VENV)/has-test $(VENV)/has-peers $(READERS)/installed
	$(PIP) $(SAMPLED) $(DIAGNOSED)
ifdef NEWER
	$(MAKE) PYTHON=$(NEWER) VENV=$(VENV)-newer $(VENV)-newer/installed
	$(VENV)-newer/bin/pip install --quiet trace0==0.1.16 viztracer==1.1.1 pyinstrument $(SAMPLED)
endif
	$(BIN)/python benchmarks/everything.py --hta-python $(READERS)/bin/python --skip $(SKIP) \
	  $(if $(NEWER),--newer-python $(VENV)-newer/bin/python)

clean:
	rm -rf build $(VENV) $(VENV)-newer $(READERS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(VENV)/pyvenv.cfg
	$(PIP) . -C build-dir=$(BUILD)/extension -C cmake.define.TICKLINE_WERROR=$(WERROR)
	@touch $@

# The packages of one of pyproject.toml's extras, without building tickline again.
$(VENV)/has-%: pyproject.toml $(VENV)/installed
	$(PIP) 'tickline[$*]'
	@touch $@

# Without their own dependencies, which include all of JupyterLab.
$(READERS)/installed:
	$(PYTHON) -m venv $(READERS)
	$(READERS)/bin/pip install --quiet 'pandas==2.1.*' graphviz networkx plotly protobuf psutil \
	  pydot pyyaml
	$(READERS)/bin/pip install --quiet --no-deps HolisticTraceAnalysis==0.5.0 mlc-chakra==1.0.0
	@touch $@

include tests/record/sources/cuda/cuda.mk
