// Flows that merge, branch and take rules, and what a host can see of them while they run.

#include <condition_variable>
#include <mutex>

#include "support.hpp"

namespace whole_flows {

using Text = std::string;

/// What the sinks of a job have seen, in no order.
class Seen {
 public:
  auto adder() {
    return [this](const Text &line) {
      const std::lock_guard<std::mutex> held(lock_);
      lines_.insert(line), added_.notify_all();
    };
  }

  /// Waits for so many lines, and takes them.
  Text take(std::size_t count) {
    std::unique_lock<std::mutex> held(lock_);
    added_.wait_for(held, patience, [&] { return lines_.size() >= count; });
    Text all;
    for (const Text &line : std::exchange(lines_, {})) all += line + ' ';
    return all;
  }

 private:
  std::mutex lock_;
  std::condition_variable added_;
  std::multiset<Text> lines_;
};

/// Each subtask emits the name and its number.
Flow<Text> named(JobBuilder &job, const Text &name, std::size_t parallelism) {
  return flow(job, name, parallelism, [&](std::size_t subtask) {
    return from_source<Text>(name, [=](Output<Text> &out) {
      out.emit(name + std::to_string(subtask)), out.end_input();
    });
  });
}

template <class T>
Flow<T> pushed(JobBuilder &job, const Text &name, Inlet<T> &inlet) {
  return flow(job, name, 1, [&](std::size_t) { return from_inlet(name, inlet); });
}

Flow<Text> with_subtask(Flow<Text> lines) {
  return std::move(lines).flat_map<Text>([](const Text &line, Output<Text> &out) {
    out.emit(line + '@' + std::to_string(out.subtask().index));
  });
}

Job submit(JobBuilder &job) { return job.submit(Executor::create(16).value()).value(); }

TEST_CASE("flows merge, and each that starts from a vertex gets all its records") {
  Seen forward, dealt, twice;
  auto job = JobBuilder::create().value();
  const auto shared = named(job, "a", 2).outputs().value();
  OK(with_subtask(flow(job, "forward", 2, shared)).sink(forward.adder()));
  OK(with_subtask(flow(job, "one", 1, shared).rebalance("dealt", 2))
         .map([](const Text &line) { return line.substr(2); })
         .sink(dealt.adder()));
  OK(flow(job, "left", 1, shared)
         .merge(flow(job, "right", 2, shared), named(job, "b", 3))
         .rebalance("all", 1)
         .sink(twice.adder()));
  OK(submit(job).join(patience));
  CHECK_EQ(forward.take(2), "a0@0 a1@1 ");
  CHECK_EQ(dealt.take(2), "@0 @1 ");
  CHECK_EQ(twice.take(7), "a0 a0 a1 a1 b0 b1 b2 ");
}

TEST_CASE("a merge of nothing, or with another job's flow, is refused") {
  auto job = JobBuilder::create().value(), other = JobBuilder::create().value();
  FAILS(MergedFlow<Text>({}).rebalance("all", 1).end(), FAILED, "no flow to merge");
  FAILS(named(job, "a", 1).merge(named(other, "b", 1)).rebalance("all", 1).end(), FAILED,
        "another job");
  FAILS(flow(job, "c", 1, Vertex<void, Outputs<int>>{0}).end(), FAILED, "another job");
}

/// Appends the sum of the rules to each word, and says "rule" for each of those.
struct Tagged : KeyedOperator<Text, Text, Text>, BroadcastState<std::vector<int>> {
  ValueState<int> visits{"visits"};
  CounterMetric words{"words"};
  GaugeMetric rules{"rules"};
  auto states() { return std::tie(visits); }

  void process_broadcast(int rule, std::vector<int> &all, Output<Text> &out) {
    all.push_back(rule);
    rules.set(double(all.size()), out), out.emit("rule");
  }
  void process(const Text &word, const Key &key, Output<Text> &out) {
    visits[key]++, words.add(1, out);
    Text line = word;
    for (int rule : broadcast_state()) line += std::to_string(rule);
    out.emit(line);
  }
};

/// Passes words on while its switch is on, and counts those in a list of its own.
struct Switched : Operator<Text, Text>, BroadcastState<bool> {
  static constexpr OperatorList<int> saved{"passed", COREPOST_SHARING_SPLIT};
  int passed = 0;

  void process_broadcast(int rule, bool &is_on, Output<Text> &out) {
    is_on = is_on || rule == 1, out.emit("switch");
  }
  void process(const Text &word, Output<Text> &out) {
    if (broadcast_state()) out.emit(word + '#' + std::to_string(++passed));
  }
  void initialize(Snapshot from, Output<Text> &) {
    for (int count : saved.restore(from).value()) passed += count;
  }
  Status snapshot(const SnapshotWriter &writer, Output<Text> &) {
    return saved.add(writer, passed);
  }
};

struct Service {
  Seen tagged, switched;
  Inlet<int> rules;
  Inlet<Text> words;
  Job job;

