VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
# Where Python may not write bytecode, each command would compile PyTorch anew.
export UV_COMPILE_BYTECODE := 1

.PHONY: install demo test soak bench lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -V || { echo "agristream needs Python $(VERSION): name it with make PYTHON=PATH"; exit 1; }
	test -x $(BIN)/pip -a -x $(BIN)/python$(VERSION) || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	sh infra/get_gensim.sh $(BIN)/python
	touch $@

demo: install
	$(BIN)/agristream demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	sh infra/get_prometheus.sh $(BIN)
	sh infra/get_chromium.sh $(BIN)
	$(BIN)/pytest

soak: install
	$(BIN)/pytest -m soak --timeout 3600 -rP

# Such as: make bench DATA=logs ROWS='clicks-quix http'. See docs/performance.md.
bench: install .venv/peers/installed
	$(BIN)/python -m benchmarks.speed --peers .venv/peers/bin/python $(if $(DATA),--data '$(DATA)') $(ROWS)

.venv/peers/installed: benchmarks/peers/requirements.txt | install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --python .venv/peers/bin/python --requirement $<
	touch $@

# Moves every dependency to its newest allowed version. Run `make test` afterwards.
constraints: NEWEST = --python-version $(VERSION) --upgrade --no-annotate --no-header --quiet -o
constraints:
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal $(NEWEST) constraints.txt
	$(BIN)/uv pip compile benchmarks/peers/requirements.in $(NEWEST) benchmarks/peers/requirements.txt
