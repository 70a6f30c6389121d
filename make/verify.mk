# The evidence of docs/verification.md.

.PHONY: loom loom-quick lint-loom weaken soak

# The models have a target directory of their own, as the flag would rebuild everything else.
LOOM_CARGO = RUSTFLAGS='--cfg corepost_loom' CARGO_TARGET_DIR=target/loom $(CARGO)
LOOM_TEST = $(LOOM_CARGO) test --locked -p corepost-loom-tests --profile loom -- --quiet

# MODELS=name runs only the models whose names contain it.
loom:
	$(LOOM_TEST) harness::
	$(LOOM_TEST) --nocapture --skip harness:: $(MODELS)

test: loom-quick
loom-quick:
	$(LOOM_TEST) --nocapture quick::

lint: lint-loom
lint-loom:
	$(LOOM_CARGO) clippy --locked -p corepost-loom-tests -p corepost -p corepost-ffi --no-deps --lib --test models -- -D warnings

# FILES=text weakens only the orderings of the files whose names contain it.
weaken:
	@loom-tests/weaken.py $(FILES)

# MAILS=count goes on until that many have been posted, and SEED=number picks the first round.
DURATION ?= 60
soak:
	DURATION=$(DURATION) $(CARGO) test --locked --release --test soak
