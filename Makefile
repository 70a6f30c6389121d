# The front door. Each area keeps its own targets in make/*.mk; outputs go to build/.

CARGO ?= cargo

.PHONY: all test test-all test-rust lint clean
all: libs

include $(sort $(wildcard make/*.mk))

# An area joins these with a rule of its own, such as `test: test-c`. The first needs only Rust and a
# C compiler; the second also needs the packages that .ci/run lists.
test: test-rust
test-all: test

test-rust:
	$(CARGO) test --locked --workspace --exclude corepost-loom-tests --exclude corepost-benches

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --no-deps

clean:
	$(CARGO) clean
	rm -rf build
