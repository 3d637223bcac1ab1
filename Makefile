# make               build in place, into .venv
# make demo          find the edges of IMAGE=...
# make test          run the tests, with PYTEST_ARGS=...
# make test-windows  build for Windows, and run WINDOWS_TESTS=... under Wine
# make sanitize      run the runtime's tests under AddressSanitizer and UBSan
# make lint          check style, types, stubs and imports
# make docs          build the manual into build/manual
# make bench         time clcore beside its peers, with BENCH_ARGS=...
# make wheel         build the sdist and a manylinux wheel into dist
# make clean         remove what was built, but not .venv

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CYTHON_SOURCES := $(shell find clcore -name '*.pyx' -o -name '*.pxd')
BUILD_REQUIRES := $(BIN)/python -c 'import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")'

# Tests with these markers need a tool. Each has_ command succeeds if the tool is installed.
MARKERS := clblast clinfo khronos oclgrind
has_clblast := $(CC) -E -include clblast_c.h -x c /dev/null
has_clinfo := command -v clinfo
has_khronos := $(CC) -E -include CL/cl.h -x c /dev/null
has_oclgrind := command -v oclgrind
ABSENT = $(strip $(foreach marker,$(MARKERS),$(shell $(has_$(marker)) >/dev/null 2>&1 || echo $(marker))))
DESELECT = $(if $(ABSENT),-m 'not ($(subst $() ,$() or ,$(ABSENT)))')

.PHONY: all demo test test-windows sanitize lint docs bench wheel clean
.NOTPARALLEL:
# The tests start hundreds of processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

all: $(VENV)/.built

demo: $(VENV)/.built $(VENV)/.extra-cpu $(VENV)/.extra-demo
	$(BIN)/python examples/edges.py $(if $(IMAGE),"$(IMAGE)")

test: $(VENV)/.built $(VENV)/.extra-cpu $(VENV)/.extra-test \
		$(if $(filter clblast,$(ABSENT)),,$(VENV)/.extra-test-clblast)
	$(BIN)/python -m pytest -n auto --dist worksteal $(DESELECT) $(PYTEST_ARGS)

WINDOWS_TESTS ?= tests/runtime tests/array
test-windows: $(VENV)/.built
	VENV=$(VENV) .ci/windows -m pytest -n auto --dist worksteal -m 'not ($(subst $() ,$() or ,$(MARKERS)))' \
		$(WINDOWS_TESTS) $(PYTEST_ARGS)

# A copy of the tree is built, so that the usual build stays as it is. Python itself has no sanitizer, so the
# runtimes are preloaded, and libstdc++ with them, or a driver's first C++ exception would stop the process.
SANITIZED := build/sanitize
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
sanitize: $(VENV)/.built $(VENV)/.extra-cpu $(VENV)/.extra-test
	mkdir -p $(SANITIZED)
	tar c --exclude='*.so' --exclude=__pycache__ clcore *.py include tests pyproject.toml README.md LICENSE \
		| tar x -C $(SANITIZED)
	cd $(SANITIZED) && CLCORE_CFLAGS='-O1 -g1 -fno-omit-frame-pointer $(SANITIZERS)' LDFLAGS='$(SANITIZERS)' \
		$(abspath $(BIN))/python setup.py --quiet build_ext --inplace
	cd $(SANITIZED) && PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:handle_sigfpe=0 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		$(abspath $(BIN))/python -m pytest -n auto -m 'not (footprint or oclgrind or clinfo)' tests/runtime $(PYTEST_ARGS)

lint: $(VENV)/.built $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@echo cython-lint; PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON_SOURCES)  # It runs pycodestyle.
	$(BIN)/mypy
	@echo stubtest; $(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist \
		$(subst /,.,$(basename $(filter %.pyx,$(CYTHON_SOURCES))))
	$(BIN)/python .ci/check_imports.py

docs: $(VENV)/.built $(VENV)/.extra-docs
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning --conf-dir docs/site \
		--doctree-dir build/doctrees docs build/manual

bench: $(VENV)/.built $(VENV)/.extra-cpu $(VENV)/.extra-bench
	@for script in $$(grep -l __main__ benchmarks/*.py); do \
		echo; echo $$script; $(BIN)/python $$script $(BENCH_ARGS) || exit; \
	done

# The wheel is built from the sdist. auditwheel gives it the oldest manylinux tag that its symbols allow.
wheel: | $(BIN)/python
	$(PIP) build 'auditwheel>=6.4' patchelf
	rm -rf build/wheel
	$(BIN)/python -m build --outdir build/wheel .
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist

clean:
	rm -rf build dist docs/reference *.egg-info $(VENV)/.built
	find clcore -name '*.so' -delete

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "clcore needs Python 3.11+: set PYTHON=")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# pip compiles every module afresh, so it runs only when the metadata has changed.
$(VENV)/.built: pyproject.toml setup.py $(CYTHON_SOURCES) $(wildcard include/*.h) | $(BIN)/python
	@set -e; if [ -n "$(filter pyproject.toml,$?)" ]; then \
		echo "Building clcore into $(VENV), which takes one to three minutes on two cores"; \
		$(BUILD_REQUIRES) > $(VENV)/build-requires.txt; \
		$(PIP) -r $(VENV)/build-requires.txt; \
		$(PIP) --no-build-isolation -e .; \
	else \
		$(BIN)/python setup.py --quiet build_ext --inplace; \
	fi
	@touch $@

# With optimization, pyclblast takes over a minute to compile.
$(VENV)/.extra-test-clblast: export SKBUILD_CMAKE_BUILD_TYPE = Debug

# clcore itself is installed by now, so pip only adds what the extra lists.
$(VENV)/.extra-%: pyproject.toml | $(VENV)/.built
	$(PIP) 'clcore[$*]'
	@touch $@
