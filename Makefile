# Each target does its own set-up. Python 3.12 or later is preferred, because its JAX is faster.
PYENV := $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions
CANDIDATES := python3.12 $(wildcard $(PYENV)/3.12*/bin/python) python3.13 python3.11 python3
PYTHON ?= $(shell for python in $(CANDIDATES); do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
# uv is several times faster than pip. INSTALL=".venv/bin/pip install" goes through your pip.conf instead.
INSTALL ?= $(BIN)/uv pip install --quiet --python $(BIN)/python
WORKERS ?= 2

# Without cached bytecode, every import of TensorFlow is very slow.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install kernels demo test test-quick test-pythons lint sanitize bench quality reproduce requirements

NATIVE := $(wildcard native/*.h native/*.cc)

install: $(VENV)/.installed

$(VENV)/.installed: requirements.txt pyproject.toml native/CMakeLists.txt $(NATIVE)
	@test -n "$(PYTHON)" || { echo "Python 3.11 to 3.13 is needed; name one with PYTHON=" >&2; exit 2; }
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) -r requirements.txt -e ".[dev]"
	touch $@

# Builds the kernels again, such as after installing a compiler.
kernels:
	rm -f $(VENV)/.installed
	$(MAKE) install

demo: install
	$(BIN)/python main.py --config=configs/demo.py --workdir=runs/demo > /dev/null
	$(BIN)/python main.py --mode=eval --workdir=runs/demo
	$(BIN)/python scripts/show_answers.py runs/demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

test: lint
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

# It builds and calls the kernels, trains, opens stored formats and answers.
test-quick: install
	$(BIN)/pytest -n $(WORKERS) tests/test_stored_formats.py tests/test_config.py tests/ops/test_native.py \
		tests/inference/test_builtin.py tests/inference/test_onnx.py::test_the_graph_equals_the_network[reader] tests/datasets/test_formats.py

# The same on the oldest and the newest supported Python that are installed, each in an environment of its own.
test-pythons:
	set -e; found=$$(for python in $(foreach v,11 12 13,python3.$(v) $(wildcard $(PYENV)/3.$(v).*/bin/python)); do \
		$$python -c 'import sys; print(sys.version_info.minor, sys.executable)' 2>/dev/null || true; done); \
	echo "$$found" | sort -snu | sed -n '1p;$$p' | uniq | while read minor python; do \
		$(MAKE) test-quick PYTHON=$$python VENV=build/python3.$$minor < /dev/null; done

# The kernels' tests under AddressSanitizer and UndefinedBehaviorSanitizer. It needs Linux, GCC and CMake.
sanitize: install
	cmake -S native -B build/sanitize -DRCQA_SANITIZE=ON -DPython_EXECUTABLE=$(abspath $(BIN)/python)
	cmake --build build/sanitize --parallel $(WORKERS)
	RCQA_KERNEL_LIBRARIES=build/sanitize ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest --capture=sys tests/ops

bench: install
	$(BIN)/python benchmarks/compare.py $(ARGS)

quality: install
	$(BIN)/python benchmarks/quality.py $(ARGS)

reproduce: install
	$(BIN)/python -m scripts.reproduce $(ARGS)

requirements: install
	$(BIN)/uv pip compile pyproject.toml --extra tf --universal --python-version 3.11 --no-annotate --no-header \
		--quiet --output-file requirements.txt
