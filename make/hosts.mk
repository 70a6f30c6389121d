# The library inside C and C++ hosts: the C++ header, event loops, signals, dlopen and sanitizers.

CXXFLAGS ?= -O2 -g
HEADERS := $(wildcard include/*.h* include/corepost/*)
CXX_STANDARD = c++17
CXX_OPTIONS = -std=$(CXX_STANDARD) $(C_WARNINGS) -pthread -Iinclude
CPP_TEST_SOURCES := $(wildcard tests/cpp/*.cpp)
CPP_TESTS := $(basename $(notdir $(CPP_TEST_SOURCES)))
CPP_EXAMPLES := $(patsubst examples/%.cpp,$(BUILD)/%-cpp,$(filter-out %/kv_server.cpp,$(wildcard examples/*.cpp)))

.PHONY: host-examples test-examples test-cpp test-cpp-captures test-host test-submit-memory
.PHONY: test-long-chains test-sanitizers
test-from-c: test-host test-submit-memory
test-all: test-long-chains test-examples test-cpp test-sanitizers

# They need libuv and Asio.
host-examples: $(CPP_EXAMPLES) $(BUILD)/libuv

$(BUILD)/%-cpp: examples/%.cpp $(HEADERS) $(BUILD)/libcorepost.a
	$(CXX) $(CXX_OPTIONS) $(CXXFLAGS) $< $(C_STATIC) -o $@

$(BUILD)/libuv: examples/libuv.c include/corepost.h $(BUILD)/libcorepost.a
	$(C_COMPILE) $< $(C_STATIC) -luv -o $@

test-examples: host-examples
	timeout 60 $(BUILD)/mailbox-cpp | $(call is,sum = 5050)
	timeout 60 $(BUILD)/libuv | $(call is,sum = 50005000)
	timeout 60 $(BUILD)/asio-cpp | $(call is,sum = 50005000)
	timeout 60 $(BUILD)/order_book-cpp | grep '^150000 orders.* [1-9][0-9]* bars, the book balances'
	timeout 60 $(BUILD)/logger-cpp >$(BUILD)/logger.out 2>$(BUILD)/logger.err
	awk -f tests/examples/logger.awk $(BUILD)/logger.out $(BUILD)/logger.err

# $(call cpp_tests,NAME,COMPILER AND FLAGS) adds the program $(BUILD)/tests/cpp/NAME/run.
# The object `all` holds every C++17 test, so their names must differ. It compiles in half the time.
define cpp_tests
$(BUILD)/tests/cpp/$1/%.o: tests/cpp/%.cpp tests/cpp/support.hpp tests/c/system.h $(HEADERS)
	@mkdir -p $$(@D)
	$2 $$(CXX_OPTIONS) -c $$< -o $$@
$(BUILD)/tests/cpp/$1/all.o: $(CPP_TEST_SOURCES) tests/cpp/support.hpp tests/c/system.h $(HEADERS)
	@mkdir -p $$(@D)
	printf '#include "tests/cpp/%s.cpp"\n' main $(filter-out main coroutine,$(CPP_TESTS)) | \
		$2 $$(CXX_OPTIONS) -I. -x c++ -c - -o $$@
$(BUILD)/tests/cpp/$1/coroutine.o: CXX_STANDARD = c++20
$(BUILD)/tests/cpp/$1/run: $(addprefix $(BUILD)/tests/cpp/$1/,all.o coroutine.o) $(BUILD)/libcorepost.a
	$2 -pthread $$(filter %.o,$$^) $(C_STATIC) -o $$@
endef
$(eval $(call cpp_tests,no-exceptions,$(CXX) -fno-exceptions -fno-rtti))
$(eval $(call cpp_tests,address,g++ -Og -g1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all))
$(eval $(call cpp_tests,thread,clang++ -g1 -fsanitize=thread))

test-cpp: $(BUILD)/tests/cpp/no-exceptions/run
	$(RUN) $< --minimal

test-cpp: test-cpp-captures
test-cpp-captures: CXX_STANDARD = c++20
test-cpp-captures: $(BUILD)/libcorepost.a
	tests/cpp/captures/check.sh $(BUILD)/await-captures $(CXX) $(CXX_OPTIONS) $(C_STATIC)

$(BUILD)/tests/guest: $(wildcard tests/host/guest/*.c)
$(BUILD)/tests/submit-memory: tests/host/submit_memory.c
$(BUILD)/tests/long-chains: tests/host/long_chains.c
$(BUILD)/tests/barrier: tests/host/barrier.c
$(BUILD)/tests/barrier: WRAP := -Wl,--wrap=syscall
$(BUILD)/tests/store-faults: tests/host/store_faults.c
$(BUILD)/tests/store-faults: WRAP := -Wl,--wrap=openat64,--wrap=write,--wrap=fsync,--wrap=renameat,--wrap=unlinkat
$(addprefix $(BUILD)/tests/,guest submit-memory long-chains barrier store-faults): $(BUILD)/tests/c/check.o $(BUILD)/libcorepost.a
	$(C_COMPILE) $(filter %.c %.o,$^) $(C_STATIC) $(WRAP) -o $@

# Apart from test-host, because an emulator ignores the limit on memory.
test-submit-memory: $(BUILD)/tests/submit-memory
	$<

# Apart from test-host, because it checks how much stack the optimised library takes.
test-long-chains: $(BUILD)/tests/long-chains
	$(RUN) $<

$(BUILD)/tests/dlopen: tests/host/dlopen.c include/corepost.h
	@mkdir -p $(@D)
	$(C_COMPILE) $< -ldl -o $@

test-host: $(addprefix $(BUILD)/tests/,guest barrier store-faults dlopen) $(BUILD)/libcorepost.so
	$(RUN) $(BUILD)/tests/guest
	$(RUN) $(BUILD)/tests/barrier
	$(RUN) $(BUILD)/tests/store-faults
	$(RUN) $(BUILD)/tests/dlopen $(BUILD)/libcorepost.so

# The ordinary release libraries, in hosts that are built with sanitizers.
test-sanitizers: $(BUILD)/tests/cpp/address/run $(BUILD)/tests/cpp/thread/run libs
	$(BUILD)/tests/cpp/address/run --minimal
	$(BUILD)/tests/cpp/thread/run --minimal
	tests/host/thread-sanitizer.sh $(BUILD)
