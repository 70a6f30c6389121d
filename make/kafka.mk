# The job of examples/kafka. It needs librdkafka.

BUILD ?= build

.PHONY: kafka test-kafka
test-all: test-kafka

kafka: $(BUILD)/kafka

$(BUILD)/kafka: examples/kafka/main.cpp $(HEADERS) $(BUILD)/libcorepost.a
	$(CXX) $(CXX_OPTIONS) $(CXXFLAGS) $< $(C_STATIC) -lrdkafka++ -o $@

$(BUILD)/tests/kafka-cluster: tests/kafka/cluster.cpp
	@mkdir -p $(@D)
	$(CXX) $(CXX_OPTIONS) $< -lrdkafka -o $@

test-kafka: $(BUILD)/kafka $(BUILD)/tests/kafka-cluster
	tests/kafka/exact_rows.py $^
	test "$$(cat examples/kafka/* | wc -l)" -lt 120
