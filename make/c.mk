# The C header, tests and examples.

BUILD ?= build
CFLAGS ?= -O2 -g
C_WARNINGS := -Wall -Wextra -Wpedantic -Werror
C_COMPILE = $(CC) -std=c11 -D_GNU_SOURCE $(C_WARNINGS) $(CFLAGS) -pthread -Iinclude
C_STATIC = $(BUILD)/libcorepost.a -ldl -lm

C_EXAMPLES := $(addprefix $(BUILD)/,mailbox word_count parallel_word_count)
C_TEST_SOURCES := $(wildcard tests/c/*.c)
C_TEST_OBJECTS := $(C_TEST_SOURCES:tests/c/%.c=$(BUILD)/tests/c/%.o)
C_TESTS := $(BUILD)/tests/c/shared $(BUILD)/tests/c/static

.PHONY: header examples word-count test-c test-word-count
test-from-c: test-c test-word-count

header:
	COREPOST_WRITE_HEADER=1 $(CARGO) test --locked --package corepost-packager --test header

examples: $(C_EXAMPLES)

$(C_EXAMPLES): $(BUILD)/%: examples/%.c $(wildcard examples/*.h) include/corepost.h $(BUILD)/libcorepost.a
	$(C_COMPILE) $< $(C_STATIC) -o $@

# Only the counts go to standard output. FILE is read from the environment, so any name will do.
word-count: export FILE := $(value FILE)
word-count:
	@test -n "$$FILE" || { echo 'usage: make -s word-count FILE=path' >&2; exit 2; }
	@$(MAKE) --no-print-directory $(BUILD)/word_count >&2 </dev/null
	@$(BUILD)/word_count "$$FILE"

$(BUILD)/tests/c/%.o: tests/c/%.c $(wildcard tests/c/*.h) include/corepost.h
	@mkdir -p $(@D)
	$(C_COMPILE) -DCRATE_VERSION="\"$$(packaging/version.sh)\"" -c $< -o $@

$(BUILD)/tests/c/shared: $(C_TEST_OBJECTS) $(BUILD)/libcorepost.so
	$(C_COMPILE) $(C_TEST_OBJECTS) -L$(BUILD) -lcorepost -Wl,-rpath,'$$ORIGIN/../..' -o $@

$(BUILD)/tests/c/static: $(C_TEST_OBJECTS) $(BUILD)/libcorepost.a
	$(C_COMPILE) $(C_TEST_OBJECTS) $(C_STATIC) -o $@

# RUN wraps each program, for instance in valgrind or qemu.
test-c: $(C_TESTS) examples
	$(RUN) $(BUILD)/tests/c/shared
	$(RUN) $(BUILD)/tests/c/static
	$(RUN) $(BUILD)/mailbox | $(call is,sum = 5050)

test-word-count: examples
	tests/examples/word_count.sh $(BUILD)
