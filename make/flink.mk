# A corepost chain inside an Apache Flink cluster. It needs a JDK (17 or later) and pip.

BUILD ?= build
FLINK_SOURCE := integrations/flink
FLINK_BUILD := $(BUILD)/flink
FLINK_HOME_NOW = "$$($(FLINK_SOURCE)/install.sh)"
# ONLY is a pattern that picks tests or cases. PERCENT scales the inputs of flink-throughput.
PERCENT ?= 100
JDK ?= $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))

FLINK_JAVAC = $(JDK)/bin/javac --release 17 -encoding UTF-8 -proc:none -Xlint:all,-classfile,-path,-try -Werror
FLINK_LINK = $(C_COMPILE) $(FLINK_SHARED)
FLINK_LINK_CPP = $(CXX) $(CXX_OPTIONS) $(CXXFLAGS) -fvisibility=hidden $(FLINK_SHARED)
FLINK_SHARED = -fPIC -shared -I$(FLINK_SOURCE) $(filter %.c %.cpp,$^) \
	-L$(FLINK_BUILD) -l:libcorepost.so.1 -Wl,-z,now,-z,defs,-rpath,'$$ORIGIN' -o $@
FLINK_RUN = $(JDK)/bin/java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dlog4j2.level=OFF \
	-Dflink.home=$(FLINK_HOME_NOW) -Dcorepost.home=$(FLINK_BUILD) -Donly='$(ONLY)' -Dpercent=$(PERCENT) \
	-cp $(FLINK_HOME_NOW)'/lib/*:$(FLINK_BUILD)/corepost-flink.jar:$(FLINK_BUILD)/example.jar'
FLINK_NATIVE_NEEDS := $(FLINK_SOURCE)/corepost_flink.h include/corepost.h $(FLINK_BUILD)/libcorepost.so.1
FLINK_CPP_NEEDS := $(FLINK_SOURCE)/corepost_flink.hpp $(wildcard include/corepost/*) $(FLINK_NATIVE_NEEDS)

.PHONY: flink flink-example-files flink-example flink-throughput test-flink

# What a TaskManager needs.
flink: $(addprefix $(FLINK_BUILD)/,corepost-flink.jar libcorepost_flink.so libcorepost.so.1)

flink-example-files: flink $(addprefix $(FLINK_BUILD)/,example.jar libcount_words.so libcombine_words.so config.yaml)

# Only the result goes to standard output. FILE is read from the environment, so any name will do.
flink-example flink-throughput: export FILE := $(value FILE)
flink-example: FLINK_MAIN := WordCount
flink-throughput: FLINK_MAIN := Throughput
flink-throughput: FLINK_NEEDS := $(addprefix $(FLINK_BUILD)/,libdiscard.so libhot_items.so events.jsonl)
flink-example flink-throughput:
	@test -n "$$FILE" || { echo 'usage: make -s $@ FILE=path' >&2; exit 2; }
	@$(MAKE) --no-print-directory flink-example-files $(FLINK_NEEDS) >&2 </dev/null
	@LC_ALL=C.UTF-8 $(FLINK_RUN) $(FLINK_MAIN) "$$FILE"

test-flink: flink-example-files $(addprefix $(FLINK_BUILD)/,libprobe.so libballast.so libtally.so libhearer.so liblists.so \
		libhot_items.so first-release.savepoint second-release.savepoint)
	timeout 1800 $(FLINK_RUN) Tests

$(FLINK_BUILD)/corepost-flink.jar: $(wildcard $(FLINK_SOURCE)/src/corepost/flink/*.java)
	rm -rf $@.classes
	$(FLINK_JAVAC) -cp $(FLINK_HOME_NOW)'/lib/*' -h $(@D) -d $@.classes $^
	$(JDK)/bin/jar cf $@ -C $@.classes .

$(FLINK_BUILD)/example.jar: $(FLINK_BUILD)/corepost-flink.jar $(wildcard $(FLINK_SOURCE)/*/*.java)
	rm -rf $@.classes
	$(FLINK_JAVAC) -cp $(FLINK_HOME_NOW)'/lib/*:$<' -d $@.classes $(filter %.java,$^)
	$(JDK)/bin/jar cf $@ -C $@.classes .

$(FLINK_BUILD)/libcorepost_flink.so: $(wildcard $(FLINK_SOURCE)/src/*.[ch]) $(FLINK_BUILD)/corepost-flink.jar $(FLINK_NATIVE_NEEDS)
	$(FLINK_LINK) -fvisibility=hidden -I$(@D) -I$(JDK)/include -I$(JDK)/include/linux -ldl

$(FLINK_BUILD)/lib%.so: $(FLINK_SOURCE)/example/%.c $(wildcard examples/*.h $(FLINK_SOURCE)/example/*.h) $(FLINK_NATIVE_NEEDS)
	$(FLINK_LINK) -Iexamples

$(FLINK_BUILD)/lib%.so: $(FLINK_SOURCE)/test/%.c $(FLINK_NATIVE_NEEDS)
	$(FLINK_LINK)

$(FLINK_BUILD)/lib%.so: $(FLINK_SOURCE)/bench/%.c $(FLINK_NATIVE_NEEDS)
	$(FLINK_LINK)

$(FLINK_BUILD)/lib%.so: $(FLINK_SOURCE)/test/%.cpp $(FLINK_CPP_NEEDS)
	$(FLINK_LINK_CPP)

$(FLINK_BUILD)/lib%.so: $(FLINK_SOURCE)/bench/%.cpp $(FLINK_CPP_NEEDS)
	$(FLINK_LINK_CPP)

$(FLINK_BUILD)/events.jsonl:
	mkdir -p $(@D)
	tests/nexmark/events.sh 1000000 >$@.part
	mv $@.part $@

$(FLINK_BUILD)/libcorepost.so.1: $(BUILD)/libcorepost.so
	install -D $< $@

$(FLINK_BUILD)/config.yaml: $(FLINK_SOURCE)/example/config.yaml
	install -D -m 644 $< $@

$(FLINK_BUILD)/%.savepoint: $(FLINK_SOURCE)/test/%.savepoint
	install -D -m 644 $< $@
