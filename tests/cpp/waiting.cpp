// Promises, callbacks in place of waits, hooks, watches and the group stop.

#include <fcntl.h>
#include <unistd.h>

#include "support.hpp"

namespace {

using Notes = std::string;

Mailbox<Notes> narrow(Notes &text) {
  return Mailbox<Notes>::over(text, MailboxOptions().capacity(1)).value();
}

auto append(const char *word) {
  return [word](Notes &text) { text += word; };
}

}  // namespace

TEST_CASE("a move-only answer reaches its callback while the asker's mailbox is full") {
  Notes heard, served = "answer";
  auto asker = narrow(heard), server = narrow(served);
  const auto to_asker = asker.sender().value(), to_server = server.sender().value();
  const auto all_the_room = to_asker.reserve(0).value();
  const auto question = [](Notes &text) { return std::make_unique<Notes>(text); };
  const auto hear = [](Notes &text, Result<std::unique_ptr<Notes>> it) { text = *it.value(); };
  OK(to_server.ask(question).then(asker.context(), hear));
  FAILS(to_server.ask(question, no_wait).then(asker.context(), hear), FULL, "");
  OK(server.step());
  OK(asker.step());
  CHECK_EQ(heard, "answer");
}

TEST_CASE("a promise is answered after the batch, fails, or is destroyed") {
  using Waiting = std::vector<Promise<Notes>>;
  auto mailbox = Mailbox<Waiting>::create().value();
  const auto sender = mailbox.sender().value();
  OK(mailbox.context().on_batch_end([](Waiting &waiting) {
    OK(waiting[0].answer(3, 'x'));
    FAILS(waiting[0].answer("twice"), INVALID_ARGUMENT, "promise");
    OK(waiting[1].fail("disk full"));
    waiting.clear();
  }));
  Future<Notes> futures[3];
  for (auto &future : futures) {
    auto pair = sender.promise<Notes>().value();
    future = std::move(pair.second);
    OK(sender.post(
        [it = std::move(pair.first)](Waiting &all) mutable { all.push_back(std::move(it)); }));
  }
  OK(mailbox.shutdown());
  CHECK_EQ(futures[0].get().value(), "xxx");
  FAILS(futures[1].get(), FAILED, "disk full");
  FAILS(futures[2].get(), CLOSED, "");
}

TEST_CASE("a wait that is given up destroys its callback and the late answer") {
  using Token = std::shared_ptr<int>;
  Notes text;
  const auto token = std::make_shared<int>();
  auto mailbox = narrow(text);
  auto [promise, future] = mailbox.sender()->promise<Token>().value();
  future.then(mailbox.context(), [token](Notes &text, Result<Token>) { text = "heard"; })
      ->unregister();
  OK(mailbox.step());
  OK(promise.answer(token));
  OK(mailbox.step());
  CHECK_EQ(token.use_count(), 1);
  CHECK_EQ(text, "");
}

TEST_CASE("room and a flush are heard of in callbacks") {
  Notes heard, served;
  auto asker = narrow(heard), server = narrow(served);
  const auto sender = server.sender().value();
  auto feed = Feed<char>::open(sender, 1, [](Notes &, Slice<const char>) {}).value();
  const auto hear = [](Notes &text, Status status) { (text += status.message()) += ' '; };
  OK(feed.push('a'));
  OK(sender.post(append("mail")));
  OK(sender.on_room(asker.context(), hear));
  OK(feed.on_room(asker.context(), 1, hear));
  OK(sender.control().on_flush(asker.context(), hear));
  OK(asker.step());
  CHECK_EQ(heard, "");
  OK(server.step());
  OK(asker.step());
  CHECK_EQ(heard, "ok ok ok ");
}

#ifndef _WIN32
TEST_CASE("a watch is a batch, after which the hooks run") {
  Notes text;
  int ends[2];
  REQUIRE_EQ(pipe2(ends, O_NONBLOCK), 0);
  auto mailbox = narrow(text);
  OK(mailbox.context().on_batch_end(append("end ")));
  OK(mailbox.context().on_idle([](Notes &text, Context<Notes> &context) {
    return text.empty() ? Status() : context.finish();
  }));
  OK(mailbox.context().watch(ends[1], COREPOST_WRITABLE, [&](Notes &text, Context<Notes> &context) {
    text += "writable ";
    return context.unwatch(ends[1], COREPOST_WRITABLE);
  }));
  OK(mailbox.run());
  CHECK_EQ(text, "writable end ");
  FAILS(mailbox.context().unwatch(ends[1], COREPOST_WRITABLE), NOT_FOUND, "");
  for (int end : ends) close(end);
}
#endif

TEST_CASE("tasks that stop together finish their rally") {
  struct Rally {
    Status operator()(int &count) const {
      return ++count < 500 ? to->try_post(Rally{from, to}) : Status();
    }
    const Sender<int> *to, *from;
  };
  int count = 0;
  auto a = Mailbox<int>::over(count).value(), b = Mailbox<int>::over(count).value();
  const auto to_a = a.sender().value(), to_b = b.sender().value();
  OK(to_a.post(Rally{&to_b, &to_a}));
  const Task first = a.spawn().value(), second = b.spawn().value();
  OK(stop_together({first, second}, patience));
  CHECK_EQ(count, 500);
}
