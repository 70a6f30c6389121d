# The evidence of tests/README.md.

.PHONY: loom loom-quick lint-loom weaken soak simulate test-misuse
.PHONY: sanitize sanitize-address sanitize-thread valgrind

# The models have a target directory of their own, as the flag would rebuild everything else.
LOOM_CARGO = RUSTFLAGS='--cfg corepost_loom' CARGO_TARGET_DIR=target/loom $(CARGO)
LOOM_TEST = $(LOOM_CARGO) test --locked -p corepost-loom-tests --profile loom

# MODELS=name runs only the models whose names contain it.
loom: $(if $(MODELS),,loom-quick)
	$(LOOM_TEST) --test models -- --quiet harness::
	$(LOOM_TEST) --test models -- --quiet --nocapture --skip harness:: $(or $(MODELS),--skip quick::)

test: loom-quick
loom-quick:
	$(LOOM_TEST) --no-default-features --test quick -- --quiet --nocapture

lint: lint-loom
lint-loom:
	$(LOOM_CARGO) clippy --locked -p corepost-loom-tests -p corepost -p corepost-ffi --no-deps --lib --test models --test quick -- -D warnings

# FILES=text weakens only the orderings of the files whose names contain it. It goes on where it stopped.
weaken:
	@loom-tests/weaken.py $(BUILD)/weaken.json $(FILES)

# MAILS=count goes on until that many have been posted, and SEED=number picks the first round.
DURATION ?= 60
soak:
	CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true DURATION=$(DURATION) $(CARGO) test --locked --release --test soak

# SEED=number picks the first job, and with DURATION=0 replays only that one.
simulate:
	DURATION=$(DURATION) $(CARGO) test --locked --profile simulator --test simulator

DRIVER := $(BUILD)/tests/c/misuse-driver
$(DRIVER): $(wildcard tests/c/driver/*) tests/c/producer.h include/corepost.h $(BUILD)/libcorepost.a
	@mkdir -p $(@D)
	$(C_COMPILE) $(filter %.c,$^) $(C_STATIC) -o $@

# ROUNDS=count makes it longer, and SEED=number picks the first round.
test-from-c: test-misuse
test-misuse: $(DRIVER)
	$(DRIVER) $(or $(ROUNDS),500) $(or $(SEED),0) cap

sanitize: sanitize-address sanitize-thread valgrind

# These repeat a few steps so often that they would take minutes.
SLOW_TESTS := --skip a_million --skip frozen_producer

sanitize-address sanitize-thread: sanitize-%:
	tests/sanitize.sh $* $(SLOW_TESTS)

VALGRIND := valgrind --quiet --fair-sched=yes --error-exitcode=1 --leak-check=full \
	--show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect

# AddressSanitizer looks for the leaks of the Rust tests.
valgrind: $(BUILD)/tests/c/static $(DRIVER)
	$(VALGRIND) $(BUILD)/tests/c/static
	$(VALGRIND) $(DRIVER)
