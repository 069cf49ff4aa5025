PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
POCL_MARKERS ?= not exhaustive and not toolchain
NETWORK_TESTS := tests/pytorch/compiler/test_architectures.py

.PHONY: demo test test-quick test-runtimes test-checkers test-networks test-gpu lint bench

demo: $(VENV)/runtime
	$(BIN)/python examples/demo.py

test: lint test-quick

test-quick: $(VENV)/development
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow and not exhaustive and not toolchain"

# Needs Debian's pocl-opencl-icd, oclgrind, clang-15 and libclc-15.
test-runtimes: $(VENV)/development
	$(BIN)/pytest -n 2 --dist worksteal -m "slow or exhaustive or toolchain" --ignore tests/checkers --ignore $(NETWORK_TESTS) $(ARGS)
	TILEWRIGHT_DEVICE=pocl $(BIN)/pytest -n 2 --dist worksteal -m "$(POCL_MARKERS)" tests/kernels tests/operations

# mypy, pyright, ty and pyrefly, on the examples, the manual's code and its table of mistakes.
test-checkers: $(VENV)/development
	$(BIN)/pytest tests/checkers

# The compile backend on published architectures, at about 20 seconds each.
test-networks: $(VENV)/development
	$(BIN)/pytest -n 2 --dist worksteal $(NETWORK_TESTS) $(ARGS)

test-gpu: $(VENV)/development
	$(BIN)/python -m tests.gpu_suite $(ARGS)

lint: $(VENV)/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/development
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.suite $(ARGS)

$(VENV)/runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[cpu]"
	touch $@

$(VENV)/development: $(VENV)/runtime
	$(BIN)/pip install --quiet --editable ".[cpu,cuda,dask,plot,dev]"
	touch $@
