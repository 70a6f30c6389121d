# The front door. Each area keeps its own targets in make/*.mk; outputs go to build/.

# A recipe fails if any of its commands does, even in a pipe.
SHELL := bash
.SHELLFLAGS := -eo pipefail -c
# `command | $(call is,TEXT)` checks all that the command prints, as well as its status.
is = diff - <(echo '$1')

CARGO ?= cargo
# The tests and lints have these on. `make libs` and `make lint-loom` see the crate without them.
FEATURES := --features corepost/serde,corepost/prometheus

.PHONY: all test test-all test-rust test-from-c test-from-c-unoptimised test-promtool
.PHONY: unoptimised-libs lint lint-scripts clean
all: libs

# Its three builds, for C, for loom and for the Rust tests, each leave a core idle for long stretches.
ifeq ($(MAKECMDGOALS),test)
MAKEFLAGS += --jobs=3 --output-sync=target
# Keeping the means to rebuild quickly would take a tenth of a first build's time.
export CARGO_INCREMENTAL ?= 0
# They share cargo's lock, and the C tests can then be built meanwhile.
test-rust: unoptimised-libs
endif

include $(sort $(wildcard make/*.mk))

# An area joins these with a rule of its own, such as `test-from-c: test-c`. `test` needs only Rust and
# a C compiler; `test-all` also needs the packages that .ci/run lists.
test: test-rust test-from-c-unoptimised
test-all: test test-from-c test-promtool

# The libraries that ship take minutes to optimise.
UNOPTIMISED = BUILD=$(BUILD)/dev LIBS_PROFILE=dev CFLAGS=-g
unoptimised-libs:
	$(MAKE) $(UNOPTIMISED) libs
test-from-c-unoptimised: unoptimised-libs
	$(MAKE) $(UNOPTIMISED) test-from-c

RUST_TESTS = $(CARGO) test --locked --workspace $(FEATURES) --exclude corepost-loom-tests \
	--exclude corepost-ffi --exclude corepost-benches --exclude corepost-tokio-example

test-rust:
	$(RUST_TESTS)

test-promtool:
	$(RUST_TESTS) --test stream -- --ignored promtool | grep ' 1 passed'

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace $(FEATURES) --all-targets -- -D warnings
	$(CARGO) clippy --locked --no-default-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --no-deps $(FEATURES)

lint-scripts: build/venv/bin/mypy
	$< --strict --cache-dir build/mypy $$(git ls-files '*.py')
	shellcheck --severity=warning .ci/run $$(git ls-files '*.sh')

build/venv/bin/mypy:
	python3 -m venv build/venv
	build/venv/bin/pip install --quiet 'mypy==1.*'

clean:
	$(CARGO) clean
	rm -rf build
