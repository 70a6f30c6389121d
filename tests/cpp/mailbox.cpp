// Lambdas as mail, questions, and the loop.

#include <array>
#include <limits>
#include <mutex>
#include <thread>

#include "../c/system.h"
#include "support.hpp"

namespace {

/// A mailbox over a text that its mail adds to.
struct Log {
  explicit Log(const MailboxOptions &options = {})
      : mailbox(Mailbox<std::string>::over(text, options).value()),
        sender(mailbox.sender().value()) {}

  std::string text;
  Mailbox<std::string> mailbox;
  Sender<std::string> sender;
};

auto add(char letter) {
  return [letter](std::string &text) { text += letter; };
}

}  // namespace

static_assert(!std::is_copy_constructible_v<Mailbox<>> && !std::is_copy_constructible_v<Task>);
static_assert(std::is_nothrow_move_assignable_v<Sender<int>>);

static_assert(Duration(3ms).ns() == 3'000'000);
static_assert(Duration(-1h).ns() == 0);
static_assert(Duration(std::chrono::duration<double, std::pico>(1)).ns() == 1);
static_assert(Duration(std::chrono::nanoseconds::max()).ns() == INT64_MAX);
static_assert(Duration(std::chrono::hours::max()).is_forever());
static_assert(
    Duration(std::chrono::duration<double>(std::numeric_limits<double>::max())).is_forever());
static_assert(forever.chrono() == std::chrono::nanoseconds::max());

TEST_CASE_FIXTURE(Log, "mail takes the state and the context, the state, or nothing") {
  OK(sender.post([](std::string &text, Context<std::string> &cx) { text += "ab"[cx.can_wait()]; }));
  OK(sender.post([](auto &text) { text += 'c'; }));
  OK(sender.post([this] { text += 'd'; }));
  OK(sender.post(+[](std::string &text) { text += 'e'; }));
  OK(sender.post([letter = 'e'](std::string &text) mutable { text += ++letter; }));
  OK(sender.with_class(COREPOST_URGENT)->post(add('!')));
  OK(mailbox.step());
  CHECK_EQ(text, "!acdef");
}

TEST_CASE("a small plain lambda lies in its slot, and a large one is allocated") {
  const auto of_size = [](auto bytes) {
    return [bytes](std::string &text) { text.append(bytes.size(), bytes.back()); };
  };
  std::array<char, 32> small{};
  std::array<char, 33> large{};
  small.fill('s');
  large.fill('l');

  Log strict(MailboxOptions().refuse_large());
  OK(strict.sender.post(of_size(small)));
  FAILS(strict.sender.post(of_size(large)), TOO_LARGE, "large");
  OK(strict.mailbox.step());
  CHECK_EQ(strict.text, std::string(32, 's'));

  Log lenient;
  OK(lenient.sender.post(of_size(large)));
  OK(lenient.mailbox.step());
  CHECK_EQ(lenient.text, std::string(33, 'l'));
}

TEST_CASE_FIXTURE(Log, "a mail that needs more alignment than a slot has gets it") {
  struct alignas(128) Wide {
    void operator()(std::string &text) {
      text += std::to_string(reinterpret_cast<std::uintptr_t>(this) % 128);
    }
  };
  for (int count = 0; count < 3; count++) OK(sender.post(Wide()));
  OK(mailbox.step());
  CHECK_EQ(text, "000");
}

TEST_CASE("a move-only mail is kept when refused, and destroyed once, run or not") {
  Log log(MailboxOptions().classes({{1, 0}}));
  const auto token = std::make_shared<char>('x');
  const auto make = [&] {
    return [held = std::make_unique<std::shared_ptr<char>>(token)](std::string &text) {
      text += **held;
    };
  };
  OK(log.sender.post(make()));
  auto second = make();
  FAILS(log.sender.try_post(std::move(second)), FULL, "full");
  OK(log.mailbox.step());
  OK(log.sender.try_post(std::move(second)));
  OK(log.mailbox.step());
  CHECK_EQ(log.text, "xx");
  CHECK_EQ(token.use_count(), 1);

  OK(log.sender.post(make()));
  OK(log.mailbox.close());
  CHECK_EQ(token.use_count(), 1);
  FAILS(log.sender.post(make()), CLOSED, "closed");
  CHECK_EQ(log.text, "xx");
}

