# Benchmarks. benches/README.md describes them.
#   make bench                                  corepost alone
#   make compare [CASES="post-1 batch"] [RIVALS="crossfire flink"] [ROUNDS=21] [MILLIS=40]
#                [BASE=COMMIT]                  that commit's corepost is the rival `base`
#                [SAMPLE_EVERY=1024]            turn sampling on in the Rust cases of posts and `chain`
#                [PROGRAMS="corepost dpdk"]     build only these of the contenders in other languages
#   make compare-nexmark [CASES="nexmark-q5 nexmark-q7"] [RIVALS="flink plain"] [ROUNDS=5]
#   make compare-docs                           copy the last full run into the manual
#   make costs [CASES="post run"]               instructions for each operation, against their budgets
#   make costs-budgets [CASES=...]              set the budgets from today's counts
#   make costs-timed [CASES=...] [SHOPS=2000000]  nanoseconds beside the same work by hand

.PHONY: bench compare compare-programs compare-base compare-nexmark compare-docs check-peers
.PHONY: build/peers/harness build/peers/nexmark nexmark-programs

PEERS := benches/peers
PEERS_CARGO := --release --manifest-path $(PEERS)/Cargo.toml --target-dir $(PEERS)/target
PEERS_CXXFLAGS := -std=c++20 -O3 -g1 -DNDEBUG -pthread -Wall -Wextra -Werror

# The program's name, if the compiler finds the header that it needs.
peer_if_header = $(shell echo '#include <$(2)>' | $(CXX) -x c++ -M - >/dev/null 2>&1 && echo $(1))

# Expanded only by `compare`, so that other targets do not pay for the search.
PROGRAMS = corepost mutex timely \
	$(call peer_if_header,moodycamel,concurrentqueue/concurrentqueue.h) \
	$(call peer_if_header,readerwriter,readerwriterqueue/readerwriterqueue.h) \
	$(call peer_if_header,atomic_queue,atomic_queue/atomic_queue.h) \
	$(call peer_if_header,asio,asio/version.hpp) \
	$(call peer_if_header,tbb,oneapi/tbb/version.h) \
	$(shell pkg-config --exists libdpdk 2>/dev/null && echo dpdk) \
	$(if $(shell command -v javac),flink)

bench:
	$(CARGO) bench --locked -p corepost-benches

compare: compare-programs $(if $(BASE),compare-base)
	build/peers/harness $(CASES) $(RIVALS:%=--rival %) $(ROUNDS:%=--rounds %) $(MILLIS:%=--millis %) $(if $(BASE),--base)

compare-programs:
	@$(MAKE) --no-print-directory --silent build/peers/harness $(PROGRAMS:%=build/peers/%)

compare-nexmark: nexmark-programs
	build/peers/harness nexmark $(CASES) $(RIVALS:%=--rival %) $(ROUNDS:%=--rounds %)

nexmark-programs: build/peers/harness build/peers/nexmark build/peers/cpp-nexmark build/peers/nexmark.pool \
	$(if $(shell command -v javac),build/peers/flink-nexmark)

# Today's harness, built in a copy of an earlier commit, so that both do exactly the same work.
compare-base: COMMIT = $(or $(shell git rev-parse --verify --quiet '$(BASE)^{commit}'),$(error $(BASE) is not a commit))
compare-base: TREE = build/base/$(COMMIT)
compare-base:
	@mkdir -p $(TREE) build/peers
	git archive $(COMMIT) -- . ':!$(PEERS)' | tar -x -C $(TREE)
	tar -c --exclude=target $(PEERS) make/bench.mk | tar -x -C $(TREE)
	$(MAKE) -C $(TREE) compare-programs PROGRAMS=corepost
	ln -sfn $(abspath $(TREE))/build/peers build/peers/base

build/peers/harness:
	$(CARGO) build $(PEERS_CARGO) -p corepost-peers --no-default-features --features \
		"$(if $(wildcard src/mailbox/feed),feeds) $(if $(wildcard src/mailbox/futures.rs src/mailbox/callbacks/futures.rs),futures) \
		$(if $(wildcard src/metrics),metrics)"
	@mkdir -p $(@D)
	ln -sf $(abspath $(PEERS))/target/release/corepost-peers $@

