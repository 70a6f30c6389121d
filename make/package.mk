# Installing corepost, and checking what its users link against.

PREFIX ?= /usr/local
LIBDIR ?= lib
DIST = corepost-$(shell packaging/version.sh)-$(shell $(CC) -dumpmachine)

.PHONY: install dist abi test-abi test-docs test-consumers test-conan
test-all: test-abi test-docs test-consumers

install: libs
	DESTDIR='$(DESTDIR)' $(PACKAGER) install . $(BUILD) '$(PREFIX)' '$(LIBDIR)'

dist: libs
	rm -rf $(BUILD)/$(DIST)
	DESTDIR= $(PACKAGER) install . $(BUILD) $(BUILD)/$(DIST) lib >/dev/null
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

# Conan has a home of its own here, and no remote. BUILD_TYPE=Release takes some minutes more.
CONAN = CONAN_HOME='$(CURDIR)/build/conan/home' build/conan/venv/bin/conan
CONAN_CREATE = $(CONAN) create . --no-remote -v warning -s build_type=$(or $(BUILD_TYPE),Debug) \
	-c "tools.cmake.cmaketoolchain:extra_variables={'COREPOST_CARGO_TARGET_DIR': '$(CURDIR)/target/conan'}"

test-conan: build/conan/venv/bin/conan
	$(CONAN) profile detect --force -v quiet
	$(CONAN_CREATE) -o '&:shared=False'
	$(CONAN_CREATE) -o '&:shared=True'

build/conan/venv/bin/conan:
	python3 -m venv build/conan/venv
	build/conan/venv/bin/pip install --quiet 'conan==2.*'
