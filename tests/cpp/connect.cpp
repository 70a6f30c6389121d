// Partitioned sources and exactly-once sinks.
#include <algorithm>
#include <mutex>

#include "support.hpp"

namespace {

// Its transactions are numbered by the outside system, so they need a receipt.
struct Account {
  std::mutex *lock;
  std::vector<std::string> *prepared, *committed;
  std::string open = {};

  void begin(const std::string &) { open.clear(); }
  void write(const std::string &word) { open += word; }
  Result<std::string> prepare(const std::string &) {
    const std::lock_guard held(*lock);
    prepared->push_back(open);
    return {std::in_place, std::to_string(prepared->size() - 1)};
  }
  void commit(const std::string &, const std::string &receipt) {
    const std::lock_guard held(*lock);
    committed->push_back(prepared->at(std::stoul(receipt)));
  }
  Status abort(const std::string &) { return Status::failure("nothing has failed"); }
};

auto letters(std::vector<std::string> words) {
  return from_partitions<std::string>(
      "letters", [=] { return words; },
      [](const std::string &word, std::uint64_t &) {
        return [own = std::make_unique<std::string>(word)](std::uint64_t &offset, auto &out) {
          offset < own->size() ? out.emit(own->substr(offset++, 1)) : out.end_input();
        };
      });
}

struct Entry {
  std::int64_t cents;
  static constexpr auto format = "entry/2";
  auto fields() { return std::tie(cents); }
  bool migrate(std::string_view stored, std::string_view &bytes) {
    return stored == "i64" && decode(cents, bytes) && (cents *= 100);
  }
};

}  // namespace

TEST_CASE("a flow goes from partitions to a two-phase sink, also with more subtasks than those") {
  std::mutex lock;
  std::vector<std::string> prepared, committed;
  auto job = JobBuilder::create().value();
  OK(flow(job, "copy", 3, [](std::size_t) {
       return letters({"ab1", "ab2"});
     }).two_phase_sink("ledger", Account{&lock, &prepared, &committed}));
  OK(job.submit(Executor::create(3).value()).value().join(patience));
  std::sort(committed.begin(), committed.end());
  CHECK(committed == std::vector<std::string>{"ab1", "ab2"});
}

TEST_CASE("a failure to list or open partitions fails the task") {
  auto read = [](std::uint64_t &, Output<int> &out) { out.end_input(); };
  auto open = [](const std::string &name, std::uint64_t) -> Result<decltype(read)> {
    return Status::failure(name + " is gone");
  };
  auto none = []() -> Result<std::vector<std::string>> { return Status::failure("no broker"); };
  auto one = [] { return std::vector<std::string>{"p0"}; };
  FAILS(from_partitions<int>("in", none, open).run(), FAILED, "no broker");
  FAILS(from_partitions<int>("in", one, open).run(), FAILED, "p0 is gone");
}

TEST_CASE("a write-ahead sink keeps views as strings, and migrates what it has stored") {
  std::vector<std::string> sent;
  auto send = [&](const Delivery &, std::vector<std::string> all) { sent = std::move(all); };
  auto view = [](const std::string &letter) { return std::string_view(letter); };
  OK(letters({"ab"}).map(view).write_ahead_sink("out", send).run());
  CHECK(sent == std::vector<std::string>{"a", "b"});
  FAILS(letters({"ab"}).write_ahead_sink("out", send, 3).run(), TOO_LARGE, "over 3 bytes");

  auto before = from_input<std::int64_t>().write_ahead_sink("out", [](auto &, auto) {});
  OK(before.start());
  OK(before.push(7));
  const Checkpoint saved = before.snapshot(1)->wait().value();
  std::int64_t cents = 0;
  auto after = from_input<Entry>().write_ahead_sink("out", [&](const Delivery &it, auto entries) {
    cents += it.is_repeat * entries.at(0).cents;
  });
  auto unlike = from_input<std::string>().write_ahead_sink("out", send);
  OK(after.restore(saved));
  OK(after.start());
  CHECK_EQ(cents, 700);
  OK(unlike.restore(saved));
  FAILS(unlike.start(), FAILED, "stored as \"i64\"");
}
