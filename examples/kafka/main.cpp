// Sums each shop's sales by the second, from topic to topic, exactly once: see docs/connecting.md.
#include <librdkafka/rdkafkacpp.h>

#include <corepost.hpp>
#include <iostream>
#include <sstream>

using namespace std::chrono_literals;
using namespace RdKafka;
using std::string, std::to_string, std::runtime_error, std::shared_ptr, std::unique_ptr;

void check(ErrorCode code) { code ? throw runtime_error("Kafka: " + err2str(code)) : 0; }

template <class Kind>
struct Client : DeliveryReportCb {
  ErrorCode failure{};
  unique_ptr<Kind> kafka;
  unique_ptr<Topic> topic;
  Client(const string &brokers, const string &name, string why = {}) {
    const unique_ptr<Conf> all(Conf::create(Conf::CONF_GLOBAL));
    auto set = [&](auto key, auto value) { all->set(key, value, why); };
    set("bootstrap.servers", brokers), set("auto.offset.reset", "error"), set("log_level", "3");
    // What reaches a partition is then a prefix of what was sent to it.
    set("enable.idempotence", "true"), set("enable.gapless.guarantee", "true"), set("dr_cb", this);
    if (kafka.reset(Kind::create(all.get(), why)); !kafka) throw runtime_error(why);
    if (topic.reset(Topic::create(&*kafka, name, nullptr, why)); !topic) throw runtime_error(why);
  }
  void dr_cb(Message &sent) override { failure = failure ? failure : sent.err(); }
  std::vector<string> partitions(std::vector<string> names = {}, Metadata *found = nullptr) {
    check(kafka->metadata(false, &*topic, &found, 30'000));
    const unique_ptr<Metadata> owned(found);
    check(found->topics()->at(0)->err());
    for (auto *it : *found->topics()->at(0)->partitions()) names.push_back(to_string(it->id()));
    return names;
  }
  auto read(int partition, int64_t offset) {  // Gives a function that waits for the next message.
    check(kafka->start(&*topic, partition, offset ? offset : Topic::OFFSET_BEGINNING));
    const shared_ptr<Client> self(this, [=](Client *it) { it->kafka->stop(&*topic, partition); });
    return [this, self, partition](int ms) {
      return unique_ptr<Message>(kafka->consume(&*topic, partition, ms));
    };
  }
};

// A row's key is "WRITER NUMBER", so the writer's last row says how many the topic has.
uint64_t rows_of(const string &writer, Client<Consumer> &&out, int partition) {
  int64_t low = 0, high = 0, count = 0;
  check(out.kafka->query_watermark_offsets(out.topic->name(), partition, &low, &high, 30'000));
  for (int64_t back = 1000, from; !count && high > low; back *= 2, high = from) {
    auto next = out.read(partition, from = std::max(low, high - back));
    for (unique_ptr<Message> it; !it || it->offset() + 1 < high;) {
      check((it = next(30'000))->err());
      if (auto *key = it->key(); key && key->rfind(writer + ' ', 0) == 0)
        count = std::stoll(key->substr(writer.size())) + 1;
    }
  }
  return count;
}

struct Sale {
  int64_t shop, time, amount;
};
struct Sum {
  using Accumulator = int64_t;
  void add(int64_t &sum, const Sale &sale) const { sum += sale.amount; }
  void merge(int64_t &sum, int64_t more) const { sum += more; }
};

int main(int count, char **argument) try {
  if (count != 6) throw runtime_error("usage: kafka BROKERS FROM TO PARALLELISM CHECKPOINT_DIR");
  const string brokers = argument[1], from = argument[2], to = argument[3];
  const std::size_t parallelism = std::stoul(argument[4]);
  Client<Consumer> in(brokers, from);
  auto list = [&] { return in.partitions(); };
  auto open = [&](const string &partition, uint64_t start) {
    return [next = in.read(std::stoi(partition), start)](uint64_t &offset, auto &out) {
      const unique_ptr<Message> it = next(0);
      if (it->err() == ERR__TIMED_OUT) return void(out.pause_input());
      check(it->err());
      std::istringstream text(string(static_cast<char *>(it->payload()), it->len()));
      if (Sale sale; text >> sale.shop >> sale.time >> sale.amount) out.emit(sale);
      if (!text) throw runtime_error("a sale is \"SHOP TIME AMOUNT\", not: " + text.str());
      offset = it->offset() + 1;
    };
  };
  auto send = [&, out = shared_ptr<Client<Producer>>()](const auto &delivery, auto rows) mutable {
    if (!out) out = std::make_shared<Client<Producer>>(brokers, to);
    const auto &[writer, first, is_repeat] = delivery;
    const int partition = std::stoi(writer) % out->partitions().size();
    uint64_t number = std::max(first, is_repeat ? rows_of(writer, {brokers, to}, partition) : 0);
    for (; number < first + rows.size(); number++) {
      string &row = rows[number - first], key = writer + ' ' + to_string(number);
      check(out->kafka->produce(&*out->topic, partition, Producer::RK_MSG_COPY, row.data(),
                                row.size(), &key, nullptr));
      if (number % 10'000 == 0) check(out->kafka->flush(30'000));
    }
    check(out->kafka->flush(30'000)), check(out->failure);
  };
  auto row = [](int64_t shop, corepost::Window second, int64_t sum, auto &out) {
    out.emit(to_string(shop) + ' ' + to_string(second.start) + ' ' + to_string(sum));
  };
  auto late = [](Sale it, auto &out) { out.emit("late " + to_string(it.time)); };
  auto source = [&](auto) { return corepost::from_partitions<Sale>("sales", list, open, 500ms); };

  auto job = corepost::JobBuilder::create(corepost::JobOptions().checkpoint_every(200ms)).value();
  corepost::flow(job, "read", parallelism, source)
      .event_time(corepost::Watermarks(1s).idle_after(30s), [](Sale it) { return it.time; })
      .by_key(parallelism, [](Sale it) { return it.shop; })
      .window<string>("sums", corepost::Windows::tumbling(1s), Sum(), row, late)
      .write_ahead_sink("rows", send)
      .value();
  job.store_in(argument[5]).check();
  job.submit(corepost::Executor::create(2 * parallelism).value()).value().join().check();
} catch (const std::exception &error) {
  return std::cerr << error.what() << '\n', 1;
}
