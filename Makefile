# Every target sets up what it needs. See the README.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
BUILD := build/release
PACKAGES := sh scripts/system-packages.sh

BUILD_PACKAGES := g++ cmake ninja-build ccache python3-venv libcli11-dev libfmt-dev libisal-dev \
	liblzma-dev libminizip-dev libprotozero-dev libsqlite3-dev libtbb-dev libzstd-dev robin-map-dev \
	libbrotli-dev libhighwayhash-dev libcpp-httplib-dev pkg-config libgtest-dev libgmock-dev librapidcheck-dev
CLANG_FORMAT := clang-format-16
CLANG_TIDY := clang-tidy-16
CXX_FILES = $(shell find src tests -name '*.cc' -o -name '*.h')

.NOTPARALLEL:
.PHONY: demo install test test-nsys test-torch test-xprof lint format wheel bench docs clean packages program compiled

.DEFAULT_GOAL := demo
include ui/viewer.mk python/sdk.mk

demo: program
	@$(BIN)/stepscope demo
	@echo
	@echo "Read your own profile with: $(BIN)/stepscope PATH"
	@echo "Open this example in the viewer with: $(BIN)/stepscope demo --serve"

install: program $(VENV)/installed

test: install compiled
	@$(PACKAGES) graphviz chromium
	$(BUILD)/tests/unit/unit_tests --gtest_brief=1
	$(BIN)/pytest -q

# A 400 MB download under NVIDIA's licence, so not a part of `test`. It needs micromamba.
test-nsys: install build/nsys
	PATH="$$(echo $(CURDIR)/build/nsys/nsight-compute-*/host/target-linux-x64):$$PATH" \
		$(BIN)/pytest -q tests/test_real_nsys.py

test-torch: install build/torch
	TORCH_PYTHON=$(CURDIR)/build/torch/bin/python $(BIN)/pytest -q tests/test_real_torch.py

# Every number beside that of the xprof package, which gets an environment of its own.
test-xprof: install
	WITH_XPROF=1 $(BIN)/pytest -q tests/test_against_xprof.py

build/torch:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge pytorch-cpu python=3.12 numpy

build/nsys:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge --no-deps nsight-compute=2026.1.0.9

lint: $(VENV)/installed compiled
	@$(PACKAGES) $(CLANG_FORMAT) $(CLANG_TIDY)
	@$(CLANG_FORMAT) --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(NPM) run lint
	$(BIN)/python scripts/tidy.py $(CLANG_TIDY) $(BUILD)

format: $(VENV)/installed $(UI_PACKAGES)
	@$(PACKAGES) $(CLANG_FORMAT)
	@$(CLANG_FORMAT) -i $(CXX_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	$(NPM) run format

wheel: packages $(VENV)/installed $(VIEWER)
	@$(PACKAGES) patchelf
	rm -rf build/unrepaired dist/stepscope-*.whl
	$(BIN)/python -m build --wheel --outdir build/unrepaired -Cbuild-dir=build/wheel
	$(BIN)/auditwheel repair --wheel-dir dist build/unrepaired/*.whl

bench: install
	@$(PACKAGES) time chromium
	$(BIN)/python bench/run.py $(ONLY)

docs: program
	$(BIN)/stepscope help reference > docs/reference.md
	$(BIN)/python scripts/python_api.py $(BIN)/stepscope > python/stepscope/reading/analyses.py

clean:
	rm -rf build dist ui/dist

packages:
	@$(PACKAGES) $(BUILD_PACKAGES)

$(BUILD)/build.ninja: | packages $(VIEWER)
	cmake -S . -B $(BUILD) -G Ninja -DSTEPSCOPE_TESTS=ON

program: packages $(VIEWER) $(BUILD)/build.ninja $(BIN)/python
	cmake --build $(BUILD) --target stepscope
	@install $(BUILD)/stepscope $(BIN)/stepscope

compiled: packages $(VIEWER) $(BUILD)/build.ninja
	cmake --build $(BUILD)

$(BIN)/python: | packages
	$(PYTHON) -m venv $(VENV)

# The Python package alone, editable; `program` puts the binary beside it.
$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[test,dev]' --config-settings wheel.cmake=false
	@touch $@
