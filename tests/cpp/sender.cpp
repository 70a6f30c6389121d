// Calls, plain bytes and reservations.

#include <array>

#include <future>

#include "support.hpp"

namespace {

/// A mailbox over a text, with room for one mail.
struct OneMail {
  OneMail()
      : mailbox(Mailbox<std::string>::over(text, MailboxOptions().capacity(1)).value()),
        sender(mailbox.sender().value()) {}

  std::string text;
  Mailbox<std::string> mailbox;
  Sender<std::string> sender;
};

const auto add_bytes = [](std::string &text, std::string_view bytes) { text += bytes; };

}  // namespace

TEST_CASE("bytes are posted, or filled in place") {
  OneMail own;
  OK(own.sender.post_bytes(add_bytes, std::string(100, 'a')));
  FAILS(own.sender.reserve(1, no_wait), FULL, "");
  OK(own.mailbox.drain());
  FAILS(own.sender.reserve(33), TOO_LARGE, "slot_size is 32");

  OK(own.sender.reserve(1, no_wait));
  OK(own.mailbox.drain());
  auto room = own.sender.reserve(2, no_wait).value();
  std::memcpy(room.data(), "bc", room.size());
  OK(room.commit(
      [](std::string &text, Context<std::string> &, std::string_view bytes) { text += bytes; }));
  FAILS(room.commit(add_bytes), WRONG_STATE, "not open");
  OK(own.mailbox.drain());
  CHECK_EQ(own.text, std::string(100, 'a') + "bc");
}

TEST_CASE("a small mail that owns something is made in its slot, and is destroyed once") {
  struct Placed {
    Placed(std::shared_ptr<int> runs) : runs(std::move(runs)) {}
    Placed(Placed &&other) noexcept : runs(std::move(other.runs)) {}
    void operator()() { *runs += self == this; }
    std::shared_ptr<int> runs;
    const Placed *self = this;
  };
  OneMail own;
  const auto runs = std::make_shared<int>();
  Placed first(runs), second(runs);
  OK(own.sender.post(std::move(first)));
  FAILS(own.sender.try_post(std::move(second)), FULL, "");
  CHECK_EQ(runs.use_count(), 3);
  OK(own.mailbox.drain());
  CHECK_EQ(runs.use_count(), 2);
  OK(own.sender.post(std::move(second)));
  OK(own.mailbox.close());
  CHECK_EQ(runs.use_count(), 1);
  CHECK_EQ(*runs, 1);
}

TEST_CASE("a call carries any question and value, and destroys each once") {
  struct alignas(64) Aligned {
    int value;
  };
  OneMail other;
  Task task = std::move(other.mailbox).spawn().value();
  const auto shared = std::make_shared<int>(7);
  CHECK_EQ(other.sender.call([shared] { return shared; }).value().get(), shared.get());
  CHECK_EQ(shared.use_count(), 1);
  CHECK_EQ(other.sender.call([] { return std::string("short"); }).value(), "short");
  CHECK_EQ(other.sender.call([] { return std::array<int, 999>{8}; })->front(), 8);
  CHECK_EQ(other.sender.call([] { return Aligned{9}; })->value, 9);
}

TEST_CASE("a question's own timeout is not the caller's") {
  OneMail other, full;
  Task task = std::move(other.mailbox).spawn().value();
  OK(full.sender.post([] {}));
  const auto times_out = [&] { return full.sender.post([] {}, 1ms); };
  FAILS(other.sender.call(times_out), FAILED, "timed out");
  FAILS(other.sender.ask(times_out).get(), FAILED, "timed out");
  FAILS(other.sender.call([&] { return full.sender.try_post([] {}); }), FULL, "");
}

TEST_CASE("an unregistered signal is destroyed") {
  OneMail own;
  const auto shared = std::make_shared<int>();
  Signal signal = own.mailbox.context().signal([shared] { ++*shared; }).value();
  signal.raise();
  signal.unregister();
  OK(own.mailbox.step());
  CHECK_EQ(shared.use_count() + *shared, 1);
}

TEST_CASE("a cancelled call destroys its question before it returns") {
  auto other = Mailbox<int>::create().value();
  const auto to_other = other.sender().value();
  auto own = Mailbox<int>::create().value();
  std::promise<void> started;
  OK(own.sender()->post([&](int &) {
    const auto shared = std::make_shared<int>();
    started.set_value();
    FAILS(to_other.call([shared](int &) {}), CANCELLED, "");
    CHECK_EQ(shared.use_count(), 1);
  }));
  const Task task = own.spawn().value();
  started.get_future().wait();
  task.cancel();
  FAILS(task.join(patience), CANCELLED, "");
}
