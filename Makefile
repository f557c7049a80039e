PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := pyproject.toml setup.py $(wildcard src/isw/_core/*.pyx src/isw/_core/*.pxd src/isw/_core/kernels/*)

.PHONY: demo test docs lint bench sdist wheel newest sanitize cross-compile clean

demo: $(VENV)/.built
	$(BIN)/isw demo --report demo.html

test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadfile

docs: $(VENV)/.docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/docs
	@echo "The manual is at build/docs/index.html"

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint src/isw/_core/*.pyx
	$(BIN)/lint-imports

# For example: make bench ARGS="--full --path all bench/test_bootstrap.py"
bench: $(VENV)/.test
	$(BIN)/python -m bench run $(ARGS)

sdist: $(VENV)/.release
	rm -rf dist
	$(BIN)/python -m build --quiet --sdist

wheel: sdist
	.ci/wheel

newest: wheel
	.ci/newest

sanitize: sdist $(VENV)/.test
	.ci/sanitize

cross-compile:
	$(PYTHON) .ci/cross_compile.py

clean:
	rm -rf $(VENV) build dist docs/api docs/executed src/*.egg-info src/isw/_core/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# isw is installed by now, so naming it adds the extra without compiling the kernels again.
$(VENV)/.test $(VENV)/.docs $(VENV)/.lint $(VENV)/.release: $(VENV)/.%: $(VENV)/.built
	$(BIN)/python -m pip install --quiet 'isw[$*]'
	touch $@
