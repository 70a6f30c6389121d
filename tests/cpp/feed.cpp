// Typed feeds and byte feeds.

#include "support.hpp"

TEST_CASE("a feed hands its values to the handler in order") {
  std::string text;
  auto mailbox = Mailbox<std::string>::over(text).value();
  auto append = [](std::string &text, Context<std::string> &, Slice<const char> letters) {
    text.append(letters.begin(), letters.end());
  };
  auto feed = Feed<char>::open(mailbox.sender().value(), 4, append).value();
  OK(feed.push('a'));
  feed.reserve(3).value()[0] = 'b';
  OK(feed.commit(1));
  std::size_t accepted;
  FAILS(feed.push_many("cde", 3, no_wait, &accepted), FULL, "");
  CHECK_EQ(accepted, 2);
  FAILS(feed.reserve(5), TOO_LARGE, "4 values");
  OK(mailbox.drain());
  CHECK_EQ(text, "abcd");
}

TEST_CASE("a byte feed's handler can fail, and is destroyed with the mailbox") {
  std::string text;
  auto token = std::make_shared<int>();
  auto mailbox = Mailbox<std::string>::over(text).value();
  auto append = [token](std::string &text, Records records) {
    for (std::string_view record : records) (text += record) += ',';
    return Status::of(corepost_fail("no more"));
  };
  auto feed = ByteFeed::open(mailbox.sender().value(), 64, std::move(append)).value();
  const corepost_bytes more[] = {{"bc", 2}};
  OK(feed.push(""));
  OK(feed.push_many(more, 1));
  FAILS(mailbox.drain(), FAILED, "no more");
  CHECK_EQ(text, ",bc,");
  OK(mailbox.close());
  CHECK_EQ(token.use_count(), 1);
  FAILS(feed.push("late"), CLOSED, "");
}
