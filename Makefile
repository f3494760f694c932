PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs check-docs

demo: .venv/installed
	mkdir -p demo
	$(BIN)/python -c "import PIL.Image, skimage.data; PIL.Image.fromarray(skimage.data.astronaut()).save('demo/astronaut.png')"
	$(BIN)/gradet detect demo/astronaut.png --draw demo/found
	@echo "The annotated picture is in demo/found"

test: .venv/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/installed
	$(BIN)/python docs/api.py > docs/api.md

check-docs: .venv/installed
	@$(BIN)/python docs/api.py | diff -u docs/api.md - || { echo "docs/api.md is out of date; run: make docs"; exit 1; }

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev,docs]"
	touch $@
