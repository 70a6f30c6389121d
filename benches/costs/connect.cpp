// A partitioned source with event time, and the two exactly-once sinks, from C++ and from C.
#include "chains.hpp"

namespace {

constexpr Int partition_count = 64;

// Partition `n` has every 64th sale, from the nth on.
struct Reader {
  Int first, count;

  bool has(std::uint64_t offset) const { return number(offset) < count; }
  Int number(std::uint64_t offset) const { return first + partition_count * Int(offset); }
  void operator()(std::uint64_t &offset, Output<Sale> &out) const {
    has(offset) ? out.emit(sale(number(offset++))) : out.end_input();
  }
};

std::vector<std::string> partition_names() {
  std::vector<std::string> names;
  while (Int(names.size()) < partition_count) names.push_back(std::to_string(names.size()));
  return names;
}

auto partitions(std::size_t count) {
  auto open = [=](const std::string &name, auto) { return Reader{std::stoi(name), Int(count)}; };
  return from_partitions<Sale>("sales", partition_names, open)
      .event_time(Watermarks(0ms), [](const Sale &it) { return it.time; })
      .map([](const Sale &it) { return it.amount; });
}

void c_partitions(Meter &meter, std::size_t operations) {
  Int count = Int(operations), sum = 0;
  corepost_partitions it{};
  it.size = sizeof it, it.name = "sales", it.state = &count;
  it.list = [](void *, corepost_names *names) -> corepost_status {
    for (const std::string &name : partition_names()) ok(corepost_names_add(names, name.c_str()));
    return COREPOST_OK;
  };
  it.open = [](void *count, const char *name, std::uint64_t *, void **reader) -> corepost_status {
    return *reader = new Reader{std::atoi(name), *static_cast<Int *>(count)}, COREPOST_OK;
  };
  it.read = [](corepost_context *context, void *state, std::uint64_t *offset) {
    const Reader &reader = *static_cast<Reader *>(state);
    if (!reader.has(*offset)) return corepost_context_end_input(context);
    const Sale next = sale(reader.number((*offset)++));
    return corepost_emit(context, &next, sizeof next);
  };
  it.release_reader = [](void *reader) { delete static_cast<Reader *>(reader); };
  auto time_of = [](void *, const corepost_record *record, Int *time) -> corepost_status {
    return *time = static_cast<const Sale *>(record->data)->time, COREPOST_OK;
  };
  auto add_up = [](corepost_context *, void *sum,
                   const corepost_record *record) -> corepost_status {
    return *static_cast<Int *>(sum) += static_cast<const Sale *>(record->data)->amount, COREPOST_OK;
  };
  corepost_chain *chain = nullptr;
  ok(corepost_chain_from_partitions(nullptr, &it, &chain));
  ok(corepost_chain_add_event_time(chain, nullptr, time_of, nullptr, nullptr));
  ok(corepost_chain_add_sink(chain, add_up, &sum, nullptr));
  meter.count([&] { ok(corepost_chain_run(chain)); });
  ok(corepost_chain_free(chain));
  require(sum == count, "the sum");
}

// `end(chain, sum)` adds a sink that commits the amounts to `sum`.
template <class End>
Case committed(End end) {
  return [=](Meter &meter, std::size_t operations) {
    Int sum = 0;
    auto chain = end(sales(operations).map([](const Sale &it) { return it.amount; }), sum);
    meter.count([&] { chain.run().check(); });
    require(sum == Int(operations), "the sum");
  };
}

struct Ledger {
  Int *sum, open = 0;
  void begin(const std::string &) {}
  void write(Int amount) { open += amount; }
  void prepare(const std::string &) {}
  void commit(const std::string &) { *sum += open; }
  void abort(const std::string &) {}
};

auto two_phase(Chain<void, Int> chain, Int &sum) {
  return std::move(chain).two_phase_sink("out", Ledger{&sum});
}

auto write_ahead(Chain<void, Int> chain, Int &sum) {
  return std::move(chain).write_ahead_sink("out", [&](const Delivery &, const auto &amounts) {
    for (const Int amount : amounts) sum += amount;
  });
}

auto c_write_ahead(Chain<void, Int> chain, Int &sum) {
  corepost_write_ahead_sink it{};
  it.size = sizeof it, it.name = "out", it.state = &sum;
  it.send = [](void *sum, const corepost_delivery *delivery) -> corepost_status {
    for (std::size_t at = 0; at < delivery->count; at++) {
      Int amount;
      std::memcpy(&amount, delivery->records[at].data, sizeof amount);
      *static_cast<Int *>(sum) += amount;
    }
    return COREPOST_OK;
  };
  ok(corepost_chain_add_write_ahead_sink(chain.native(), &it));
  return chain;
}

const bool added = add_case("cpp-partitions", summed(partitions)) &&
                   add_case("c-partitions", c_partitions) &&
                   add_case("cpp-two-phase", committed(two_phase)) &&
                   add_case("cpp-write-ahead", committed(write_ahead)) &&
                   add_case("c-write-ahead", committed(c_write_ahead));

}  // namespace
