# What keeps the layers in order, and the last release's users working.

.PHONY: check-layers semver-checks check-rust-api test-released-programs

check-layers:
	tests/layers/check.py

# The tests of the release, with its headers, and its crate.
RELEASE := fe82b30
RELEASED := $(BUILD)/released-$(RELEASE)

$(RELEASED)/Cargo.toml:
	@git cat-file -e '$(RELEASE)^{commit}' 2>/dev/null || { echo "this clone lacks the released" \
		"commit $(RELEASE); get the history with: git fetch --unshallow" >&2; exit 1; }
	rm -rf $(@D) $(@D).part && mkdir -p $(@D).part
	git archive $(RELEASE) | tar -x -C $(@D).part
	mv $(@D).part $(@D)

# A target of its own, so that its long build starts as soon as make sees it.
semver-checks:
	packaging/semver-checks.sh

check-rust-api: semver-checks $(RELEASED)/Cargo.toml
	bin=$$(packaging/semver-checks.sh) && PATH="$$bin:$$PATH" $(CARGO) semver-checks \
		--package corepost --default-features --release-type minor --baseline-root $(RELEASED)

test-released-programs: $(RELEASED)/Cargo.toml $(BUILD)/libcorepost.so
	tests/released/programs.sh $(RELEASED) $(BUILD)
