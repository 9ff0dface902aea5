PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

.PHONY: demo test bytecode install lint docs reference bench versus luck binary installs simulate troubles

demo: .venv/.demo
	@exec $(BIN)/pm-engine demo

# Many tests wait for a real process, so four workers pay even on two cores. Without cached bytecode, each of those
# processes would compile all that it imports. Files keep their order, so that each worker starts a browser only once.
test: .venv/.test
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

# Compiles the tests and what they import once, or each worker would. `make test` is left to report any error.
bytecode: .venv/.test
	-@PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --collect-only >/dev/null

install: .venv/.install

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# A broken link or anchor, or a page that docs/index.md does not list, is a warning, and so fails the build.
docs: .venv/.docs
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir ops/docs . build/site
	@echo "The manual is at file://$(CURDIR)/build/site/index.html"

reference: .venv/.install
	$(BIN)/python -m ops.reference

# Some benchmarks drive the tests' rigs. Every script in ops/bench runs, but for the slow counts of `make luck`.
BENCH := PYTHONPATH=. $(BIN)/python
OTHER_BENCHES := $(filter-out %/versus.py %/flood.py %luck.py,$(sort $(wildcard ops/bench/*.py)))
bench: versus
	for extra in nothing recording harvester depth; do echo "With $$extra:"; $(BENCH) ops/bench/flood.py --with $$extra || exit; done
	for script in $(OTHER_BENCHES); do echo "$$script:"; $(BENCH) $$script || exit; done

# NautilusTrader has a venv of its own. OPTIONS are those of versus.py, such as OPTIONS="--jobs latency --runs 1".
PEER_VERSION := 2.0.0rc6
PEER := .venv/nautilus-$(PEER_VERSION)
PEER_PYTHONS ?= $(PYTHON) python3.12 python3.13 python3.14
versus: .venv/.test $(PEER)/.installed
	$(BENCH) ops/bench/versus.py $$(test -e $(PEER)/.installed && echo --peer $(PEER)/bin/python) $(OPTIONS)

luck: .venv/.test
	$(BENCH) ops/bench/luck.py
	for way in optimiser grid walk-forward no-holdout; do $(BENCH) ops/bench/sweep_luck.py $$way || exit; done

binary: .venv/.binary
	$(BIN)/python ops/binary/build.py

# The oldest and the newest Python that pyproject.toml allows.
PYTHONS ?= python3.11 python3.13
installs:
	$(PYTHON) ops/installs.py $(PYTHONS)

SEEDS ?= 10000
simulate: .venv/.test
	$(BIN)/python -m tests.simulation --seeds $(SEEDS)

ROUNDS ?= 200
troubles: .venv/.test
	$(BIN)/python -m tests.troubles --rounds $(ROUNDS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else "pm-engine needs Python 3.11, 3.12 or 3.13: make PYTHON=python3.13")'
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

.venv/.test .venv/.lint .venv/.binary .venv/.docs: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the $* tools into .venv ..."
	@$(PIP) --editable '.[$*]'
	@touch $@ .venv/.install .venv/.demo

# All four. With no dependencies to resolve, two pips can share the work.
.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing all the tools into .venv ..."
	@grep '^[^#]' constraints.txt | xargs --max-args 48 --max-procs 2 $(PIP) --no-deps
	@$(PIP) --no-deps --editable .
	@touch $@ $(addprefix .venv/.,test lint binary docs install demo)

$(PEER)/.installed: | $(BIN)/python
	@for python in $(PEER_PYTHONS); do \
		$$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null || continue; \
		echo "Installing NautilusTrader into $(PEER) ..."; \
		$$python -m venv $(PEER) && $(PEER)/bin/python -m pip install --quiet --disable-pip-version-check \
			--only-binary :all: nautilus_trader==$(PEER_VERSION) && touch $@; \
		exit; \
	done; \
	echo "NautilusTrader needs Python 3.12 or newer, so pm-engine is timed alone. PEER_PYTHONS can name one."
