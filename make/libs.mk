# libcorepost.so and libcorepost.a. make/platforms.mk sets BUILD and RUN for other targets.

BUILD ?= build
LIBS_PROFILE := release
LIBRARY_SOURCES := Cargo.toml Cargo.lock packaging/build.sh $(shell find src ffi -name '*.rs' -o -name Cargo.toml)

.PHONY: libs
libs: $(BUILD)/libcorepost.so $(BUILD)/libcorepost.a

# Cargo runs only after a source has changed, so `sudo make install` needs no Rust.
$(BUILD)/libcorepost.so $(BUILD)/libcorepost.a: $(BUILD)/libs.stamp ;
$(BUILD)/libs.stamp: $(LIBRARY_SOURCES)
	CARGO='$(CARGO)' packaging/build.sh $(BUILD) $(LIBS_PROFILE)
	@touch $@
