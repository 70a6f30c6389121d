# The examples of docs/services.md. They need SQLite, hiredis and Redis's own clients.

BUILD ?= build

.PHONY: services test-services compare-services
test-all: test-services

services: $(BUILD)/sqlite_writer $(BUILD)/kv_server

$(BUILD)/sqlite_writer: examples/sqlite_writer.c include/corepost.h $(BUILD)/libcorepost.a
	$(C_COMPILE) $< $(C_STATIC) -lsqlite3 -o $@

$(BUILD)/kv_server: examples/kv_server.cpp $(HEADERS) $(BUILD)/libcorepost.a
	$(CXX) $(CXX_OPTIONS) -std=c++20 $(CXXFLAGS) $< $(C_STATIC) -lhiredis -o $@

test-services: services
	tests/services/sqlite_writer.sh $(BUILD)
	tests/services/kv_server.sh $(BUILD)
	$(CARGO) run --locked --quiet -p corepost-tokio-example | $(call is,10000 requests drew 10000 different tickets)

# It also needs redis-server.
compare-services: $(BUILD)/kv_server
	benches/services.py $< $(ROUNDS)
