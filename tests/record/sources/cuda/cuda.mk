# NVIDIA's headers and libcupti, which these tests check against. Each release has a folder of its
# own, outside the environment, where a profile does not find them by itself.
CUDA_WHEELS := build/cuda
cuda_wheels_12.0 := nvidia-cuda-cupti-cu12==12.0.146 nvidia-cuda-runtime-cu12==12.0.146 \
  nvidia-cuda-nvcc-cu12==12.0.140
cuda_wheels_12.9 := nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-runtime-cu12==12.9.79 \
  nvidia-cuda-nvcc-cu12==12.9.86
cuda_wheels_13.5 := nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79

.PHONY: cuda-wheels test-gpu bench-gpu

cuda-wheels: $(foreach release,12.0 12.9 13.5,$(CUDA_WHEELS)/$(release)/fetched)

$(CUDA_WHEELS)/%/fetched: tests/record/sources/cuda/cuda.mk | $(VENV)/pyvenv.cfg
	rm -rf $(@D)
	$(PIP) --no-deps --target $(@D) $(cuda_wheels_$*)
	@touch $@

# These two need no network: they use $(PYTHON) and the packages that it has.
test-gpu:
	PYTHON=$(PYTHON) tests/record/sources/cuda/on_gpu.sh tests

bench-gpu:
	PYTHON=$(PYTHON) tests/record/sources/cuda/on_gpu.sh benchmark
