PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OVERLAY := $(VENV)-overlay
PYTEST := -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
PIP := -m pip install --no-compile $(if $(CI),--quiet) \
	$(if $(filter cpu,$(TORCH)),--extra-index-url https://download.pytorch.org/whl/cpu)

.PHONY: help setup demo test test-quick lint test-cpus test-bounds test-overlay test-install
.PHONY: constraints notebooks docs images

help: ## list these targets
	@grep '^[a-z-]*:.*##' Makefile | sed 's/:.*## /: /'

setup: $(VENV)/has-dev ## build .venv with everything that the tests need

demo: MINUTES := 2
demo: RUN := runs/demo-$(shell n=1; while [ -e runs/demo-$$n ]; do n=$$((n + 1)); done; echo $$n)
demo: $(VENV)/has-train ## train for two minutes, then evaluate the agent against the exact bound
	$(BIN)/pyramid train --out $(RUN) --minutes $(MINUTES) --teacher
	$(BIN)/pyramid evaluate $(RUN) random greedy tips rule --games 10000

test: setup ## run the tests, and list those that are skipped
	$(BIN)/python $(PYTEST) -m "not overlay"

test-quick: setup ## run the tests that are not marked slow
	$(BIN)/python $(PYTEST) -m "not overlay and not slow"

lint: setup ## check format, style, layers and types
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/lint-imports
	$(BIN)/mypy

test-cpus: setup ## compile for haswell and plain x86-64, and compare results with this machine's
	$(BIN)/python -m pytest -o faulthandler_timeout=0 tests/portability

# On x86 it compiles for the baseline processor, and so shares its cache with test-cpus.
test-bounds: BASELINE := $(if $(filter x86_64,$(shell uname -m)),NUMBA_CPU_NAME=x86-64 NUMBA_CPU_FEATURES=)
test-bounds: setup ## run the quick tests of compiled code with Numba's bounds checks on
	NUMBA_BOUNDSCHECK=1 $(BASELINE) $(BIN)/python $(PYTEST) -m "not slow" tests/env tests/agents \
		--ignore tests/env/support --ignore tests/env/solver/test_answers.py --ignore tests/agents/widgets

test-overlay: $(OVERLAY)/ready ## test RLlib, Tianshou and moviepy; needs Python 3.14
	$(OVERLAY)/bin/python -m pytest -m overlay tests/examples tests/env/render

test-install: setup ## install a wheel and a git URL in new environments, and use them
	$(BIN)/python -m pytest --numprocesses 2 tests/install

notebooks: setup ## run the notebooks and store their outputs
	$(BIN)/python notebooks/store.py

docs: setup ## regenerate the API reference and the scoreboard's page
	$(BIN)/python docs/write_api.py
	$(BIN)/python scoreboard/write_page.py

images: docs ## also remake the README's GIF
	$(BIN)/python docs/images/remake.py

constraints: setup $(OVERLAY)/ready ## pin the versions that are installed now
	{ $(BIN)/python -m pip freeze --exclude-editable; \
		$(OVERLAY)/bin/python -m pip freeze --exclude-editable; } \
		| sed 's/+cpu$$//' | LC_ALL=C sort -s -f -u -t = -k 1,1 > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; sys.exit(None if v >= (3, 14) else \
		"This needs Python 3.14 or later, not %d.%d: name one, as in make PYTHON=python3.15" % v)'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/has-core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP) --constraint constraints.txt --editable .
	touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	@[ "$$(uname)$(TORCH)" != Linux ] || echo "On Linux, torch comes with about 3 GB for CUDA," \
		"which isn't needed here. For its small CPU build, run: make $(MAKECMDGOALS) TORCH=cpu"
	$(BIN)/python $(PIP) --constraint constraints.txt --editable ".[$*]"
	touch $@

# RLlib, Tianshou and moviepy require older releases of Gymnasium, filelock and Pillow. They get an
# environment that shadows those in .venv, so that all other tests run on the latest releases.
$(OVERLAY)/ready: $(VENV)/has-dev
	$(BIN)/python -m venv $(@D)
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$($(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])')/dev.pth"
	grep -Ev '^(gymnasium|filelock|pillow)=' constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/python $(PIP) --constraint $(@D)/constraints.txt --editable ".[rllib,tianshou]" moviepy
	touch $@
