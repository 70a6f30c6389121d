# Benchmarks. docs/performance.md describes them.
#   make bench                                  corepost alone
#   make compare [CASES="post-1 batch"] [RIVALS="crossfire flink"] [ROUNDS=21] [MILLIS=40]

.PHONY: bench compare compare-programs compare-docs check-peers

PEERS := benches/peers
PEERS_CARGO := --release --manifest-path $(PEERS)/Cargo.toml --target-dir $(PEERS)/target
PEERS_CXXFLAGS := -std=c++20 -O3 -g1 -DNDEBUG -pthread -Wall -Wextra -Werror

# The program's name, if the compiler finds the header that it needs.
peer_if_header = $(shell echo '#include <$(2)>' | $(CXX) -x c++ -M - >/dev/null 2>&1 && echo $(1))

# Expanded only by `compare`, so that other targets do not pay for the search.
PEERS_FOUND = corepost mutex timely \
	$(call peer_if_header,moodycamel,concurrentqueue/concurrentqueue.h) \
	$(call peer_if_header,atomic_queue,atomic_queue/atomic_queue.h) \
	$(call peer_if_header,asio,asio/version.hpp) \
	$(call peer_if_header,tbb,oneapi/tbb/version.h) \
	$(if $(shell command -v javac),flink)

bench:
	$(CARGO) bench --locked -p corepost-benches

compare: compare-programs
	$(CARGO) run $(PEERS_CARGO) -- $(CASES) $(RIVALS:%=--rival %) $(ROUNDS:%=--rounds %) $(MILLIS:%=--millis %)

compare-programs:
	@$(MAKE) --no-print-directory --silent $(PEERS_FOUND:%=build/peers/%)

build/peers/corepost: build/libcorepost.a $(wildcard include/*.h* include/corepost/*)
build/peers/corepost: PEER_FLAGS = -Iinclude build/libcorepost.a -ldl
build/peers/tbb: PEER_FLAGS := -ltbb
# GCC 12 sees a null pointer, which cannot occur, inside the header of this queue.
build/peers/moodycamel: PEER_FLAGS := -Wno-stringop-overflow

build/peers/%: $(PEERS)/cpp/%.cpp $(wildcard $(PEERS)/cpp/*.hpp)
	@mkdir -p $(@D)
	$(CXX) $(PEERS_CXXFLAGS) $< -o $@ $(PEER_FLAGS)

build/peers/timely: $(PEERS)/timely/src/main.rs $(PEERS)/src/work/numbers.rs $(PEERS)/timely/Cargo.toml
	$(CARGO) build $(PEERS_CARGO) -p corepost-timely
	@mkdir -p $(@D)
	cp $(PEERS)/target/release/corepost-timely $@

# If Flink cannot be fetched there is no program, and the comparison reports it as skipped.
build/peers/flink: $(wildcard $(PEERS)/flink/*)
	@mkdir -p $(@D)
	if home=$$(integrations/flink/install.sh); then $(PEERS)/flink/build.sh "$$home" $@; fi

# Copies the results of the last `make compare` into the manual.
compare-docs:
	cp build/latency.svg docs/latency.svg
	sed -i -e '/^<!-- results -->$$/,/^<!-- end of results -->$$/{//!d}' docs/performance.md
	sed -i -e '/^<!-- results -->$$/r build/compare.md' docs/performance.md

# Keeps the harness, which is outside the workspace, formatted, lint-free and correct.
check-peers:
	$(CARGO) fmt --manifest-path $(PEERS)/Cargo.toml --check -p corepost-peers -p corepost-timely
	$(CARGO) clippy --manifest-path $(PEERS)/Cargo.toml --workspace --all-targets -- -D warnings
	$(CARGO) test --manifest-path $(PEERS)/Cargo.toml
