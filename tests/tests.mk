# The test targets, for the Makefile at the top. `ONLY=...` is passed to pytest or the fuzzer.

PYTEST := $(BIN)/pytest -q
# A worker takes neighbouring tests, so the fixtures of a file are seldom made twice.
IN_PARALLEL := --numprocesses logical --dist worksteal
UNIT_TESTS := $(BUILD)/tests/unit/unit_tests --gtest_brief=1
WITH_NSYS = PATH="$$(echo $(CURDIR)/build/nsys/nsight-compute-*/host/target-linux-x64):$$PATH"
CONDA := micromamba create --yes --quiet --channel conda-forge
TORCH := build/torch/has-trainers
FUZZ_SECONDS ?= 600
THREADED := $(addprefix tests/,importers runs server sql store/test_cache.py \
	analysis/test_properties.py analysis/test_steps.py)

.PHONY: check test test-tools test-nsys test-torch test-gpu test-kubernetes test-xprof test-install test-wheels test-asan test-tsan \
	fuzz build/address build/thread

check: test-tools compiled program
	$(UNIT_TESTS)
	$(PYTEST) $(IN_PARALLEL) -m 'not slow' $(ONLY)

test: test-tools compiled program
	$(UNIT_TESTS)
	$(PYTEST) $(IN_PARALLEL) $(ONLY)

test-tools: $(VENV)/installed
	@$(PACKAGES) graphviz chromium git zsh fish
	@if command -v micromamba >/dev/null; then $(MAKE) --silent build/minio $(TORCH); \
	else echo "micromamba is absent, so the tests of S3 and of PyTorch's trainers are skipped."; fi

# A 400 MB download under NVIDIA's licence, so not a part of `test`.
test-nsys: install build/nsys
	$(WITH_NSYS) $(PYTEST) tests/importers/test_real_nsys.py tests/sdk/test_sdk_nsys.py

test-torch: install $(TORCH)
	TORCH_PYTHON=$(CURDIR)/build/torch/bin/python $(PYTEST) tests/importers/test_real_torch.py

# GPU_PYTHON must have PyTorch and JAX, each built for CUDA.
GPU_PYTHON ?= python3
test-gpu: install
	GPU_PYTHON=$(GPU_PYTHON) $(PYTEST) tests/sdk/test_sdk_on_gpu.py

# The Helm chart, in a real API server.
test-kubernetes: install build/kubernetes
	WITH_KUBERNETES=1 $(PYTEST) tests/kubernetes

# Every number beside that of the xprof package, which gets an environment of its own.
test-xprof: install
	WITH_XPROF=1 $(PYTEST) tests/analysis/test_against_xprof.py

# Both wheels and the committed source, each in a new environment.
test-install: test-tools program wheel
	WITH_INSTALLS=1 $(PYTEST) tests/cli/test_install.py

# The wheels for both kinds of machine. The one for the other kind runs under qemu.
test-wheels: MACHINES := x86_64 aarch64
test-wheels: test-tools program wheel
	@$(PACKAGES) qemu-user
	WITH_WHEELS=1 $(PYTEST) $(IN_PARALLEL) tests/cli/test_wheels.py $(ONLY)

test-asan: test-tools program build/address
	$(BIN)/python tests/sanitized.py build/address $(IN_PARALLEL) $(ONLY)

test-tsan: test-tools program build/thread
	$(BIN)/python tests/sanitized.py build/thread $(IN_PARALLEL) $(or $(ONLY),$(THREADED))

fuzz: $(VENV)/installed build/address
	PYTHONPATH=tests:bench $(BIN)/python -m fuzz.run $(FUZZ_SECONDS) $(ONLY)

build/address: packages $(VIEWER)
	@$(PACKAGES) clang-16 libclang-rt-16-dev llvm-16
	$(CONFIGURE) -B $@ -DSTEPSCOPE_SANITIZE=address -DCMAKE_CXX_COMPILER=clang++-16
	cmake --build $@

build/thread: packages $(VIEWER)
	$(CONFIGURE) -B $@ -DSTEPSCOPE_SANITIZE=thread
	cmake --build $@

build/minio:
	$(CONDA) --prefix $(CURDIR)/$@ minio-server

build/torch: $(TORCH)

$(TORCH):
	$(CONDA) --prefix $(CURDIR)/$(@D) pytorch-cpu python=3.12 transformers accelerate lightning
	@touch $@

build/kubernetes:
	$(CONDA) --prefix $(CURDIR)/$@ kubernetes-server kubernetes-client kubernetes-helm etcd

build/nsys:
	$(CONDA) --prefix $(CURDIR)/$@ --no-deps nsight-compute=2026.1.0.9
