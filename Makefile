# The front door. Each area keeps its own targets in make/*.mk; outputs go to build/.

CARGO ?= cargo

.PHONY: all test test-rust lint clean
all: libs

include $(sort $(wildcard make/*.mk))

# An area joins `make test` with a rule of its own, such as `test: test-c`.
test: test-rust

test-rust:
	$(CARGO) test --locked --workspace --exclude corepost-loom-tests --exclude corepost-benches

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --no-deps

clean:
	$(CARGO) clean
	rm -rf build
