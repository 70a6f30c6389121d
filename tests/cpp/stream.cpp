// Typed chains and jobs.

#include <future>
#include <thread>

#include "../c/system.h"
#include "support.hpp"

namespace {

using Text = std::string_view;

auto count_to(int last) {
  return from_source<int>("numbers", [last, next = std::make_unique<int>(1)](Output<int> &out) {
    *next <= last ? out.emit((*next)++) : out.end_input();
  });
}

/// Notes each call, and keeps the total of its records in checkpoints.
struct Total : Operator<int, int> {
  explicit Total(std::string &log) : log(log) {}

  void process(int n, Output<int> &out) {
    total += n;
    out.register_timer({COREPOST_EVENT_TIME, out.meta().timestamp, "key", out.meta().key_hash});
  }
  void initialize(Snapshot saved, Output<int> &) {
    if (saved) total = std::stoi(std::string(saved.state()));
    log += "initialize ";
  }
  void open(Output<int> &) { log += "open "; }
  void on_watermark(std::int64_t, Output<int> &) { log += "watermark "; }
  void on_idle(bool idle, Output<int> &) { log += idle ? "idle " : "active "; }
  void on_timer(const KeyedTimer &timer, Output<int> &out) {
    log += std::string(timer.key) + "@" + std::to_string(timer.time) + " ";
    out.emit(total);
  }
  void prepare_snapshot(std::uint64_t id, Output<int> &) { note("prepare", id); }
  Status snapshot(const SnapshotWriter &writer, Output<int> &) {
    return writer.append(std::to_string(total));
  }
  void checkpoint_complete(std::uint64_t id, Output<int> &) { note("complete", id); }
  void checkpoint_aborted(std::uint64_t id, Output<int> &) { note("aborted", id); }
  void end_input(Output<int> &) { log += "end "; }
  void finish(Output<int> &) { log += "finish "; }
  void close(Output<int> &) { log += "close"; }

  void note(const char *what, std::uint64_t id) { log += what + std::to_string(id) + " "; }

  std::string &log;
  int total = 0;
};

auto totalling(std::string &log) {
  return from_input<int>().add("total", Total(log)).sink([&log](int total, const Meta &meta) {
    log += "=" + std::to_string(total) + "@" + std::to_string(meta.timestamp) + " ";
  });
}

/// Counts words by key group, and hands its counts over at the end.
struct Counter : Operator<Text> {
  using Counts = std::map<std::string, int>;

  explicit Counter(Counts &result) : result(result) {}

  void process(Text word, Output<void> &) { counts[std::string(word)]++; }
  Status initialize(Snapshot saved, Output<void> &) {
    return saved.each_key_group([&](std::uint32_t, Text letters) {
      for (char letter : letters) counts[{letter}]++;
    });
  }
  void snapshot(const SnapshotWriter &writer, Output<void> &out) {
    for (auto &[word, count] : counts) {
      OK(writer.append_keyed(out.key_group(key_hash(word)), std::string(count, word.at(0))));
    }
  }
  void finish(Output<void> &) { result = counts; }

  Counts counts, &result;
};

/// Counts the letters of `text` at this parallelism, and returns the final checkpoint's bytes.
std::string count_letters(Text text, std::vector<Counter::Counts> &results, Text restored = {}) {
  Inlet<Text> inlet;
  std::string stored;
  auto builder = JobBuilder::create().value();
  const auto split = [](Text line, Output<Text> &out) {
    for (const char &letter : line) out.emit({&letter, 1});
  };
  auto reader = from_inlet("text", inlet).flat_map<Text>(split).key_by([](Text it) { return it; });
  const auto reading = builder.add("read", std::move(reader).outputs()).value();
  const auto counting = builder.add("count", results.size(), [&](std::size_t subtask) {
    return from_input<Text>().add("counter", Counter(results[subtask]));
  });
  OK(builder.connect(reading, counting.value(), COREPOST_EDGE_BY_KEY));
  if (!restored.empty()) OK(builder.restore(Checkpoint::from_bytes(restored).value()));
  OK(builder.on_checkpoint([&](const Result<Checkpoint> &taken, const Coordinator &coordinator) {
    stored = taken->bytes();
    return coordinator.confirm(taken->id());
  }));

  const Job job = builder.submit(Executor::create(8).value()).value();
  OK(inlet.push(text, {}, text.size()));
  inlet.end();
  OK(job.join(patience));
  CHECK_EQ(job.tasks()->size(), 1 + results.size());
  CHECK_EQ(job.stream(reading)->counters().records_out, text.size());
  return stored;
}

}  // namespace

