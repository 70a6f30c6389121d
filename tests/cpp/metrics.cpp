// Metrics and the watchdog.

#include <future>

#include "support.hpp"

TEST_CASE("a watchdog and the metrics find a stuck lambda") {
  std::promise<std::string> found;
  std::promise<void> release;
  const auto on_stall = [&, is_told = false](const Stall &stall) mutable {
    if (!std::exchange(is_told, true)) found.set_value(stall.function ? stall.text : "");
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
