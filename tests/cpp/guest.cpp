// Tasks in their host: stopping, signals, cores, and destructors that call back.

#include <signal.h>

#include "support.hpp"

TEST_CASE("a stop runs the accepted mail of an attached mailbox") {
  int count = 0;
  const auto body = [&](Environment &environment) {
    auto mailbox = Mailbox<int>::over(count).value();
    environment.attach(mailbox.control());
    for (int n = 0; n < 10; n++) OK(mailbox.sender()->post([](int &count) { count++; }));
    environment.task().stop();
    CHECK_EQ(mailbox.run().value(), COREPOST_PROGRESS_FINISHED);
  };
  OK(Task::spawn({}, body)->join(patience));
  CHECK_EQ(count, 10);
}

TEST_CASE("a state's destructor may call its mailbox's context") {
  struct State {
    ~State() { *answer = corepost_context_suspend(context); }
    corepost_context *context;
    corepost_status *answer;
  };
  corepost_status answer = COREPOST_OK;
  {
    auto mailbox = Mailbox<State>::create().value();
    OK(mailbox.enter([&](State &state, Context<State> &context) {
      state.context = context.native();
      state.answer = &answer;
    }));
  }
  CHECK_EQ(answer, COREPOST_WRONG_STATE);
}

TEST_CASE("the host chooses a task's signals and cores") {
#ifdef _WIN32
  FAILS(Task::spawn(TaskOptions().blocked_signals({SIGINT}), [](Environment &) {}), UNSUPPORTED,
        "signals");
#else
  const auto blocks_interrupt = [](const TaskOptions &options) {
    sigset_t mask;
    const auto body = [&](Environment &) { pthread_sigmask(SIG_SETMASK, nullptr, &mask); };
    OK(Task::spawn(options, body)->join(patience));
    return sigismember(&mask, SIGINT) == 1;
  };
  CHECK(blocks_interrupt(TaskOptions()));
  CHECK(blocks_interrupt(TaskOptions().blocked_signals({SIGINT})));
  CHECK(!blocks_interrupt(TaskOptions().blocked_signals({})));
#endif

  const std::vector<std::int64_t> one = {allowed_cores()->back()};
  OK(set_allowed_cores(one));
  CHECK(allowed_cores().value() == one);
  OK(set_allowed_cores({}));
}
