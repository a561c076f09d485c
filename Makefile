# The targets that run something take ARGS, as in `make bench ARGS="als --size small"`.
# The system's Python, if it fits: builds that skip profile-guided optimisation, as pyenv's do, are slower.
FITS := import ensurepip, sys; assert (3, 11) <= sys.version_info < (3, 14)
PYTHON ?= $(shell /usr/bin/python3 -c '$(FITS)' 2>/dev/null && echo /usr/bin/python3 || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
# uv installs no bytecode, so with this set every process would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup lock demo stack test lint bench accuracy published chaos

setup: .venv/.dev

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit("freshrec needs Python 3.11 or later: set PYTHON." if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check 'uv>=0.9,<1'

# One stamp file for each extra, so an install runs again only when what it should install has changed.
.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	@touch $@

# Keeps the pins that still fit; ARGS=--upgrade moves them.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file constraints.txt $(ARGS)

demo: setup
	$(BIN)/python -m freshrec demo $(ARGS)

stack: setup
	$(BIN)/python -m ops.stack $(ARGS)

# More processes than cores, since the tests of services mostly wait.
# All at the lowest priority, or the other tests would starve a trainer, which lowers its own.
test: setup
	nice -n 19 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS)

chaos: setup
	$(BIN)/python -m tests.chaos.run $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two variables would hold OpenBLAS to another processor's kernels.
bench: setup .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

accuracy: setup .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.accuracy $(ARGS)

published: setup .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.published $(ARGS)
