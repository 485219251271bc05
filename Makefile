# Each target makes what it needs in .venv. Only Python 3.11 or later has to be there first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses=auto --maxprocesses=4 --dist=worksteal
TORCH := torch==2.13.0

.PHONY: demo test lint reference package bench ns3 site

demo: $(VENV)/.train  ## Train both policies, serve them, judge them and write the reports to out/
	$(BIN)/ebbline demo

test: $(VENV)/.dev  ## Run the tests
	$(PYTEST)

lint: $(VENV)/.dev  ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.dev  ## Write docs/commands.md from the commands' help
	$(BIN)/python docs/commands.py > docs/commands.md

package: $(VENV)/.dev  ## Build the wheel and the sdist into dist/, and try them: the sdist with no C compiler
	rm -rf dist
	$(BIN)/python -m build --quiet
	$(BIN)/python .ci/check_wheel.py dist/*.whl
	rm -rf build/plain
	CC=false $(PIP) --no-cache-dir --no-deps --target build/plain dist/*.tar.gz
	PYTHONPATH=build/plain EBBLINE_TEST_PLAIN=1 $(PYTEST) tests/runtime/cell tests/sdk/cell/test_simulator.py

bench: $(VENV)/.bench  ## Measure each interface beside its peer
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/speed.py

site: $(VENV)/.sdk  ## As root: compare controls on a site of network namespaces, and draw out/site.png. ARGS=--help
	$(BIN)/python benchmarks/shaped_site $(ARGS)

ns3: $(VENV)/.train  ## Run the served controller against ns-3's LTE module
	$(MAKE) -C examples/ns3 PYTHON=$(abspath $(BIN)/python)

# On Linux, PyPI's torch brings gigabytes of CUDA. Take the CPU build from pip's own sources if they
# have it, and otherwise from PyTorch's index.
$(VENV)/.torch:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Ebbline needs Python 3.11 or later. Name one: make PYTHON=python3.13 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv $(VENV)
ifeq ($(shell uname),Linux)
	$(PIP) "$(TORCH)+cpu" 2>/dev/null || $(PIP) "$(TORCH)" --index-url https://download.pytorch.org/whl/cpu
else
	$(PIP) "$(TORCH)"
endif
	touch $@

# The install compiles each module that has a .pxd beside it. A stale one would hide its changed source.
TYPES := $(wildcard runtime/*/*/*.pxd sdk/*/*/*.pxd)

$(VENV)/.train $(VENV)/.dev: $(VENV)/.%: pyproject.toml compile.py $(TYPES) $(TYPES:.pxd=.py) $(VENV)/.torch
	$(PIP) "$(TORCH)" --editable ".[$*]"
	touch $@

$(VENV)/.sdk: pyproject.toml compile.py $(TYPES) $(TYPES:.pxd=.py)
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[sdk]"
	touch $@

$(VENV)/.bench: $(VENV)/.train
	$(PIP) "pip>=25.1"
	$(PIP) "$(TORCH)" --group bench
	touch $@
