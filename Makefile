PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

.PHONY: demo test install lint bench binary simulate troubles

demo: .venv/.demo
	@exec $(BIN)/pm-engine demo

# Many tests wait for a real process, so four workers pay even on two cores. Without cached bytecode, each of those
# processes would compile all that it imports.
test: .venv/.test
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 4 --dist loadfile

install: .venv/.install

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	for extra in nothing recording harvester depth; do echo "With $$extra:"; $(BIN)/python ops/bench/flood.py --with $$extra || exit; done
	$(BIN)/python ops/bench/shards.py
	$(BIN)/python ops/bench/streams.py
	$(BIN)/python ops/bench/portfolio.py
	$(BIN)/python ops/bench/venue.py
	$(BIN)/python ops/bench/history.py
	$(BIN)/python ops/bench/store.py
	$(BIN)/python ops/bench/quoting.py
	$(BIN)/python ops/bench/commands.py

binary: .venv/.binary
	$(BIN)/python ops/binary/build.py

SEEDS ?= 10000
simulate: .venv/.test
	$(BIN)/python -m tests.simulation --seeds $(SEEDS)

ROUNDS ?= 200
troubles: .venv/.test
	$(BIN)/python -m tests.troubles --rounds $(ROUNDS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pm-engine needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# The demo starts sooner with no dependencies to resolve. The editable install needs `editables`.
.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv ..."
	@$(PIP) --no-deps --editable . $$(sed -e '/^$$/q' -e '/^#/d' constraints.txt)
	@touch $@

.venv/.install: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv ..."
	@$(PIP) --editable .
	@touch $@ .venv/.demo

.venv/.test .venv/.lint .venv/.binary: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the $* tools into .venv ..."
	@$(PIP) --editable '.[$*]'
	@touch $@ .venv/.install .venv/.demo
