// librdkafka's mock cluster on loopback, with a client. It prints its address, and then obeys lines
// until its input ends:
//
//   create TOPIC PARTITIONS
//   put TOPIC PARTITION<tab>KEY<tab>VALUE
//   read TOPIC PARTITION    prints "KEY<tab>VALUE" for each message that it has not yet, and "end"
//   flush                   prints "end" once all that was put has arrived
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include <cstdlib>
#include <iostream>
#include <map>
#include <string>

namespace {

constexpr int patience_ms = 60'000;

void check(rd_kafka_resp_err_t error) {
  if (error) std::cerr << "cluster: " << rd_kafka_err2str(error) << '\n', std::exit(1);
}

rd_kafka_t *client(rd_kafka_type_t type, const char *brokers) {
  rd_kafka_conf_t *all = rd_kafka_conf_new();
  auto set = [&](auto key, auto value) { rd_kafka_conf_set(all, key, value, nullptr, 0); };
  set("log_level", "3"), set("fetch.wait.max.ms", "10"), set("enable.idempotence", "true");
  if (!brokers) set("enable.idempotence", "false");
  if (brokers) set("bootstrap.servers", brokers);
  return rd_kafka_new(type, all, nullptr, 0);
}

std::string text(const void *data, std::size_t size) {
  return data ? std::string(static_cast<const char *>(data), size) : "";
}

void print_new(rd_kafka_t *consumer, const std::string &name, int partition) {
  static std::map<std::pair<std::string, int>, std::pair<rd_kafka_topic_t *, std::int64_t>> places;
  auto &[topic, next] = places[{name, partition}];
  if (!topic) {
    topic = rd_kafka_topic_new(consumer, name.c_str(), nullptr);
    if (rd_kafka_consume_start(topic, partition, 0) != 0) check(rd_kafka_last_error());
  }
  std::int64_t low = 0, high = 0;
  check(rd_kafka_query_watermark_offsets(consumer, name.c_str(), partition, &low, &high,
                                         patience_ms));
  for (; next < high; next++) {
    rd_kafka_message_t *it = rd_kafka_consume(topic, partition, patience_ms);
    check(it ? it->err : rd_kafka_last_error());
    std::cout << text(it->key, it->key_len) << '\t' << text(it->payload, it->len) << '\n';
    rd_kafka_message_destroy(it);
  }
}

}  // namespace

int main() {
  auto *cluster = rd_kafka_mock_cluster_new(client(RD_KAFKA_PRODUCER, nullptr), 3);
  const char *brokers = rd_kafka_mock_cluster_bootstraps(cluster);
  rd_kafka_t *producer = client(RD_KAFKA_PRODUCER, brokers);
  rd_kafka_t *consumer = client(RD_KAFKA_CONSUMER, brokers);
  std::cout << brokers << std::endl;
  int number = 0;
  for (std::string verb, topic, key, value; std::cin >> verb;) {
    if (verb != "flush") std::cin >> topic >> number;
    if (verb == "create") check(rd_kafka_mock_topic_create(cluster, topic.c_str(), number, 1));
    if (verb == "put") {
      std::getline(std::getline(std::cin.ignore(), key, '\t'), value);
      rd_kafka_topic_t *to = rd_kafka_topic_new(producer, topic.c_str(), nullptr);
      if (rd_kafka_produce(to, number, RD_KAFKA_MSG_F_COPY, value.data(), value.size(), key.data(),
                           key.size(), nullptr) != 0)
        check(rd_kafka_last_error());
    }
    if (verb == "read") print_new(consumer, topic, number);
    if (verb == "flush") check(rd_kafka_flush(producer, patience_ms));
    if (verb == "read" || verb == "flush") std::cout << "end" << std::endl;
  }
  std::_Exit(0);
}