TEST_CASE("a batch says how much of it was accepted") {
  Log log(MailboxOptions().capacity(2));
  const std::array mails{add('a'), add('b'), add('c')};
  std::size_t accepted = 0;
  FAILS(log.sender.post_batch(mails.data(), mails.size(), no_wait, &accepted), FULL, "full");
  OK(log.mailbox.step());
  CHECK_EQ(accepted, 2);
  CHECK_EQ(log.text, "ab");
}

TEST_CASE_FIXTURE(Log, "a future holds a value, or says why it does not") {
  auto length = sender.ask([](std::string &text) { return std::make_unique<int>(text.size()); });
  auto done = sender.ask(add('a'));
  static_cast<void>(sender.ask([](std::string &text) { return text += 'b'; }));
  CHECK_FALSE(length.is_ready());
  FAILS(length.get(), WRONG_THREAD, "owner");
  FAILS(sender.call(add('?')), WRONG_THREAD, "owner");
  std::thread([&] { FAILS(length.get(1ms), TIMED_OUT, "timed out"); }).join();

  OK(mailbox.step());
  CHECK_EQ(*length.get().value(), 0);
  FAILS(length.get(), CLOSED, "closed");
  OK(done.get());
  CHECK_EQ(text, "ab");

  auto unrun = sender.ask([] { return 1; });
  OK(mailbox.close());
  FAILS(unrun.get(), CLOSED, "closed");
  auto refused = sender.ask([] { return 1; });
  CHECK(refused.is_ready());
  FAILS(refused.get(), CLOSED, "closed");
}

TEST_CASE_FIXTURE(Log, "a status keeps its message, and a callback passes it on") {
  const Status first = Status::failure("first");
  FAILS(Mailbox<>::create(MailboxOptions().capacity(0)), INVALID_ARGUMENT, "capacity");
  OK(sender.post([&] { return first; }));
  OK(sender.post([](auto &, auto &context) { return context.sender(9).status(); }));
  FAILS(mailbox.step(), FAILED, "first");
  FAILS(mailbox.step(), INVALID_ARGUMENT, "class");
}

TEST_CASE("empty owners answer with an error") {
  FAILS(Sender<int>().post([] {}), INVALID_ARGUMENT, "sender");
  FAILS(Sender<int>().post([text = std::string()] {}), INVALID_ARGUMENT, "sender");
  FAILS(Sender<int>().call([] {}), INVALID_ARGUMENT, "sender");
  FAILS(Mailbox<>().spawn(), INVALID_ARGUMENT, "mailbox");
  FAILS(Task().join(), INVALID_ARGUMENT, "task");
  FAILS(Future<int>().get(), INVALID_ARGUMENT, "reply");
}

TEST_CASE("timers and signals are lambdas, on the host's clock and inside its lock") {
  struct {
    void lock() { held = true; }
    void unlock() { held = false; }
    bool held = false;
  } mutex;
  auto now = 0ms;
  auto clock = [&] { return now; };
  Log log(MailboxOptions().clock(clock).lock(mutex));
  const auto context = log.mailbox.context();
  auto tick = [&, letter = std::make_unique<char>('t')](auto &text) {
    text += mutex.held ? *letter : '?';
  };
  const auto id = context.schedule(Timer::every(10ms), std::move(tick)).value();
  const Signal signal = context.signal(add('s')).value();
  CHECK_EQ(log.mailbox.step()->next_timer.ns(), 10'000'000);

  now = 10ms;
  signal.raise();
  signal.clone()->raise();
  OK(log.mailbox.step());
  OK(context.cancel_timer(id));
  CHECK(log.mailbox.step()->next_timer.is_forever());
  CHECK_EQ(log.text, "st");
}

