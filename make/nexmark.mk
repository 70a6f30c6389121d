# The NEXMark queries of examples/nexmark. They need simdjson.

BUILD ?= build

.PHONY: nexmark test-nexmark
test-all: test-nexmark

nexmark: $(BUILD)/nexmark

$(BUILD)/nexmark: $(wildcard examples/nexmark/*) $(HEADERS) $(BUILD)/libcorepost.a
	$(CXX) $(CXX_OPTIONS) $(CXXFLAGS) -g1 examples/nexmark/main.cpp $(C_STATIC) -lsimdjson -o $@

test-nexmark: nexmark
	PYTHONDONTWRITEBYTECODE=1 tests/nexmark/compare_rows.py $(BUILD)/nexmark