  Service(std::size_t parallelism, Checkpoint saved = {}) {
    auto builder = JobBuilder::create().value();
    const auto all = pushed(builder, "rules", rules).broadcast();
    const auto both = pushed(builder, "words", words).outputs().value();
    OK(flow(builder, "route", 1, both)
           .by_key(parallelism, [](const Text &word) { return word; })
           .add("tagged", Tagged(), all)
           .sink(tagged.adder()));
    OK(flow(builder, "plain", 1, both)
           .add("switched", Switched(), all.in_event_time())
           .sink(switched.adder()));
    OK(builder.restore(std::move(saved)));
    job = submit(builder);
  }
};

TEST_CASE("rules reach every subtask, and their state is restored at another parallelism") {
  Service first(2);
  OK(first.rules.push(1));
  CHECK_EQ(first.tagged.take(2) + first.switched.take(1), "rule rule switch ");
  OK(first.words.push("a"));
  CHECK_EQ(first.tagged.take(1) + first.switched.take(1), "a1 a#1 ");

  Service second(3, first.job.coordinator().take().value());
  OK(second.rules.push(2));
  CHECK_EQ(second.tagged.take(3) + second.switched.take(1), "rule rule rule switch ");
  for (const char *word : {"a", "b", "c", "d"}) OK(second.words.push(word));
  CHECK_EQ(second.tagged.take(4), "a12 b12 c12 d12 ");
  CHECK_EQ(second.switched.take(4), "a#2 b#3 c#4 d#5 ");
  CHECK(second.job.query("tagged", "a", &Tagged::visits).value() == 2);
  CHECK(second.job.query("tagged", "d", &Tagged::visits, patience).value() == 1);

  std::map<Text, double> sums;
  OK(second.job.metrics()->each([&](const Metric &it) {
    if (it.label("operator") == "tagged") sums[it.name + Text(it.label("metric"))] += it.value;
  }));
  CHECK_EQ(sums["corepost_operator_own_totalwords"], 4);
  CHECK_EQ(sums["corepost_operator_own_valuerules"], 3 * 2);
  CHECK_EQ(doctest::String(second.job.graphviz()->c_str()), doctest::Contains("tagged × 3"));
}

TEST_CASE("a query that cannot be answered says why, and leaves the job running") {
  struct Other : KeyedOperator<Text, Text, Text> {
    ValueState<int> visits{"visits"};
  };
  Service it(2);
  CHECK_FALSE(it.job.query("tagged", "absent", &Tagged::visits).value());
  FAILS(it.job.query("absent", "a", &Tagged::visits), NOT_FOUND, "absent");
  FAILS(it.job.query("tagged", "a", &Other::visits), FAILED, "another type");
  FAILS(it.job.query("words", "a", &Tagged::visits), INVALID_ARGUMENT, "takes no mail");
  FAILS(it.job.query<Tagged>("tagged", "a", [](auto &, auto &) { return Status::failure("no"); }),
        FAILED, "no");
#if __cpp_exceptions
  FAILS(it.job.query<Tagged>("tagged", "a", [](auto &, auto &) { throw std::range_error("far"); }),
        FAILED, "far");
#endif
  auto echo = [](const Tagged &, const Tagged::Key &key) { return *key; };
  CHECK_EQ(it.job.query<Tagged>("tagged", "a", echo).value(), "a");
  it.job.stop();
  OK(it.job.join(patience));
  FAILS(it.job.query("tagged", "a", &Tagged::visits), CLOSED, "");
}

TEST_CASE("an operator goes through its keys while it changes them") {
  struct Sweeper : KeyedOperator<int, int, Text> {
    ValueState<int> value{"value"};
    ListState<int> odd{"odd"};
    auto states() { return std::tie(value, odd); }

    void process(int number, const Key &own, Output<Text> &out) {
      if (number % 2) odd.push(own, number);
      if (number < 3) value[own] = number;
      if (number) return;
      each_key(out, [&](const Key &key) {
        out.emit(std::to_string(*key)), value.clear(key), odd.clear(key);
        with_key(*key + 10, out, [&](const Key &later) { value[later] = 1; });
      });
      CHECK_EQ(*own, 0);
    }
  };
  Seen seen;
  auto chain = from_input<int>()
                   .add_keyed(
                       "sweeper", [](int n) { return n; }, Sweeper())
                   .sink(seen.adder());
  OK(chain.start());
  for (int number : {1, 2, 3, 4, 0}) OK(chain.push(number));
  CHECK_EQ(seen.take(0), "0 1 2 3 ");
  OK(chain.push(0));
  CHECK_EQ(seen.take(0), "0 10 11 12 13 ");
}

TEST_CASE("a counter's bad name fails its task") {
  auto chain = from_input<int>().flat_map<int>(
      [nameless = CounterMetric("")](int, Output<int> &out) mutable { nameless.add(1, out); });
  OK(chain.start());
  FAILS(chain.push(1), INVALID_ARGUMENT, "1 to 256 characters");
}

TEST_CASE("a chain hashes enums, tuples and arrays as a flow does") {
  enum class Side { buy, sell };
  std::vector<std::int32_t> hashes;
  auto note = [&](int, const Meta &meta) { return hashes.push_back(meta.key_hash), true; };
  auto chain = from_input<int>()
                   .key_by([](int) { return Side::sell; })
                   .filter(note)
                   .key_by([](int n) { return std::make_tuple(n, Text("a")); })
                   .filter(note)
                   .key_by([](int n) {
                     return std::array<int, 2>{n, 1};
                   })
                   .filter(note);
  OK(chain.start());
  OK(chain.push(2));
  CHECK(hashes == std::vector<std::int32_t>{1, 2 * 31 + 'a', 2 * 31 + 1});
}

}  // namespace whole_flows
