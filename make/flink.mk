# A corepost chain inside an Apache Flink cluster. It needs a JDK (17 or later) and pip.

BUILD ?= build
FLINK_SOURCE := integrations/flink
FLINK_BUILD := $(BUILD)/flink
FLINK_HOME_NOW = "$$($(FLINK_SOURCE)/install.sh)"
JDK ?= $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))

FLINK_JAVAC = $(JDK)/bin/javac --release 17 -encoding UTF-8 -proc:none -Xlint:all,-path,-try -Werror
FLINK_LINK = $(C_COMPILE) -fPIC -shared -I$(FLINK_SOURCE) $< -L$(FLINK_BUILD) -l:libcorepost.so.0 -Wl,-rpath,'$$ORIGIN' -o $@
FLINK_RUN = $(JDK)/bin/java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dlog4j2.level=OFF \
	-Dflink.home=$(FLINK_HOME_NOW) -Dcorepost.home=$(FLINK_BUILD) \
	-cp $(FLINK_HOME_NOW)'/lib/*:$(FLINK_BUILD)/corepost-flink.jar:$(FLINK_BUILD)/example.jar'
FLINK_NATIVE_NEEDS := $(FLINK_SOURCE)/corepost_flink.h include/corepost.h $(FLINK_BUILD)/libcorepost.so.0

.PHONY: flink flink-example-files flink-example flink-throughput test-flink

# What a TaskManager needs.
flink: $(addprefix $(FLINK_BUILD)/,corepost-flink.jar libcorepost_flink.so libcorepost.so.0)

flink-example-files: flink $(addprefix $(FLINK_BUILD)/,example.jar libcount_words.so config.yaml)

# Only the result goes to standard output. FILE is read from the environment, so any name will do.
flink-example flink-throughput: export FILE := $(value FILE)
flink-example: FLINK_MAIN := WordCount
flink-throughput: FLINK_MAIN := Throughput
flink-example flink-throughput:
	@test -n "$$FILE" || { echo 'usage: make -s $@ FILE=path' >&2; exit 2; }
	@$(MAKE) --no-print-directory flink-example-files >&2 </dev/null
	@LC_ALL=C.UTF-8 $(FLINK_RUN) $(FLINK_MAIN) "$$FILE"

test-flink: flink-example-files $(FLINK_BUILD)/libprobe.so
	timeout 900 $(FLINK_RUN) Tests

$(FLINK_BUILD)/corepost-flink.jar: $(wildcard $(FLINK_SOURCE)/src/corepost/flink/*.java)
	rm -rf $@.classes
	$(FLINK_JAVAC) -cp $(FLINK_HOME_NOW)'/lib/*' -h $(@D) -d $@.classes $^
	$(JDK)/bin/jar cf $@ -C $@.classes .

$(FLINK_BUILD)/example.jar: $(FLINK_BUILD)/corepost-flink.jar $(wildcard $(FLINK_SOURCE)/*/*.java)
	rm -rf $@.classes
	$(FLINK_JAVAC) -cp $(FLINK_HOME_NOW)'/lib/*:$<' -d $@.classes $(filter %.java,$^)
	$(JDK)/bin/jar cf $@ -C $@.classes .

$(FLINK_BUILD)/libcorepost_flink.so: $(FLINK_SOURCE)/src/shim.c $(FLINK_BUILD)/corepost-flink.jar $(FLINK_NATIVE_NEEDS)
	$(FLINK_LINK) -I$(@D) -I$(JDK)/include -I$(JDK)/include/linux -ldl

$(FLINK_BUILD)/libcount_words.so: $(FLINK_SOURCE)/example/count_words.c $(wildcard examples/*.h) $(FLINK_NATIVE_NEEDS)
	$(FLINK_LINK) -Iexamples

$(FLINK_BUILD)/libprobe.so: $(FLINK_SOURCE)/test/probe.c $(FLINK_NATIVE_NEEDS)
	$(FLINK_LINK)

$(FLINK_BUILD)/libcorepost.so.0: $(BUILD)/libcorepost.so
	install -D $< $@

$(FLINK_BUILD)/config.yaml: $(FLINK_SOURCE)/example/config.yaml
	install -D -m 644 $< $@
