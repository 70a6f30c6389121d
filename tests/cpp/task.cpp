// Tasks and executors.

#include <future>
#include <numeric>
#include <thread>

#include "../c/system.h"
#include "support.hpp"

TEST_CASE("a pinned task owns its state, and several threads feed and ask it") {
  using Numbers = std::vector<int>;
  const auto core = allowed_cores()->back();
  std::vector<corepost_task_state> states;
  auto mailbox = Mailbox<Numbers>::create(MailboxOptions().capacity(4), 1, 1000).value();
  const auto sender = mailbox.sender().value();
  const auto listener = [&](const Task &, corepost_task_state state) { states.push_back(state); };
  Task task = mailbox.spawn(TaskOptions("numbers").core(core).on_state(listener)).value();
  CHECK_EQ(mailbox.native(), nullptr);
  CHECK_EQ(std::string(task.name()), "numbers");

  const auto feed = [&] {
    for (int n = 1; n <= 500; n++) {
      OK(sender.post([n](Numbers &all) { all.push_back(n); }));
      OK(sender.post([n = std::make_unique<int>(n)](Numbers &all) { all.push_back(*n); }));
    }
  };
  std::thread other(feed);
  feed();
  other.join();
  const Numbers all = sender.call([](Numbers &all) { return all; }, patience).value();
  CHECK_EQ(std::accumulate(all.begin(), all.end(), 0), 1000 + 4 * 125'250);
  CHECK(sender.call([core] { return is_pinned_to(core); }).value());

  task.stop();
  OK(task.join(patience));
  CHECK(states == decltype(states){COREPOST_TASK_DEPLOYING, COREPOST_TASK_INITIALIZING,
                                   COREPOST_TASK_RUNNING, COREPOST_TASK_FINISHED});
}

TEST_CASE("destroying a task runs its mail and waits, unless it is shared or detached") {
  int count = 0;
  auto mailbox = Mailbox<int>::over(count).value();
  const auto sender = mailbox.sender().value();
  Task shared;
  {
    const Task task = mailbox.spawn().value();
    OK(task.share());
    shared = task.share().value();
    for (int n = 0; n < 100; n++) OK(sender.post([](int &count) { count++; }));
  }
  CHECK_EQ(count, 100);
  CHECK_EQ(shared.state(), COREPOST_TASK_FINISHED);

  Task detached = Mailbox<>::create()->spawn().value();
  shared = detached.share().value();
  detached.detach();
  shared.cancel();
  FAILS(shared.join(patience), CANCELLED, "cancelled");
}

TEST_CASE("a refused spawn leaves the mailbox with its caller") {
  auto mailbox = Mailbox<>::create().value();
  const auto refuse = [] { return Status::failure("no real-time priority"); };
  FAILS(mailbox.spawn(TaskOptions().on_start(refuse)), FAILED, "no real-time priority");
  FAILS(mailbox.spawn(TaskOptions().core(1 << 20)), INVALID_ARGUMENT, "core");
  OK(mailbox.spawn());
}

TEST_CASE("an executor runs lambdas in its slots") {
  const auto executor = Executor::create(2).value();
  std::promise<std::string> heard;
  OK(executor.define("wait", [&](Environment &environment) {
    auto mailbox = Mailbox<>::create().value();
    environment.attach(mailbox.control());
    heard.set_value(std::string(environment.argument()));
    return mailbox.run().status();
  }));
  const Task named = executor.submit(TaskOptions("first"), "wait", "hello").value();
  CHECK_EQ(heard.get_future().get(), "hello");
  CHECK(executor.tasks()->at(0) == named);

  const auto spawn = [&] {
    auto body = [held = std::make_unique<int>()](Environment &environment) {
      while (!environment.should_end()) std::this_thread::yield();
    };
    return Task::spawn({}, std::move(body), &executor);
  };
  const Task second = spawn().value();
  FAILS(spawn(), NO_FREE_SLOT, "slot");
  OK(executor.shutdown(patience));
  FAILS(named.join(), CANCELLED, "cancelled");
}

TEST_CASE("a registered function is destroyed after the last of the tasks that share it") {
  std::promise<void> destroyed;
  std::shared_ptr<int> shared(new int(7), [&](int *it) { delete it, destroyed.set_value(); });
  auto executor = Executor::create(2).value();
  OK(executor.define("read", [shared = std::move(shared)](Environment &environment) {
    while (!environment.should_end()) std::this_thread::yield();
    return *shared == 7 ? Status() : Status::failure("destroyed too soon");
  }));
  const Task tasks[] = {executor.submit({}, "read").value(), executor.submit({}, "read").value()};
  executor = {};
  for (const Task &task : tasks) task.stop();
  for (const Task &task : tasks) OK(task.join(patience));
  destroyed.get_future().wait();
}

#if __cpp_exceptions
TEST_CASE("an exception fails the task, and its text reaches join") {
  const auto throws = [](auto &&...) { throw std::logic_error("the book is crossed"); };
  auto mailbox = Mailbox<>::create().value();
  OK(mailbox.sender()->post(throws));
  FAILS(mailbox.spawn()->join(patience), FAILED, "the book is crossed");
  FAILS(Task::spawn({}, throws)->join(patience), FAILED, "the book is crossed");
  FAILS(Mailbox<>::create()->spawn(TaskOptions().on_state(throws))->join(patience), FAILED,
        "the book is crossed");
}
#endif