TEST_CASE("records change type from stage to stage, as bytes or by pointer") {
  struct Pair {
    char small;
    long double wide;
  };
  std::string log;
  OK(count_to(6)
         .filter([](int n) { return n % 2 == 0; })
         .map([](int n) {
           return Pair{'p', n * 1.5L};
         })
         .map([](const Pair &it) { return it.small + std::to_string(static_cast<int>(it.wide)); })
         .filter([](const std::string &text) { return text != "p6"; })
         .map([](const std::string &text) { return std::make_unique<std::string>(text); })
         .key_by([](const auto &pointer) { return *pointer; })
         .flat_map<Text>([](const auto &pointer, Output<Text> &out) {
           CHECK_EQ(out.meta().key_hash, key_hash(*pointer));
           out.emit(*pointer);
           out.emit({});
         })
         .sink([&log, end = std::make_unique<char>(',')](Text text) { (log += text) += *end; })
         .run());
  CHECK_EQ(log, "p3,,p9,,");
}

TEST_CASE("keys hash as in Java, and records count for what they hold") {
  CHECK_EQ(key_hash("hello"), 99162322);
  CHECK_EQ(key_hash(-2), -2);
  CHECK_EQ(key_hash(std::int64_t{-2}), 1);
  using Batch = std::vector<int>;
  const auto batch = std::make_shared<const Batch>(100);
  CHECK_EQ(RecordSize<std::shared_ptr<const Batch>>()(batch), sizeof batch + sizeof(Batch) + 400);
}

TEST_CASE("a later stage's failure ends the chain, though nobody passes it on") {
  int seen = 0;
  const auto thrice = [](int n, Output<int> &out) {
    for (int copy = 0; copy < 3; copy++) out.emit(n);
  };
  const auto refuse = [&](int) { return ++seen == 2 ? Status::failure("disk full") : Status(); };
  FAILS(count_to(9).flat_map<int>(thrice).sink(refuse).run(), FAILED, "disk full");
  CHECK_EQ(seen, 2);
}

TEST_CASE("a stage that cannot be added fails the chain's use, and is destroyed") {
  const auto token = std::make_shared<int>();
  auto chain = from_input<int>(MailboxOptions().capacity(0)).sink([token](int) {});
  FAILS(chain.start(), INVALID_ARGUMENT, "capacity");
  FAILS(chain.spawn(), INVALID_ARGUMENT, "capacity");
  FAILS(JobBuilder::create()->add("chain", std::move(chain)), INVALID_ARGUMENT, "capacity");
  CHECK_EQ(token.use_count(), 1);
}

TEST_CASE("the host drives a chain through an operator's whole life, and restores it") {
  std::string log;
  auto chain = totalling(log);
  OK(chain.start());
  OK(chain.push(5, Meta().at(10)));
  OK(chain.push(7, Meta().at(20)));
  OK(chain.push_watermark(15));
  OK(chain.push_idle(true));
  const Checkpoint saved = chain.snapshot(1)->wait().value();
  OK(chain.checkpoint_complete(1));
  OK(chain.checkpoint_aborted(2));
  OK(chain.close());
  CHECK_EQ(log, "initialize open key@10 =12@10 watermark idle prepare1 complete1 aborted2 close");

  log.clear();
  chain = totalling(log);
  OK(chain.restore(saved));
  OK(chain.start());
  OK(chain.end_input());
  OK(chain.close());
  CHECK_EQ(log, "initialize open watermark key@20 =12@20 watermark end finish close");
}

