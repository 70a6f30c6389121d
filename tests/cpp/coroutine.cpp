// Coroutines. This file alone is C++20.

#include <corepost/coroutine.hpp>

#include "awaits_in_header.hpp"
#include "support.hpp"

namespace {

using Token = std::shared_ptr<int>;

Mailbox<int> narrow(int &count) {
  return Mailbox<int>::over(count, MailboxOptions().capacity(1)).value();
}

Coroutine<Status> flood(const Sender<int> &peer, Feed<int> &values, ByteFeed &records, int &seen) {
  for (int n = 0; n < 100; n++) {
    auto posted = async::post(peer, [one = std::make_unique<int>(1)](int &sum) { sum += *one; });
    Status status = co_await posted;
    if (status) status = co_await async::push(values, 1);
    if (status) status = co_await async::push(records, "1");
    if (!status) co_return status;
  }
  if (Status status = co_await async::flush(peer.control()); !status) co_return status;
  seen = (co_await async::call(peer, [](int &count) { return count; })).value();
  co_return Status();
}

Coroutine<int> hear(Future<int> future, Token) {
  Result<int> answer = co_await future;
  co_return answer ? answer.value() : -answer.code();
}

Coroutine<> store(int &heard, Future<int> future, Token token) {
  heard = co_await hear(std::move(future), token);
}

Coroutine<Status> fail(Control control, bool waits) {
  if (waits) static_cast<void>(co_await async::flush(control));
  co_return Status::failure("no luck");
}

Coroutine<int> one() { co_return 1; }

Coroutine<> count_up(int &count) {
  while (count < 100'000) count += co_await one();
}

Coroutine<> use_captures(const Sender<int> &peer, Token token, int &sum) {
  const auto named = [token](int &count) { return count += *token; };
  sum += (co_await async::call(peer, named)).value();
  sum += (co_await peer.ask(named)).value();
  auto called = async::call(peer, [token](int &count) { return count += *token; });
  sum += (co_await called).value();
  auto asked = peer.ask([token](int &count) { return count += *token; });
  sum += (co_await asked).value();
}

/// Awaits `wait()` a thousand times, and tells `begin` of each round.
template <class Begin, class Wait>
Coroutine<> repeat(int &round, Begin begin, Wait wait, Token) {
  for (; round < 1000; round++) {
    begin();
    static_cast<void>(co_await wait());
  }
}

/// Urgent mail, a timer and a close become due in turn, and none waits for a third turn.
template <class Wait>
void check_gives_way(Wait wait) {
  int round = 0, mailed = 1000, fired = 1000;
  auto own = Mailbox<>::create().value();
  const auto urgent = own.sender(COREPOST_URGENT).value();
  const auto begin = [&] {
    if (round == 0) OK(urgent.try_post([&] { mailed = round; }));
    if (round == 100) OK(own.context().schedule(Timer::after(0s), [&] { fired = round; }));
    if (round == 200) own.control().close();
  };
  const auto token = std::make_shared<int>();
  OK(spawn(own.context(), repeat(round, begin, wait, token)));
  OK(own.run());
  CHECK_LT(mailed, 70);
  CHECK_LT(fired, 170);
  CHECK_LT(round, 270);
  CHECK_EQ(token.use_count(), 1);
}

}  // namespace

TEST_CASE("two tasks flood each other from coroutines, and stop together") {
  int counts[2] = {}, seen[2] = {};
  Mailbox<int> mailboxes[] = {narrow(counts[0]), narrow(counts[1])};
  Sender<int> peers[2];
  Feed<int> values[2];
  ByteFeed records[2];
  const auto add = [](int &count, auto slice) { count += static_cast<int>(slice.size()); };
  for (int i : {0, 1}) {
    peers[i] = mailboxes[1 - i].sender().value();
    values[i] = Feed<int>::open(peers[i], 1, add).value();
    records[i] = ByteFeed::open(peers[i], 16, add).value();
    OK(spawn(mailboxes[i].context(), flood(peers[i], values[i], records[i], seen[i])));
  }
  const Task a = mailboxes[0].spawn().value(), b = mailboxes[1].spawn().value();
  OK(stop_together({a, b}, patience));
  CHECK_EQ(seen[0], 300);
  CHECK_EQ(seen[1], 300);
}

TEST_CASE("a coroutine hears how its future ends, or is destroyed where it stands by a close") {
  int count = 0, heard[4] = {};
  const auto token = std::make_shared<int>();
  auto mailbox = narrow(count);
  const auto sender = mailbox.sender().value();
  Promise<int> promises[3];
  for (int i : {0, 1, 2}) {
    auto pair = sender.promise<int>().value();
    promises[i] = std::move(pair.first);
    OK(spawn(mailbox.context(), store(heard[i], std::move(pair.second), token)));
  }
  OK(sender.post([] {}));
  OK(spawn(mailbox.context(), store(heard[3], sender.ask([] { return 1; }, no_wait), token)));
  CHECK_EQ(heard[3], -COREPOST_FULL);
  OK(promises[0].answer(7));
  promises[1] = {};
  OK(mailbox.step());
  CHECK_EQ(heard[0], 7);
  CHECK_EQ(heard[1], -COREPOST_CLOSED);
  CHECK_GT(token.use_count(), 1);
  OK(mailbox.close());
  CHECK_EQ(token.use_count(), 1);
  CHECK_EQ(heard[2], 0);
}

TEST_CASE("a failure is spawn's before the first wait, and the loop's after it") {
  auto mailbox = Mailbox<>::create().value();
  FAILS(spawn(mailbox.context(), fail(mailbox.control(), false)), FAILED, "no luck");
  OK(spawn(mailbox.context(), fail(mailbox.control(), true)));
  FAILS(mailbox.step(), FAILED, "no luck");
}

TEST_CASE("awaiting many coroutines that never wait does not grow the stack") {
  int count = 0;
  OK(spawn(narrow(count).context(), count_up(count)));
  CHECK_EQ(count, 100'000);
}

TEST_CASE("what a question captures is destroyed once") {
  int count = 0, sum = 0;
  const auto token = std::make_shared<int>(1);
  auto mailbox = narrow(count);
  const auto sender = mailbox.sender().value();
  OK(spawn(mailbox.context(), use_captures(sender, token, sum)));
  OK(mailbox.step());
  CHECK_EQ(sum, 1 + 2 + 3 + 4);
  CHECK_EQ(token.use_count(), 1);
}

TEST_CASE("a coroutine that never has to wait gives way to mail, timers and a close") {
  int count = 0;
  auto peer = Mailbox<int>::over(count, MailboxOptions().capacity(1000)).value();
  const auto sender = peer.sender().value();
  auto values = Feed<int>::open(sender, 1000, [](int &, auto) {}).value();
  auto records = ByteFeed::open(sender, 16'000, [](int &, auto) {}).value();
  check_gives_way([&] { return async::post(sender, [] {}); });
  check_gives_way([&] { return async::push(values, 1); });
  check_gives_way([&] { return async::push(records, "1"); });
  check_gives_way([&] { return async::room(sender); });
  check_gives_way(one);
  OK(peer.close());
  check_gives_way([&] { return async::call(sender, [] {}); });
}

TEST_CASE("a coroutine whose posts all succeed keeps to a step's budget, and ends") {
  int count = 0, round = 0;
  auto own = Mailbox<>::create().value();
  auto peer = Mailbox<int>::over(count, MailboxOptions().capacity(1000)).value();
  const auto sender = peer.sender().value();
  const auto post = [&] { return async::post(sender, [](int &it) { it++; }); };
  const auto token = std::make_shared<int>();
  OK(spawn(own.context(), repeat(
                              round, [] {}, post, token)));
  OK(own.step(Budget{1}));
  CHECK_LT(round, 100);
  OK(own.step());
  OK(peer.step());
  CHECK_EQ(count, 1000);
  CHECK_EQ(token.use_count(), 1);
}

#if __cpp_exceptions
TEST_CASE("an exception passes through the coroutines that await it, and fails the loop") {
  const auto inner = [](Control control) -> Coroutine<int> {
    static_cast<void>(co_await async::flush(control));
    throw std::logic_error("the book is crossed");
  };
  const auto outer = [](Coroutine<int> inner) -> Coroutine<> { co_await std::move(inner); };
  auto mailbox = Mailbox<>::create().value();
  OK(spawn(mailbox.context(), outer(inner(mailbox.control()))));
  FAILS(mailbox.step(), FAILED, "the book is crossed");
}
#endif

TEST_CASE("a coroutine in a header awaits calls that are given lambdas") {
  int count = 0;
  auto mailbox = narrow(count);
  auto sender = mailbox.sender().value();
  spawn(mailbox.context(), await_lambdas(sender)).check();
  while (count < 3) mailbox.step().status().check();
  CHECK(count == 3);
}
