# The targets that run something take ARGS, as in `make bench ARGS="als --size small"`.
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt
# uv installs no bytecode, so with this set every process would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup lock demo stack test lint bench accuracy published chaos

setup: .venv/.dev

$(UV):
	python3 -m venv .uv
	.uv/bin/pip install --quiet --disable-pip-version-check 'uv>=0.14,<1'

# The newest Python that TensorFlow is built for. uv fetches it if the machine has none.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

# One stamp file for each extra, so an install runs again only when what it should install has changed.
.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) --editable '.[$*]'
	@touch $@

# Keeps the pins that still fit; ARGS=--upgrade moves them.
lock: .venv/pyvenv.cfg
	$(UV) pip compile --quiet pyproject.toml --all-extras --universal --python-version $$(cat .python-version) \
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