TEST_CASE("an operator's mail gets the operator and its output") {
  std::string log;
  auto chain = totalling(log);
  FAILS(chain.sender<Counter>("total"), FAILED, "another type");
  FAILS(chain.sender<Total>("other"), NOT_FOUND, "other");
  const auto sender = chain.sender<Total>("total").value();
  OK(chain.start());
  OK(sender.post([](Total &total, Output<int> &out) {
    const auto later = [](Total &total, Output<int> &out) { out.emit(total.total, Meta().at(1)); };
    total.total = 3;
    return out.context(total).schedule(Timer::after(0s), later).status();
  }));
  auto answer = sender.ask([](Total &total) { return total.total; });
  OK(chain.step());
  CHECK_EQ(answer.get().value(), 3);
  CHECK_EQ(log, "initialize open =3@1 ");
}

TEST_CASE("the host's event loop drives a whole stream task") {
  Inlet<int> inlet;
  InletOptions limits;
  limits.capacity = 2;
  int sum = 0;
  auto chain = from_inlet("numbers", inlet, limits).sink([&](int n) { sum += n; });
  OK(chain.start());
  std::thread producer([inlet = std::move(inlet)] {
    for (int n = 1; n <= 1000; n++) OK(inlet.push(n));
  });
  const auto descriptor = chain.descriptor().value();
  for (Step step; !step.has_ended(); step = chain.step({4}).value()) {
    if (!step.has_more()) REQUIRE(is_readable(descriptor, 60'000));
  }
  producer.join();
  CHECK_EQ(sum, 500'500);
}

TEST_CASE("a record that an inlet refuses is still the caller's") {
  Inlet<std::unique_ptr<int>> inlet;
  InletOptions limits;
  limits.capacity = 1;
  int sum = 0;
  auto chain = from_inlet("boxes", inlet, limits).sink([&](auto &box) { sum += *box; });
  OK(inlet.push(std::make_unique<int>(1)));
  auto box = std::make_unique<int>(2);
  FAILS(inlet.try_push(std::move(box)), FULL, "full");
  FAILS(inlet.push(std::move(box), 1ms), TIMED_OUT, "timed out");
  REQUIRE(box != nullptr);
  const Task task = chain.spawn().value();
  OK(inlet.push(std::move(box)));
  inlet.end();
  OK(task.join(patience));
  CHECK_EQ(sum, 3);
}

TEST_CASE("requests complete on other threads, in order, or fail the task if they are dropped") {
  std::vector<std::future<void>> requests;
  const auto look_up = [&](int n, Completer<std::string> completer) {
    requests.push_back(std::async(std::launch::async, [n, it = std::move(completer)]() mutable {
      OK(it.push(std::to_string(n)));
      it.finish();
    }));
  };
  std::string log;
  OK(count_to(9).async<std::string>(look_up).sink([&](auto &text) { log += text; }).run());
  CHECK_EQ(log, "123456789");

  const auto forget = [](int, Completer<int>) {};
  FAILS(count_to(1).async<int>(forget).sink([](int) {}).run(), FAILED, "completer");
}

TEST_CASE("a job is checkpointed by key, and restored at another parallelism") {
  std::vector<Counter::Counts> before(2), after(3);
  const std::string stored = count_letters("abracadabra", before);
  CHECK_EQ(Checkpoint::from_bytes(stored)->snapshot("text")->position(), 11);
  count_letters("bar", after, stored);

  Counter::Counts all;
  for (auto &counts : after) all.merge(counts), CHECK(counts.empty());
  CHECK(all == Counter::Counts{{"a", 6}, {"b", 3}, {"c", 1}, {"d", 1}, {"r", 3}});
}

TEST_CASE("an object is shared by the tasks that read it, and destroyed after the last") {
  using Batch = std::vector<int>;
  JobOptions options;
  options.buffers = 2;
  options.buffer_size = 256;
  auto builder = JobBuilder::create(options).value();
  int sums[3] = {};
  auto batches = count_to(500).map([](int n) { return Batch(4, n); }).outputs();
  const auto reading = builder.add("read", std::move(batches));
  const auto summing = builder.add("sum", 3, [&](std::size_t subtask) {
    return from_input<Batch>().sink([&sum = sums[subtask]](const Batch &it) { sum += it.back(); });
  });
  OK(builder.connect(reading.value(), summing.value(), COREPOST_EDGE_BROADCAST));
  FAILS(builder.submit(Executor::create(3).value()), NO_FREE_SLOT, "slot");
  OK(builder.submit(Executor::create(4).value())->join(patience));
  for (int sum : sums) CHECK_EQ(sum, 125'250);
}

TEST_CASE("the options for back-pressure reach the library, and a timeout names its task") {
  FAILS(JobBuilder::create(JobOptions().drain_time(0s)), INVALID_ARGUMENT, "drain time");
  auto builder = JobBuilder::create(JobOptions().max_watermark_drift(10ms)).value();
  Inlet<int> inlets[2];
  const auto reading = builder.add("read", 2, [&](std::size_t subtask) {
    return from_inlet("in", inlets[subtask], InletOptions().drain_time(100ms)).outputs();
  });
  const auto dropping = builder.add("drop", from_input<int>().sink([](int) {}));
  OK(builder.connect(reading.value(), dropping.value(), COREPOST_EDGE_REBALANCE));
  HostedJob job = builder.take_chains().value();
  FAILS(job.coordinator.take(0s), TIMED_OUT, "task \"read/1\"");
  OK(job.chains[0].start());
  OK(inlets[0].push_watermark(50));
  int accepted = 0;
  for (; accepted < 100 && inlets[0].try_push(1); accepted++) OK(job.chains[0].step());
  CHECK_LT(accepted, 20);
}

TEST_CASE("destroying a job ends its input and waits") {
  Inlet<int> inlet;
  int sum = 0;
  auto builder = JobBuilder::create().value();
  OK(builder.add("sum", from_inlet("numbers", inlet).sink([&](int n) { sum += n; })));
  {
    const Job job = builder.submit(Executor::create(1).value()).value();
    OK(inlet.push(4));
    OK(job.coordinator().confirm(job.coordinator().take(patience)->id()));
    OK(inlet.push(5));
  }
  CHECK_EQ(sum, 9);
}

TEST_CASE("a record that a paused chain refuses can be pushed again") {
  using Box = std::unique_ptr<int>;
  struct Pausing : Operator<Box> {
    void process(const Box &, Output<void> &out) { out.pause_input(); }
  };
  auto chain = from_input<Box>().add("pausing", Pausing());
  const auto sender = chain.sender<Pausing>("pausing").value();
  OK(chain.start());
  OK(chain.push(std::make_unique<int>(1)));
  auto box = std::make_unique<int>(2);
  CHECK_EQ(chain.push(std::move(box)).code(), COREPOST_WOULD_BLOCK);
  CHECK(box != nullptr);
  OK(sender.post([](Pausing &, Output<void> &out) { out.resume_input(); }));
  OK(chain.step());
  OK(chain.push(std::move(box)));
  CHECK(box == nullptr);
}

TEST_CASE("a record may be larger than the stack, and is aligned for its type") {
  struct alignas(256) Frame {
    char pixels[4 << 20];
  };
  const auto frame = std::make_unique<Frame>();
  std::end(frame->pixels)[-1] = 'z';
  Inlet<Frame> inlet;
  int seen = 0;
  const auto check = [&](const Frame &it) {
    seen += reinterpret_cast<std::uintptr_t>(&it) % alignof(Frame) == 0;
    return std::end(it.pixels)[-1] == 'z';
  };
  auto chain = from_inlet("frames", inlet).filter(check).sink([&](auto &it) { check(it); });
  const Task task = chain.spawn(TaskOptions().stack_size(2 << 20)).value();
  OK(inlet.push(*frame));
  inlet.end();
  OK(task.join(patience));
  CHECK_EQ(seen, 2);
}

TEST_CASE("an operator inside another gets no context, whose callbacks would mistake the two") {
  struct Inner : Operator<int> {
    Status arm(Output<void> &out) {
      return out.context(*this).schedule(Timer::after(0s), [](Inner &) {}).status();
    }
  };
  struct Outer : Operator<int> {
    Status process(int, Output<void> &out) { return inner.arm(out); }
    Inner inner;
  };
  FAILS(count_to(1).add("outer", Outer()).run(), INVALID_ARGUMENT, "context");
}

TEST_CASE("a stage passes on the record that it was lent, without a copy") {
  using Box = std::unique_ptr<int>;
  const auto box = [](int n) { return std::make_unique<int>(n); };
  const auto surround = [&](const Box &it, Output<Box> &out) {
    out.emit(it);
    out.emit(box(0));
    out.emit(it, Meta().at(1));
  };
  std::string log;
  const auto note = [&](const Box &it) { log += std::to_string(*it); };
  OK(count_to(2).map(box).flat_map<Box>(surround).sink(note).run());
  CHECK_EQ(log, "101202");

  const Box other = box(3);
  const auto substitute = [&](int, Output<Box> &out) { out.emit(other); };
  FAILS(count_to(1).flat_map<Box>(substitute).sink(note).run(), FAILED, "move-only");
}

TEST_CASE("a later stage that fails under a question ends the task") {
  std::string log;
  Inlet<int> inlet;
  const auto refuse = [](int) { return Status::failure("disk full"); };
  auto chain = from_inlet("numbers", inlet).add("total", Total(log)).sink(refuse);
  const auto sender = chain.sender<Total>("total").value();
  const Task task = chain.spawn().value();
  FAILS(sender.call([](Total &, Output<int> &out) { out.emit(1); }), FAILED, "disk full");
  inlet.end();
  FAILS(task.join(patience), FAILED, "disk full");
}

TEST_CASE("a vertex of another job cannot connect chains of different types") {
  auto builder = JobBuilder::create().value(), other = JobBuilder::create().value();
  const auto numbers = builder.add("numbers", count_to(1).outputs()).value();
  OK(builder.add("floats", from_input<float>().sink([](float) {})));
  OK(other.add("numbers", count_to(1).outputs()));
  const auto foreign = other.add("ints", from_input<int>().sink([](int) {})).value();
  FAILS(builder.connect(numbers, foreign, COREPOST_EDGE_FORWARD), FAILED, "another job");
}

TEST_CASE("a hosted chain that may wait takes more requests than it has room for") {
  AsyncOptions options;
  options.capacity = 1;
  std::vector<std::future<void>> requests;
  const auto look_up = [&](int n, Completer<int> completer) {
    requests.push_back(std::async(std::launch::async, [n, it = std::move(completer)]() mutable {
      OK(it.push(n));
      it.finish();
    }));
  };
  const auto count = [](int last, Output<int> &out) {
    for (int n = 1; n <= last; n++) out.emit(n);
  };
  int sum = 0;
  auto chain = from_input<int>().flat_map<int>(count).async<int>(look_up, options).sink([&](int n) {
    sum += n;
  });
  OK(chain.start());
  OK(chain.allow_waiting());
  OK(chain.push(10));
  CHECK_GE(sum, 45);
  OK(chain.close());
  std::thread([gone = std::move(chain)]() mutable {
    OK(Status::of(corepost_chain_free(gone.release())));
  }).join();
}

TEST_CASE("a listener's checkpoint is confirmed later, by a coordinator that outlives the job") {
  std::promise<std::pair<std::uint64_t, Coordinator>> told;
  auto heard = told.get_future();
  auto builder = JobBuilder::create().value();
  OK(builder.add("numbers", count_to(1).sink([](int) {})));
  OK(builder.on_checkpoint([&](const Result<Checkpoint> &taken, const Coordinator &coordinator) {
    told.set_value({taken->id(), coordinator.clone().value()});
  }));
  Job job = builder.submit(Executor::create(1).value()).value();
  const Coordinator kept = job.coordinator();
  const auto [id, coordinator] = heard.get();
  OK(coordinator.confirm(id));
  OK(job.join(patience));
  job = Job();
  CHECK_EQ(kept.trigger().code(), COREPOST_DECLINED);
}

TEST_CASE("a checkpoint is listed, split by key group and merged again") {
  std::vector<Counter::Counts> counts(2);
  const Checkpoint whole = Checkpoint::from_bytes(count_letters("abc", counts)).value();
  std::map<std::string, std::size_t> operators;
  OK(whole.each_operator([&](const char *name, std::size_t copies) { operators[name] = copies; }));
  CHECK(operators == decltype(operators){{"counter", 2}, {"text", 1}});
  FAILS(whole.each_operator([](auto...) { return Status::failure("enough"); }), FAILED, "enough");

  std::vector<Checkpoint> parts;
  OK(whole.split([&](int, const Checkpoint &part) { parts.push_back(part.clone().value()); }));
  REQUIRE_EQ(parts.size(), 4);
  for (std::size_t next = 1; next < parts.size(); next++) OK(parts[0].merge(parts[next]));
  CHECK(parts[0].bytes() == whole.bytes());
}

TEST_CASE("the host runs a job's chains on threads of its own") {
  auto builder = JobBuilder::create().value();
  int sums[2] = {};
  const auto reading = builder.add("read", count_to(100).outputs());
  const auto summing = builder.add("sum", 2, [&](std::size_t subtask) {
    return from_input<int>().sink([&sum = sums[subtask]](int n) { sum += n; });
  });
  FAILS(builder.take_chains(), INVALID_ARGUMENT, "read");
  OK(builder.connect(reading.value(), summing.value(), COREPOST_EDGE_REBALANCE));
  HostedJob job = builder.take_chains().value();
  std::vector<std::thread> threads;
  for (auto &chain : job.chains) threads.emplace_back([&chain] { OK(chain.run()); });
  for (auto &thread : threads) thread.join();
  CHECK_EQ(sums[0] + sums[1], 5050);
}

#if __cpp_exceptions
TEST_CASE("an exception in any stage reaches join") {
  const auto throws = [](int) -> int { throw std::runtime_error("bad record"); };
  const auto ignore = [](int) {};
  FAILS(count_to(1).map(throws).sink(ignore).spawn()->join(patience), FAILED, "bad record");
  FAILS(count_to(1).filter(throws).sink(ignore).run(), FAILED, "bad record");
  FAILS(count_to(1).key_by(throws).sink(ignore).run(), FAILED, "bad record");
  const auto request = [&](int n, Completer<int>) { throws(n); };
  FAILS(count_to(1).async<int>(request).sink(ignore).run(), FAILED, "bad record");

  auto builder = JobBuilder::create().value();
  OK(builder.add("doomed", count_to(1).sink([&](int n) { throws(n); })));
  const Job job = builder.submit(Executor::create(1).value()).value();
  FAILS(job.join(patience), FAILED, "bad record");
  CHECK_EQ(std::string(job.failed_task()->name()), "doomed/0");
}

TEST_CASE("an exception that destroys the last inlet cancels the chain") {
  Inlet<int> inlet;
  auto chain = from_inlet("in", inlet).sink([](int) {});
  const auto produce = [](Inlet<int>) { throw std::runtime_error("halfway"); };
  CHECK_THROWS(produce(inlet.clone().value()));
  OK(inlet.push(1));
  CHECK_THROWS([&] {
    const Inlet<int> last = std::move(inlet);
    throw std::runtime_error("halfway");
  }());
  FAILS(chain.run(), CANCELLED, "");
}
#endif

TEST_CASE("many records are pushed at once") {
  long sum = 0;
  auto chain = from_input<int>().sink([&](int n) { sum += n; });
  const std::vector<int> ones(1000, 1);
  std::size_t accepted;
  OK(chain.start());
  OK(chain.push_many(ones.data(), ones.size(), nullptr, &accepted));
  CHECK_EQ(accepted, 1000);
  CHECK_EQ(sum, 1000);
}
