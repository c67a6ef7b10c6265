# Each target sets up what it needs, so all of them work on a fresh clone. That takes Python 3.11 and Node.js 20.

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
NODE_MODULES := frontend/node_modules/.package-lock.json
BUNDLE := tb_onnx_names/plugin/static/index.js

.PHONY: demo test lint bench fuzz dist setup browser

demo: setup
	$(BIN)/tb-onnx-names demo $(ARGS)

test: setup browser
	npm --prefix frontend test
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npm --prefix frontend run lint
	npm --prefix frontend run typecheck

bench: setup browser
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: setup
	set -e; for script in fuzz/[a-z]*.py; do $(BIN)/python -m fuzz.$$(basename $$script .py); done

dist: setup
	$(BIN)/python -m build

setup: $(INSTALLED) $(NODE_MODULES) $(BUNDLE)

browser: $(INSTALLED)
	sh scripts/get_browser.sh $(BIN)/python

$(INSTALLED): pyproject.toml setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(NODE_MODULES): frontend/package-lock.json | $(INSTALLED)
	npm --prefix frontend ci --include=dev --no-audit --no-fund

$(BUNDLE): $(NODE_MODULES) $(shell find frontend/src -type f)
	npm --prefix frontend run build
