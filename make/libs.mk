# libcorepost.so and libcorepost.a. make/platforms.mk sets BUILD and RUN for other targets.

BUILD ?= build
LIBS_PROFILE := release
LIBRARY_SOURCES := Cargo.toml Cargo.lock $(shell find src ffi packaging -name '*.rs' -o -name Cargo.toml)
# It runs on this machine, whatever the libraries are for.
PACKAGER = $(BUILD)/packager/debug/packager

.PHONY: libs
libs: $(BUILD)/libcorepost.so $(BUILD)/libcorepost.a

# Cargo runs only after a source has changed, so `sudo make install` needs no Rust.
$(BUILD)/libcorepost.so $(BUILD)/libcorepost.a: $(BUILD)/libs.stamp ;
$(BUILD)/libs.stamp: $(LIBRARY_SOURCES)
	env -u CARGO_BUILD_TARGET $(CARGO) build --quiet --locked --package corepost-packager --target-dir $(BUILD)/packager
	CARGO='$(CARGO)' $(PACKAGER) build . $(BUILD) $(LIBS_PROFILE)
	@touch $@
