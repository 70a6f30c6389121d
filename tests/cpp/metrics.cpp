// Metrics and the watchdog.

#include <atomic>
#include <future>

#include "support.hpp"

TEST_CASE("a watchdog and the metrics find a stuck lambda") {
  std::promise<std::string> found;
  std::promise<void> release;
  const auto on_stall = [&, is_told = false](const Stall &stall) mutable {
    // On a busy machine, what comes before the mail can stall too.
    if (stall.function && !std::exchange(is_told, true)) found.set_value(stall.text);
  };
  const auto watchdog = Watchdog::start(2ms, on_stall).value();
  auto mailbox = Mailbox<>::create(MailboxOptions().sample_every(1)).value();
  const auto sender = mailbox.sender().value();
  OK(sender.post([&] { release.get_future().wait(); }));
  OK(sender.post([] {}));
  const Task task = mailbox.spawn(TaskOptions("book").watchdog(watchdog)).value();
  CHECK_EQ(doctest::String(found.get_future().get().c_str()),
           doctest::Contains("in a mail of class 1: the function at 0x"));

  std::string deep;
  OK(task.metrics()->each([&](const Metric &metric) {
    if (metric.name == std::string_view("corepost_queue_depth") && metric.value == 1)
      ((deep += metric.label("task")) += metric.label("class")) += metric.label("absent");
  }));
  CHECK_EQ(deep, "book1");
  release.set_value();
  OK(sender.control().flush(patience));

  const auto labelled = sender.control().metrics()->with_label("shard", "a").value();
  const std::string text = labelled.join(task.metrics().value())->prometheus().value();
  const std::string runs = R"(run_seconds_count{task="book",class="1",queue="mail")";
  CHECK_NE(text.find(runs + ",shard=\"a\"} 2\n"), text.npos);
  CHECK_NE(text.find(runs + "} 2\n"), text.npos);
  FAILS(labelled.each([](const Metric &) { return Status::failure("enough"); }), FAILED, "enough");
  FAILS(Metrics().prometheus(), INVALID_ARGUMENT, "null");
}

TEST_CASE("a job's watchdog names a stuck operator, and its metrics show the full inlet") {
  std::promise<void> found, release;
  std::atomic<bool> is_stuck = false;
  const auto on_stall = [&](const Stall &stall) {
    const std::string_view text = stall.text;
    if (text.find("task \"work/0\"") == 0 && text.find("in a record") != text.npos &&
        is_stuck.exchange(false))
      found.set_value();
  };
  const auto watchdog = Watchdog::start(2ms, on_stall).value();
  auto builder = JobBuilder::create(JobOptions().watchdog(watchdog)).value();
  Inlet<int> inlet;
  OK(builder.add("work", from_inlet("in", inlet).sink([&](int n) {
    if (n == 0) is_stuck = true, release.get_future().wait();
  })));
  const Job job = builder.submit(Executor::create(1).value()).value();
  OK(inlet.push(0));
  found.get_future().wait();
  while (inlet.try_push(1)) continue;
  const std::string text = job.metrics()->prometheus().value();
  release.set_value();
  CHECK_NE(text.find(R"(fill_ratio{task="work/0",input="0",from=""} 1)"), text.npos);
  CHECK_NE(text.find("\ncorepost_checkpoints_failed_total 0\n"), text.npos);
}

TEST_CASE("a flow samples the chain after by_key") {
  struct Ignore : KeyedOperator<int, int, int> {
    void process(int, const Key &, Output<int> &) {}
  };
  auto builder = JobBuilder::create().value();
  Inlet<int> inlet;
  OK(flow(builder, "read", 1, [&](std::size_t) { return from_inlet("in", inlet); })
         .by_key(2, [](int n) { return n; })
         .mailbox(MailboxOptions().sample_every(1))
         .add("ignore", Ignore())
         .end());
  const Job job = builder.submit(Executor::create(3).value()).value();
  const std::string text = job.metrics()->prometheus().value();
  CHECK_NE(text.find("operator_run_seconds_count{task=\"ignore/1\""), text.npos);
  CHECK_EQ(text.find("operator_run_seconds_count{task=\"read/0\""), text.npos);
}
