# Installing corepost, and checking what its users link against.

PREFIX ?= /usr/local
LIBDIR ?= lib
DIST = corepost-$(shell packaging/version.sh)-$(shell $(CC) -dumpmachine)

.PHONY: install dist abi test-abi test-docs test-consumers
test-all: test-abi test-docs test-consumers

install: libs
	DESTDIR='$(DESTDIR)' packaging/install.sh $(BUILD) '$(PREFIX)' '$(LIBDIR)'

dist: libs
	rm -rf $(BUILD)/$(DIST)
	DESTDIR= packaging/install.sh $(BUILD) $(BUILD)/$(DIST)
	cp -R $(BUILD)/.debug $(BUILD)/$(DIST)/lib
	tar -C $(BUILD) --owner=0 --group=0 --sort=name -czf $(BUILD)/$(DIST).tar.gz $(DIST)

# Records what the header has gained. It never removes or changes a line.
abi:
	tests/abi/record.py

test-abi: libs
	tests/abi/check.sh $(BUILD)

# PAGES="docs/guide.md" checks only those.
test-docs: libs
	CARGO='$(CARGO)' tests/docs/snippets.py $(BUILD) $(PAGES)

test-consumers: libs
	tests/consumers/check.sh