build/peers/corepost build/peers/cpp-nexmark: build/libcorepost.a $(wildcard include/*.h* include/corepost/*)
build/peers/cpp-nexmark: $(wildcard examples/nexmark/*.hpp)
build/peers/corepost build/peers/cpp-nexmark: PEER_FLAGS = -Iinclude build/libcorepost.a -ldl
build/peers/dpdk: PEER_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags libdpdk)) -lrte_ring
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

build/peers/nexmark:
	$(CARGO) build $(PEERS_CARGO) -p corepost-nexmark
	@mkdir -p $(@D)
	ln -sf $(abspath $(PEERS))/target/release/corepost-nexmark $@

build/peers/nexmark.pool: $(PEERS)/nexmark/pool.py
	@mkdir -p $(@D)
	tests/nexmark/events.sh 1000000 >$@.jsonl
	$< <$@.jsonl >$@.part
	rm $@.jsonl && mv $@.part $@

# G1 is what a JVM picks on a server, and it must be asked for where there are few cores.
build/peers/flink: FLINK_START := Main -Xms1g -Xmx1g -XX:+UseG1GC -XX:+AlwaysPreTouch
# Only throughput counts in these jobs, which the parallel collector favours.
build/peers/flink-nexmark: FLINK_START := Nexmark -Xms4g -Xmx4g -XX:+UseParallelGC

# If Flink cannot be fetched there is no program, and the comparison reports it as skipped.
build/peers/flink build/peers/flink-nexmark: $(wildcard $(PEERS)/flink/*.* $(PEERS)/flink/*/*)
	@mkdir -p $(@D)
	if home=$$(integrations/flink/install.sh); then $(PEERS)/flink/build.sh "$$home" $@ $(FLINK_START); fi

# Copies the results of the last `make compare` into the manual.
compare-docs:
	cp build/latency.svg build/speed.svg docs
	sed -i -e '/^<!-- results -->$$/,/^<!-- end of results -->$$/{//!d}' README.md benches/README.md
	sed -i -e '/^<!-- results -->$$/r build/results.md' benches/README.md
	sed -i -e '/^<!-- results -->$$/r build/headlines.md' README.md

# Keeps the harness, which is outside the workspace, formatted, lint-free and correct.
check-peers:
	$(CARGO) fmt --manifest-path $(PEERS)/Cargo.toml --check -p corepost-peers -p corepost-nexmark -p corepost-timely
	$(CARGO) clippy --manifest-path $(PEERS)/Cargo.toml --workspace --all-targets -- -D warnings
	$(CARGO) test --manifest-path $(PEERS)/Cargo.toml

BUILD ?= build
COSTS := $(BUILD)/costs
# Not CXXFLAGS, as the budgets hold only for these.
COSTS_CXXFLAGS := -std=c++17 -O2 -g1 -DNDEBUG -pthread -Wall -Wextra -Werror -Iinclude

.PHONY: costs costs-budgets costs-timed
costs-budgets: COSTS_MODE := --set-budgets
costs-timed: COSTS_MODE := --time
costs-timed: $(COSTS)/by-hand
costs costs-budgets: $(COSTS)/slow_clock.so
costs costs-budgets costs-timed: $(COSTS)/costs $(COSTS)/rust-costs
	benches/costs/run.py $(COSTS) $(COSTS_MODE) $(CASES)

$(COSTS)/%.o: benches/costs/%.cpp tests/c/producer.h $(wildcard benches/costs/*.hpp include/*.h* include/corepost/*)
	@mkdir -p $(@D)
	$(CXX) $(COSTS_CXXFLAGS) -c $< -o $@

$(COSTS)/costs: $(patsubst %,$(COSTS)/%.o,main connect mailbox streams columns paths shapes flows plain_c) $(BUILD)/libcorepost.a
	$(CXX) $^ -pthread -ldl -o $@

$(COSTS)/slow_clock.so: benches/costs/slow_clock.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -O2 -Wall -Wextra -Werror -shared -fPIC $< -o $@

$(COSTS)/by-hand: $(COSTS)/main.o $(COSTS)/by_hand.o
	$(CXX) $^ $$(pkg-config --libs absl_flat_hash_map) -pthread -o $@

$(COSTS)/rust-costs: $(wildcard benches/costs/rust/*.rs) benches/solo/Cargo.toml $(BUILD)/libs.stamp
	$(CARGO) build --locked --profile $(LIBS_PROFILE) -p corepost-benches --bin rust-costs
	install -D $(or $(CARGO_TARGET_DIR),target)/$(LIBS_PROFILE:dev=debug)/rust-costs $@
