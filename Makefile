# The front door. CMake does the building.
BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
PYTEST_FLAGS ?=

MAKEFLAGS += --no-print-directory

.PHONY: all install package demo test unit-tests lint format bench clean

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
	$(CC) -O2 -g -o $(BUILD)/wordcount examples/wordcount.c
	$(BUILD)/ringside record -o $(BUILD)/demo.data -- $(BUILD)/wordcount
	$(BUILD)/ringside report -i $(BUILD)/demo.data

unit-tests:
	@scripts/packages build test
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) -DRINGSIDE_TESTS=ON --log-level=WARNING >/dev/null
	@cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error

test: unit-tests
	RINGSIDE=$(abspath $(BUILD))/ringside $(PYTHON) -m pytest -n $(JOBS) $(PYTEST_FLAGS)

lint:
	@scripts/packages build test lint
	scripts/lint

format:
	scripts/lint --fix

# BENCH="report script" runs only those.
bench: all
	@scripts/packages bench
	$(PYTHON) bench/main.py $(BENCH)

clean:
	rm -rf $(BUILD)
