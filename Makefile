# The front door. CMake does the building.
BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
# Tests spend a quarter of their time waiting.
TEST_JOBS ?= $(shell expr $(JOBS) + 1)
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
CTEST_FLAGS ?=
PYTEST_FLAGS ?=

MAKEFLAGS += --no-print-directory

.PHONY: all install package demo test unit-tests test-machines fuzz lint format bench clean

all:
	@scripts/packages build
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) --log-level=WARNING >/dev/null
	@cmake --build $(BUILD) --parallel $(JOBS) --target ringside shared static

# DESTDIR is honoured.
install: all
	@cmake --install $(BUILD) --prefix $(abspath $(PREFIX))

package: all
	@scripts/packages package
	@cd $(BUILD) && cpack

demo: all
	@scripts/packages demo
	$(CC) -O2 -g -o $(BUILD)/wordcount examples/wordcount.c
	$(BUILD)/ringside record -o $(BUILD)/demo.data -- $(BUILD)/wordcount
	$(BUILD)/ringside report -i $(BUILD)/demo.data
	$(BUILD)/ringside flame -i $(BUILD)/demo.data -o $(BUILD)/demo.html

unit-tests:
	@scripts/packages build test package
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) -DRINGSIDE_TESTS=ON --log-level=WARNING >/dev/null
	@cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

test: unit-tests
	RINGSIDE=$(abspath $(BUILD))/ringside $(PYTHON) -m pytest -n $(TEST_JOBS) -rRfEs $(PYTEST_FLAGS)

# MACHINES=ci runs only the short jobs, built without optimisation. MACHINES_CACHE keeps downloads and builds.
MACHINES ?=
MACHINES_CACHE ?= $(BUILD)/machines
test-machines: all
	@scripts/packages test arm64 $(if $(filter ci,$(MACHINES)),,machines)
	RINGSIDE=$(abspath $(BUILD))/ringside MACHINES_CACHE=$(abspath $(MACHINES_CACHE)) JOBS=$(JOBS) \
		$(if $(filter ci,$(MACHINES)),MACHINES_CFLAGS=-O0) $(PYTHON) -m pytest tests/machines -m "$(MACHINES)" \
		-n $(JOBS) --dist loadfile -rRfEs $(PYTEST_FLAGS)

# FUZZ_LIMIT is for each fuzzer: seconds, or a number of runs from a fixed seed. FUZZ="text jit_maps" runs only those.
FUZZ_LIMIT ?= 600s
fuzz: all
	@scripts/packages test fuzz
	@cmake -S . -B $(BUILD)/fuzz -DCMAKE_C_COMPILER=clang-19 -DRINGSIDE_TESTS=ON -DRINGSIDE_FUZZ=ON \
		-DRINGSIDE_SANITIZE=address,undefined,fuzzer-no-link --log-level=WARNING >/dev/null
	@cmake --build $(BUILD)/fuzz --parallel $(JOBS) --target fuzzers >/dev/null
	JOBS=$(JOBS) $(PYTHON) tests/fuzz/run.py $(BUILD) $(BUILD)/fuzz $(FUZZ_LIMIT) $(FUZZ)

lint:
	@scripts/packages build test lint
	scripts/lint

format:
	scripts/lint --fix

# BENCH="report trees" runs only those. PERF names another perf to compare with.
bench:
	@$(MAKE) all >&2
	@scripts/packages bench test package fuzz >&2
	@$(PYTHON) bench/main.py $(BENCH)

clean:
	rm -rf $(BUILD)
