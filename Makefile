# Each target sets up what it needs, in .venv. They take Python 3.14 or later and a C++20 compiler.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install -qq --no-compile
NATIVE := $(wildcard csrc/*/*.cpp csrc/*/*.hpp)

.PHONY: demo test sanitize compilers arm package bench lint format clean

demo: $(VENV)/built
	$(BIN)/pylsaspk demo

test: $(VENV)/built $(VENV)/with-test
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

# This needs Valgrind.
sanitize: $(VENV)/built $(VENV)/with-test $(VENV)/with-build
	rm -rf build/sanitized && mkdir -p build
	PATH=$(CURDIR)/$(BIN):$$PATH .ci/kernels $(CURDIR)/build

# This needs clang++.
compilers: $(VENV)/with-build
	PATH=$(CURDIR)/$(BIN):$$PATH .ci/compilers $(CURDIR)/build

# This needs micromamba, and Debian's g++-aarch64-linux-gnu and qemu-user-static.
arm: $(VENV)/built $(VENV)/with-test $(VENV)/with-build
	PATH=$(CURDIR)/$(BIN):$$PATH .ci/arm $(CURDIR)/build $(ARGS)

# This needs python3.15.
package: $(VENV)/with-build
	rm -rf build/package && mkdir -p build/package
	PATH=$(CURDIR)/$(BIN):$$PATH .ci/packaging $(CURDIR)/build/package

# The two OPENBLAS variables would slow the baselines. A comparison needs pytest-benchmark's table.
bench: $(VENV)/built $(VENV)/with-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest -o testpaths=benches \
		-m 'not large' $(if $(findstring --benchmark-compare,$(ARGS)),,--benchmark-quiet) $(ARGS)

lint: $(VENV)/built $(VENV)/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/with-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(NATIVE)

clean:
	rm -rf $(VENV) build dist pylsaspk.egg-info pylsaspk/kernels/*.so

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade pip
	@touch $@

$(VENV)/built: pyproject.toml setup.py CMakeLists.txt $(NATIVE) | $(VENV)/created
	@echo "Compiling the core, which takes a minute or two"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/with-%: pyproject.toml | $(VENV)/created
	$(INSTALL) --group $*
	@touch $@
