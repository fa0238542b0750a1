BIN := .venv/bin
MEMBERS := $(patsubst %/pyproject.toml,%,$(wildcard packages/*/pyproject.toml e2e/pyproject.toml))

.PHONY: setup demo check test e2e soak bench lint lock

setup: .venv/.installed  ## .venv with every package and executable

$(BIN)/uv:
	python3 -m venv .venv
	awk '/^[^ #]/ { keep = /^uv==/ } keep' requirements.txt > .venv/uv.txt
	$(BIN)/pip install --quiet --require-hashes -r .venv/uv.txt

# Where Python may not write bytecode, compiling at each start would double the time that a start takes.
.venv/.installed: requirements.txt $(MEMBERS:%=%/pyproject.toml) | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation $(MEMBERS:%=-e %)
	$(BIN)/python -m compileall -q $(MEMBERS:%=%/src)
	touch $@

demo: setup  ## Install and upgrade a stand-in GitLab on a local control plane
	$(BIN)/kubectl-bridge demo

lint: setup  ## Style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy hatch_build.py deploy/image $(MEMBERS:%=%/src)
	$(BIN)/lint-imports

check: lint  ## Lint, then the unit tables, which start no cluster
	$(BIN)/pytest -q -n auto -m 'not hypothesis' packages

ifndef PACKAGE
test: lint  ## Lint, then the unit and cluster tests
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder
else
OWN := .venv/packages/$(PACKAGE)
test: | $(BIN)/uv  ## With PACKAGE=shared, say: that package's tests, with only its declared dependencies
	@test -f packages/$(PACKAGE)/pyproject.toml || { echo "PACKAGE is one of:" $$(ls packages) >&2; exit 2; }
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(OWN)
	$(BIN)/uv pip install --quiet --python $(OWN)/bin/python --exact --constraint requirements.txt \
		--build-constraint requirements.txt --group unit --editable packages/$(PACKAGE)
	$(OWN)/bin/pytest packages/$(PACKAGE)
endif

e2e: setup  ## The suite on a real kubelet, as root: on a private node, or with CLUSTER=kind
	$(BIN)/pytest -m 'node and not soak' e2e/tests/node

soak: setup  ## The long tests that nothing else runs
	$(BIN)/pytest -m soak

bench: setup  ## Measure the controllers on a local control plane
	$(BIN)/python -m bridge_lab.bench

lock: | $(BIN)/uv  ## Rewrite requirements.txt after a change of dependencies; other pins stay
	$(BIN)/uv pip compile --quiet --refresh-package bridge-operator --universal --python-version 3.11 --generate-hashes \
		--no-annotate --custom-compile-command 'make lock' --all-extras --group dev pyproject.toml -o requirements.txt
