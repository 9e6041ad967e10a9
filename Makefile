# Every target sets up what it needs. See CONTRIBUTING.md.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
BUILD := build/release
CONFIGURE := cmake -S . -G Ninja -DSTEPSCOPE_TESTS=ON
PACKAGES := sh scripts/system-packages.sh
NPM := npm --prefix ui --silent
UI_PACKAGES := ui/node_modules/.package-lock.json
VIEWER := ui/dist/index.html
CLANG_FORMAT := clang-format-16
CLANG_TIDY := clang-tidy-22
CXX_FILES = $(shell find src tests -name '*.cc' -o -name '*.h')

# The tests start Python hundreds of times, and each start would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.NOTPARALLEL:
.PHONY: demo install lint lint-tools format wheel bench docs clean packages ui-packages program \
	compiled

demo: program
	@$(BIN)/stepscope demo
	@echo
	@echo "Read your own profile with: $(BIN)/stepscope PATH"
	@echo "Open this example in the viewer with: $(BIN)/stepscope demo --serve"

install: program $(VENV)/installed

include tests/tests.mk

lint-tools: $(VENV)/installed ui-packages
	@$(PACKAGES) $(CLANG_FORMAT) $(CLANG_TIDY)

# clang-tidy cannot read GCC's precompiled headers, so it gets a configuration without them.
lint: lint-tools $(VIEWER)
	@$(CLANG_FORMAT) --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(NPM) run lint
	$(CONFIGURE) -B build/lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON >/dev/null
	$(BIN)/python scripts/tidy.py $(CLANG_TIDY) build/lint

format: lint-tools
	@$(CLANG_FORMAT) -i $(CXX_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	$(NPM) run format

wheel: packages $(VENV)/installed $(VIEWER)
	@$(PACKAGES) dpkg-dev graphviz libexpat1 nasm
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python scripts/wheels.py $(MACHINES)

bench: install
	@$(PACKAGES) time chromium
	$(BIN)/python bench/run.py $(ONLY)

docs: install
	$(BIN)/stepscope help reference > docs/reference.md
	$(BIN)/python scripts/python_api.py $(BIN)/stepscope > python/stepscope/reading/commands.py

clean:
	rm -rf build dist ui/dist

packages:
	@$(PACKAGES) $$(cat scripts/build-packages.txt) ca-certificates ccache python3-venv \
		libgtest-dev libgmock-dev librapidcheck-dev

ui-packages: $(UI_PACKAGES)

# A Node from elsewhere brings its own npm, which Debian's would conflict with.
$(UI_PACKAGES): ui/package.json ui/package-lock.json | packages
	@command -v npm >/dev/null || $(PACKAGES) nodejs npm
	npm --prefix ui ci --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@

$(VIEWER): $(UI_PACKAGES) ui/build.js $(shell find ui/src)
	$(NPM) run build

$(BUILD)/build.ninja: | packages $(VIEWER)
	$(CONFIGURE) -B $(BUILD)

program: packages $(VIEWER) $(BUILD)/build.ninja $(BIN)/python
	cmake --build $(BUILD) --target stepscope
	@install $(BUILD)/stepscope $(BIN)/stepscope

compiled: packages $(VIEWER) $(BUILD)/build.ninja
	cmake --build $(BUILD)

$(BIN)/python: | packages
	$(PYTHON) -m venv $(VENV)

# The Python package alone, editable; `program` puts the binary beside it. The default
# editable mode would remember where each module was, and break when one moves.
$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable '.[test,dev]' \
		--config-settings wheel.cmake=false --config-settings editable.mode=inplace
	@touch $@
