# Every target sets up what it needs in .venv, from Python, make and a C++ compiler alone.

PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
FUZZ_SECONDS := 600
FAMILIES := trials folders phones labels words tokens models options binary corpora
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# A file's tests share trained systems, so each file stays on one worker.
PYTEST_ARGS ?= -n auto --maxprocesses 4 --dist loadfile
KALDI_PACKAGE := kaldi=5.5.1172=cpu*

INSTALLS := install-sdist install-wheel install-git
BIN := $(CURDIR)/.venv/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml setup.py \
    $(shell find csrc kaldiplug recipes -type f ! -name '*.pyc' ! -name '*.so')

# Kaldi comes last, since its conda environment holds another Python.
export PATH := $(BIN):$(PATH):$(CURDIR)/.kaldi/bin

.PHONY: demo test lint bench sanitize fuzz fuzz-python installs $(INSTALLS) portability kaldi clean

demo: .venv/.built
	"$(BIN)/kaldiplug" demo demo-out

test: .venv/.test kaldi
	OPENBLAS_NUM_THREADS=1 "$(BIN)/python" -m pytest $(PYTEST_ARGS)

lint: .venv/.lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: .venv/.test kaldi
	"$(BIN)/python" -m benchmarks $(BENCH_ARGS)

sanitize:
	$(MAKE) -C tests/cpp check

fuzz: fuzz-python
	$(MAKE) -C tests/cpp fuzz SECONDS=$(FUZZ_SECONDS)

fuzz-python: $(FAMILIES:%=fuzz-python-%)

# Atheris brings ASan's runtime. With the compiler's own, libFuzzer would see no coverage.
fuzz-python-%: ATHERIS = $(shell "$(BIN)/python" -c "import atheris; print(atheris.path())")
fuzz-python-%: build/sanitized/.built
	PYTHONPATH=$(CURDIR)/build/sanitized/lib ASAN_OPTIONS=detect_leaks=0 \
	    LD_PRELOAD="$(ATHERIS)/asan_with_fuzzer.so $$(g++ -print-file-name=libstdc++.so)" \
	    "$(BIN)/python" tests/fuzz_python.py $* build/fuzz/python-$* -max_len=2048 -timeout=10 \
	    -max_total_time=$(FUZZ_SECONDS) 2>build/fuzz/python-$*.log
	@grep 'DONE *cov:' build/fuzz/python-$*.log
	@! grep -r '' build/fuzz/python-$*/findings

build/sanitized/.built: .venv/.built
	$(INSTALL) atheris
	CXX=g++ CPPFLAGS="$(SANITIZERS)" LDFLAGS="$(SANITIZERS) -static-libasan -static-libubsan" \
	    "$(BIN)/python" setup.py --quiet build --build-base $(@D) --build-lib $(@D)/lib
	mkdir -p build/fuzz
	touch $@

# Every build takes pybind11's headers from one place, so that ccache can tell that they are alike.
dist $(INSTALLS): export CPPFLAGS = \
    -I$(shell echo "$(CURDIR)"/.venv/lib/*/site-packages/pybind11/include)
installs: $(INSTALLS)

install-sdist: dist
	.ci/install $(NEWEST_PYTHON) dist/*.tar.gz

install-wheel: dist build/oldest.txt
	.ci/install $(PYTHON) --requirement build/oldest.txt dist/*.whl

install-git: dist
	.ci/install $(PYTHON) "git+file://$(CURDIR)"

# Needs clang++ and qemu-user. Nehalem has no AVX.
portability: dist .venv/.test
	CC=clang CXX=clang++ .ci/install $(NEWEST_PYTHON) dist/*.tar.gz
	qemu-x86_64 -cpu Nehalem "$(BIN)/python" -m pytest tests/io/test_stored_samples.py

dist: .venv/.created $(SOURCES)
	rm -rf dist
	$(INSTALL) build
	"$(BIN)/python" -m build --quiet

build/oldest.txt: pyproject.toml
	mkdir -p build
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' $< >$@

kaldi:
	@command -v gmm-est-fmllr >/dev/null || for conda in micromamba conda none; do \
	    if [ $$conda = none ]; then \
	        echo "Kaldi is not on PATH, and neither micromamba nor conda could install it."; \
	        echo "The tests that need it are left out, and listed at the end."; \
	        test -z "$$CI"; \
	    elif command -v $$conda >/dev/null; then \
	        echo "Installing Kaldi into .kaldi with $$conda"; \
	        $$conda create -q -y -p "$(CURDIR)/.kaldi" --override-channels -c conda-forge \
	            "$(KALDI_PACKAGE)" >/dev/null && break; \
	        rm -rf .kaldi; \
	    fi; \
	done

clean:
	rm -rf .venv .kaldi build dist demo-out kaldiplug/_core.*.so

.venv/.created:
	$(PYTHON) -m venv .venv
	$(INSTALL) "setuptools>=84.2.1" "pybind11>=3.1.0"
	touch $@

# The checkout and the installed copy share their object files, so nothing is compiled twice.
.venv/.built: .venv/.created $(SOURCES)
	rm -rf build/lib.*
	"$(BIN)/python" setup.py --quiet build_ext --inplace
	$(INSTALL) --no-build-isolation .
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | .venv/.built
	$(INSTALL) --no-build-isolation ".[$*]"
	touch $@
