# Each target installs what it needs into .venv, at the versions in constraints.txt. See docs/development.md.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
DEMO ?= demo

BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(if $(shell command -v $(tool) 2>/dev/null),$(tool))))
S3_SERVER := $(if $(CONDA),$(VENV)/seaweedfs/bin/weed)
PYTEST := PATH="$(BIN):$$PATH:$(abspath $(VENV))/seaweedfs/bin" OMP_NUM_THREADS=1 "$(BIN)/python" -m pytest -rfEs

.PHONY: demo test test-long test-wheel lint install constraints

demo: $(VENV)/core-installed
	"$(BIN)/tegva" build "$(DEMO)" --recipe stress --episodes 40
	"$(BIN)/tegva" explain "$(DEMO)"

test: install
	$(PYTEST) --numprocesses $(JOBS) --dist worksteal

test-long: install
	$(PYTEST) -m long
	"$(BIN)/python" scripts/upkeep/try_install.py git
	"$(BIN)/python" scripts/upkeep/try_install.py minimums

test-wheel: $(VENV)/core-installed
	"$(BIN)/python" scripts/upkeep/try_install.py wheel

lint: $(VENV)/all-installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install: $(VENV)/all-installed $(S3_SERVER)
	$(if $(CONDA),,@echo "Without micromamba or conda, the S3 tests are skipped unless SeaweedFS is on PATH.")

# Pins what is installed in .venv. To move a pin, upgrade that package there first.
constraints:
	"$(BIN)/python" -m pip freeze --exclude-editable | sed -E 's/\+.*//; /^(nvidia|cuda|triton)/d' > constraints.txt

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "tegva needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv "$(VENV)" || { rm -f "$@"; exit 1; }

$(VENV)/core-installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@echo "Installing tegva into $(VENV); this takes a minute or two."
	$(INSTALL) --constraint constraints.txt --editable .
	@touch "$@"

$(VENV)/all-installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@echo "Installing tegva with Ray, PyTorch and the test tools into $(VENV); this takes a few minutes."
	$(INSTALL) --constraint constraints.txt --editable ".[ray,torch,dev]"
	@touch "$(VENV)/core-installed" "$@"

$(VENV)/seaweedfs/bin/weed: | $(VENV)/pyvenv.cfg
	$(CONDA) create --yes --quiet --prefix "$(abspath $(VENV))/seaweedfs" --override-channels --channel conda-forge seaweedfs