TEST_CASE_FIXTURE(Log, "a step keeps to its budget, and the descriptor says when to take one") {
  const auto descriptor = mailbox.descriptor().value();
  CHECK_FALSE(mailbox.step()->has_more());
  CHECK_FALSE(is_readable(descriptor, 0));
  for (char letter : {'a', 'b', 'c'}) OK(sender.post(add(letter)));
  CHECK(is_readable(descriptor, 0));
  CHECK(mailbox.step({2})->has_more());
  CHECK_EQ(text, "ab");
  sender.control().quiesce();
  CHECK(mailbox.step()->has_ended());
  CHECK_EQ(text, "abc");
}

TEST_CASE_FIXTURE(Log, "the default action is a lambda that can yield, wait and finish") {
  OK(sender.post(add('m')));
  OK(mailbox.set_action([this, turns = std::make_unique<int>(0)](auto &text, auto &context) {
    text += 'a';
    OK(sender.with_floor(1)->post(add('y')));
    CHECK_FALSE(context.try_yield(2).value());
    OK(context.yield(1));
    OK(context.wait_until([] { return true; }));
    return ++*turns == 2 ? context.finish() : Status();
  }));
  CHECK_EQ(mailbox.run().value(), COREPOST_PROGRESS_FINISHED);
  CHECK_EQ(text, "mayay");
}

TEST_CASE_FIXTURE(Log, "a failure that was made earlier is passed on word for word") {
  const Status older = Status::failure("older"), latest = Status::failure("latest");
  for (const Status &failure : {latest, older}) {
    OK(sender.post([&] { return failure; }));
    CHECK_EQ(std::string(mailbox.step().message()), std::string(failure.message()));
  }
}

TEST_CASE_FIXTURE(Log, "a question that returns a failure answers with it") {
  auto status = sender.ask([] { return Status::failure("no status"); });
  auto failure = sender.ask([]() -> Result<int> { return Status::failure("no value"); });
  auto value = sender.ask([]() -> Result<int> { return {std::in_place, 7}; });
  OK(mailbox.step());
  FAILS(status.get(), FAILED, "no status");
  FAILS(failure.get(), FAILED, "no value");
  CHECK(value.get().value() == 7);
}

#if __cpp_exceptions
TEST_CASE_FIXTURE(Log, "an exception is a failure with its text, wherever it is thrown") {
  const auto throws = [] { throw std::runtime_error("100% wrong"); };
  OK(sender.post(throws));
  FAILS(mailbox.step(), FAILED, "100% wrong");
  OK(sender.post([] { throw 7; }));
  FAILS(mailbox.step(), FAILED, "no std::exception");
  OK(sender.post([this] { mailbox.sender(9).value(); }));
  FAILS(mailbox.step(), INVALID_ARGUMENT, "class");
  OK(mailbox.context().schedule(Timer::after(0s), throws));
  FAILS(mailbox.step(), FAILED, "100% wrong");
  FAILS(mailbox.enter(throws), FAILED, "100% wrong");
  FAILS(mailbox.context().wait_until([&] { return throws(), true; }), FAILED, "100% wrong");

  auto question = sender.ask(throws);
  OK(mailbox.step());
  CHECK_THROWS_WITH_AS(question.get().check(), "failed: 100% wrong", Error);
}

TEST_CASE("a mail whose copy throws gives its room back") {
  struct Mail {
    Mail() = default;
    Mail(const Mail &) { throw std::bad_alloc(); }
    void operator()() {}
  };
  Log log(MailboxOptions().capacity(1));
  CHECK_THROWS_AS(static_cast<void>(log.sender.post(Mail())), std::bad_alloc);
  OK(log.mailbox.step());
  OK(log.sender.try_post(add('a')));
}
#endif
