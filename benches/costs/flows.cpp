// Flows that merge, branch and take rules, from C++. Each case counts all its tasks, on one thread.
#include "chains.hpp"

namespace {

Flow<Sale> source(JobBuilder &job, const std::string &name, std::size_t count) {
  return flow(job, name, 1, [&](std::size_t) { return sales(count, name); });
}

// `build(job, operations, add)` ends its flows in `add`, which must get `each` for each operation.
template <class Build>
Case stepped(Build build, Int each = 1) {
  return [=](Meter &meter, std::size_t operations) {
    Int sum = 0;
    auto job = JobBuilder::create().value();
    build(job, operations, [&](const Sale &it) { sum += it.amount; });
    auto hosted = job.take_chains().value();
    for (auto &chain : hosted.chains) chain.start().check();
    meter.count([&] {
      while (sum < each * Int(operations)) {
        for (auto &chain : hosted.chains) chain.step({64, forever}).value();
      }
    });
    require(sum == each * Int(operations), "the sum");
  };
}

const auto merged = [](JobBuilder &job, std::size_t count, auto add) {
  source(job, "a", count / 2)
      .merge(source(job, "b", count / 4), source(job, "c", count / 4))
      .rebalance("all", 1)
      .sink(add)
      .value();
};

const auto two_consumers = [](JobBuilder &job, std::size_t count, auto add) {
  const auto shared = source(job, "sales", count).outputs().value();
  for (const char *name : {"first", "second"}) flow(job, name, 1, shared).sink(add).value();
};

// Every sale is held against the last rule, and passes.
struct Limit : Operator<Sale, Sale>, BroadcastState<Int> {
  void process_broadcast(const Sale &rule, Int &least, Output<Sale> &) { least = rule.amount; }
  void process(const Sale &it, Output<Sale> &out) {
    if (it.amount >= broadcast_state()) out.emit(it);
  }
};

const auto with_rules = [](JobBuilder &job, std::size_t count, auto add) {
  const auto rules = source(job, "rules", count / 512).broadcast();
  source(job, "sales", count).add("limit", Limit(), rules).sink(add).value();
};

void counter(Meter &meter, std::size_t operations) {
  auto chain =
      sales(operations)
          .flat_map<Int>([sold = CounterMetric("sold")](const Sale &it, auto &out) mutable {
            sold.add(std::uint64_t(it.amount), out);
          });
  const Stream stream = chain.stream().value();
  meter.count([&] { chain.run().check(); });
  double sold = 0;
  auto read = [&](const Metric &it) { sold += it.label("metric") == "sold" ? it.value : 0; };
  stream.control().metrics()->each(read).check();
  require(sold == double(operations), "the counter");
}

const bool added = add_case("cpp-union", stepped(merged)) &&
                   add_case("cpp-two-consumers", stepped(two_consumers, 2)) &&
                   add_case("cpp-broadcast-state", stepped(with_rules)) &&
                   add_case("cpp-counter", counter);

}  // namespace
