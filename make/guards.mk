# What keeps the layers in order, and the releases' users working.

.PHONY: check-layers test-released-manuals

check-layers:
	tests/layers/check.py

# Oldest first.
RELEASES := fe82b30 a25b17f

test-released-manuals: libs
	@git rev-list --quiet --no-walk $(RELEASES) -- || { echo "this clone lacks a released commit;" \
		"get the history with: git fetch --unshallow" >&2; exit 1; }
	CARGO='$(CARGO)' tests/docs/snippets.py $(BUILD) --released $(RELEASES)
