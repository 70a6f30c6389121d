# The same tests on other toolchains and targets. Each builds in a directory of its own.

# Goes before a command.
WITH_OLDEST_RUST = bin=$$(packaging/oldest-rust.sh) && PATH="$$bin:$$PATH"
AARCH64_RUN := qemu-aarch64 -L /usr/aarch64-linux-gnu

.PHONY: check-oldest-rust check-musl check-macos check-windows test-portable test-aarch64 test-windows
test-all: check-oldest-rust test-portable

check-oldest-rust:
	$(WITH_OLDEST_RUST) cargo check --locked -p corepost -p corepost-ffi --target-dir target/oldest

# $(call check_for,TARGET,OPTIONS) checks both crates and the packager. conda-forge has no standard
# library for musl or macOS, so cargo checks one from its sources.
check_for = $(WITH_OLDEST_RUST) RUSTC_BOOTSTRAP=1 RUSTFLAGS='-D warnings' cargo check --locked $2 \
	--target $1 -p corepost -p corepost-ffi -p corepost-packager --target-dir target/checked

check-musl:
	$(call check_for,x86_64-unknown-linux-musl,-Zbuild-std=std)

check-macos:
	$(call check_for,aarch64-apple-darwin,-Zbuild-std=std)

check-windows:
	$(call check_for,x86_64-pc-windows-msvc)
	tests/windows/headers.sh

# The fallback of src/os for systems without futex and eventfd.
test-portable:
	RUSTFLAGS='--cfg corepost_portable' \
	$(CARGO) test --locked -p corepost --lib --tests --target-dir target/portable

test-aarch64:
	$(WITH_OLDEST_RUST) CARGO_TARGET_DIR='$(CURDIR)/target/oldest' \
	CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='$(AARCH64_RUN)' \
	$(MAKE) CARGO=cargo BUILD=build/aarch64 RUN='$(AARCH64_RUN)' \
		$(foreach tool,CC=gcc CXX=g++ LD=ld NM=nm OBJCOPY=objcopy AR=ar,$(subst =,=aarch64-linux-gnu-,$(tool))) \
		test-rust test-c test-cpp test-host test-long-chains

test-windows:
	tests/windows/check.sh
