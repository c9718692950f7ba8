PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/.installed
	$(BIN)/streamlit run app/main.py

test: .venv/.installed-dev
	@[ -n "$$CHROMIUM" ] || command -v chromium-headless-shell || command -v chromium || command -v chromium-browser || \
		$(BIN)/playwright install chromium
	@# The tests start many processes, and each would compile these again where Python is told to keep no bytecode.
	$(BIN)/python -m compileall -q fewshot app
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A .venv that is half made, or that an older Python made, is made again.
RECENT := -c 'import sys, pip; sys.exit(sys.version_info < (3, 11))'
ifneq ($(shell $(BIN)/python $(RECENT) 2>/dev/null && echo sound),sound)
.PHONY: .venv/pyvenv.cfg
endif

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "This needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

# On Linux, PyPI's torch brings gigabytes of CUDA libraries. With no NVIDIA card, PyTorch's own CPU build is tried first.
CPU_INDEX ?= https://download.pytorch.org/whl/cpu

.venv/.installed: pyproject.toml .venv/pyvenv.cfg
	@[ "$$(uname)" != Linux ] || command -v nvidia-smi >/dev/null || \
		$(BIN)/python -m pip install --retries 0 --timeout 10 --index-url $(CPU_INDEX) torch torchvision || \
		echo "Taking torch from the usual index."
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/.installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ .venv/.installed
