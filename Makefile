PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test soak bench lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agristream needs Python 3.11 or later: name one with make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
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
constraints:
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --upgrade \
		--no-annotate --no-header --quiet --output-file constraints.txt
