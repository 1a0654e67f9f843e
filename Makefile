PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test soak lint constraints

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

# Moves every dependency to its newest allowed version. Run `make test` afterwards.
constraints:
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --upgrade \
		--no-annotate --no-header --quiet --output-file constraints.txt
