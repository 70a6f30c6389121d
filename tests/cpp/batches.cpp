// Arrow batches, records that a stage takes over, and those whose size is unknown.

#include <atomic>
#include <mutex>

#include "../c/producer.h"
#include "support.hpp"

namespace batches {

using Int = std::int64_t;
using Live = std::atomic<int>;

/// Row `n`, from `first` on, has the shop `n % 7`, the time `n` and the amount 1.
ArrowBatch sales(Int first, std::size_t rows, Live &live) {
  sales_table table = new_sales(
      rows, [](void *count) { --*static_cast<Live *>(count); }, &live);
  for (std::size_t row = 0; row < rows; row++) {
    table.items[SHOP_COLUMN][row] = (first + Int(row)) % 7;
    table.items[TIME_COLUMN][row] = first + Int(row);
    table.items[AMOUNT_COLUMN][row] = 1;
  }
  live++;
  return ArrowBatch::import(&table.array, &table.schema).value();
}

/// How many of the records from `make()` a channel takes whose reader does not start.
template <class Make>
int held_by_a_channel(Make make) {
  using T = decltype(make());
  int made = 0;
  // With a delay, a slow machine would send part-filled buffers.
  auto job = JobBuilder::create(JobOptions().flush_delay(forever)).value();
  auto pull = [&](Output<T> &out) { made++, out.emit(make()); };
  OK(flow(job, "from", 1, [&](std::size_t) { return from_source<T>("from", pull); })
         .rebalance("to", 1)
         .end());
  auto hosted = job.take_chains().value();
  OK(hosted.chains[0].start());
  for (int step = 0; step < 100; step++) OK(hosted.chains[0].step());
  return made;
}

TEST_CASE("a channel holds few batches and few objects of unknown size, and a cancel frees them") {
  Live live = 0;
  CHECK_EQ(held_by_a_channel([&] { return sales(0, 4096, live); }), 4);
  CHECK_EQ(live.load(), 0);

  struct Opaque {
    std::vector<int> items;
  };
  CHECK_EQ(held_by_a_channel([] { return std::make_shared<Opaque>(); }), 72);
  const std::vector<std::string> texts(2, std::string(100, 'x'));
  CHECK_EQ(RecordSize<std::vector<std::string>>()(texts),
           sizeof texts + 2 * (sizeof texts[0] + 100));
}

TEST_CASE(
    "a batch that is refused stays the caller's, and one that cannot be imported is released") {
  Live live = 0;
  Inlet<ArrowBatch> inlet;
  auto chain =
      from_inlet("in", inlet).sink([](const ArrowBatch &) { return Status::failure("no"); });
  ArrowBatch batch = sales(0, 50'000, live);
  OK(inlet.try_push(std::move(batch)));
  CHECK_EQ(batch.rows(), 0);
  batch = sales(0, 3, live);
  FAILS(inlet.try_push(std::move(batch)), FULL, "");
  FAILS(chain.run(), FAILED, "no");
  CHECK_EQ(live.load(), 1);
  CHECK(batch.filter([](std::size_t row) { return row != 1; })->column<int>("time").value() ==
        std::vector{0, 2});

  ArrowArray array;
  ArrowSchema schema;
  OK(std::exchange(batch, {}).export_to(&array, &schema));
  array.length = -1;
  FAILS(ArrowBatch::import(&array, &schema).status(), INVALID_ARGUMENT, "out of range");
  CHECK_EQ(live.load(), 0);
}

struct Sum {
  using Accumulator = Int;
  void add(Int &sum, Int amount) const { sum += amount; }
  void add(Int &sum, const std::tuple<Int, std::optional<double>> &it) const {
    sum += std::get<0>(it) * Int(*std::get<1>(it));
  }
  void merge(Int &sum, Int more) const { sum += more; }
};

TEST_CASE("a flow sums columns in the subtasks that own their keys") {
  Live live = 0;
  std::mutex lock;
  std::map<std::pair<Int, Int>, Int> sums, expected;
  for (Int row = 0; row < 1000; row++) expected[{row % 7, row / 100 * 100}] += row;
  auto job = JobBuilder::create().value();
  auto read = [&](std::size_t subtask) {
    return from_source<ArrowBatch>("read", [&, next = 50 * Int(subtask)](auto &out) mutable {
      out.emit(sales(next, 50, live));
      if ((next += 100) >= 1000) out.end_input();
    });
  };
  auto note = [&](int shop, Window window, Int sum, Output<void> &out) {
    const std::lock_guard held(lock);
    const bool is_own = out.subtask().index == corepost_key_subtask(key_hash(shop), 128, 3);
    sums[{shop, window.start}] += is_own ? sum : 0;
  };
  OK(flow(job, "read", 2, read)
         .event_time(Watermarks(0ms).every(1, forever), "time")
         .by_key(3,
                 WindowColumns<int, Int, std::optional<double>>("shop", "time", "time", "amount"))
         .window<void>("sums", Windows::tumbling(100ms), Sum(), note)
         .end());
  OK(job.submit(Executor::create(5).value()).value().join(patience));
  CHECK(sums == expected);
  CHECK_EQ(live.load(), 0);
}

TEST_CASE("windows of columns restore those of records, and show their late rows") {
  Live live = 0;
  std::string log;
  auto note = [&](Int shop, Window, auto sum, Output<void> &) {
    log += shop == 3 ? std::to_string(sum) + ' ' : "";
  };
  auto late = [&](const ArrowBatch &rows, Output<void> &) {
    log += std::to_string(rows.rows()) + " late ";
  };
  auto before = from_input<Int>().window<void>(
      "sums", [](Int) { return Int(3); }, Windows::tumbling(10ms), Sum(), note);
  auto after = from_input<ArrowBatch>().window<void>(
      "sums", WindowColumns<Int, Int>("shop", "time", "amount"), Windows::tumbling(10ms), Sum(),
      note, late);
  OK(before.start());
  OK(before.push(100, Meta().at(15)));
  OK(before.push_watermark(9));
  OK(after.restore(before.snapshot(1).value().wait(patience).value()));
  OK(after.start());
  OK(after.push(sales(4, 16, live)));
  OK(after.end_input());
  CHECK_EQ(log, "6 late 102 ");
}

template <std::size_t words>
struct SumInEach {
  using Accumulator = std::array<Int, words>;
  void add(Accumulator &sums, Int amount) const {
    for (Int &sum : sums) sum += amount;
  }
  void merge(Accumulator &sums, const Accumulator &more) const { add(sums, more[0]); }
};

TEST_CASE_TEMPLATE("an accumulator of any size goes from records to columns", Aggregate,
                   SumInEach<2>, SumInEach<3>, SumInEach<4>) {
  Live live = 0;
  std::map<Int, typename Aggregate::Accumulator> sums, expected;
  auto note = [&](Int shop, Window, const auto &all, Output<void> &) { sums[shop] = all; };
  auto before = from_input<Int>().window<void>(
      "sums", [](Int amount) { return amount % 7; }, Windows::tumbling(1s), Aggregate(), note);
  auto after = from_input<ArrowBatch>().window<void>(
      "sums", WindowColumns<Int, Int>("shop", "time", "time"), Windows::tumbling(1s), Aggregate(),
      note);
  OK(before.start());
  for (Int row = 0; row < 200; row++) Aggregate().add(expected[row % 7], row);
  for (Int row = 0; row < 50; row++) OK(before.push(row, Meta().at(row)));
  OK(after.restore(before.snapshot(1).value().wait(patience).value()));
  OK(after.start());
  OK(after.push(sales(50, 150, live)));
  OK(after.end_input());
  CHECK(sums == expected);
}

template <class Number>
struct SumOfHalves {
  using Accumulator = double;
  void add(double &sum, Number number) const { sum += double(number) / 2; }
  void merge(double &sum, double more) const { sum += more; }
};

TEST_CASE_TEMPLATE("a window reads its one value as any kind of number", Number, int, Int,
                   std::uint64_t, double) {
  Live live = 0;
  std::map<std::uint64_t, double> sums, expected;
  auto note = [&](std::uint64_t shop, Window, double sum, Output<void> &) { sums[shop] = sum; };
  auto chain = from_input<ArrowBatch>().window<void>(
      "sums", WindowColumns<std::uint64_t, Number>("shop", "time", "time"), Windows::tumbling(1s),
      SumOfHalves<Number>(), note);
  for (int row = 0; row < 200; row++) expected[row % 7] += row / 2.0;
  OK(chain.start());
  OK(chain.push(sales(0, 200, live)));
  OK(chain.end_input());
  CHECK(sums == expected);
}

struct Rows : Operator<ArrowBatch> {
  explicit Rows(Live *total) : rows(total) {}
  void process(ArrowBatch &&part, Output<void> &) { *rows += int(part.rows()); }
  Live *rows;
};

TEST_CASE("an operator after a key column gets each row once, and a window needs no values") {
  Live live = 0, rows = 0;
  auto job = JobBuilder::create().value();
  auto pull = [&](Output<ArrowBatch> &out) { out.emit(sales(0, 70, live)), out.end_input(); };
  OK(flow(job, "read", 1, [&](std::size_t) { return from_source<ArrowBatch>("read", pull); })
         .by_key(2, KeyColumn<Int>("shop"))
         .add("rows", Rows(&rows))
         .end());
  OK(job.submit(Executor::create(3).value()).value().join(patience));
  auto count = [&](const auto &, Window, auto all, Output<void> &) { rows += int(all); };
  OK(from_source<ArrowBatch>("read", pull)
         .window<void>("count", WindowColumns<std::optional<Int>>("shop", "time"),
                       Windows::sessions(1s), Count(), count)
         .run());
  CHECK_EQ(rows.load(), 140);
}

using Box = std::unique_ptr<int>;

struct Delay : Operator<Box, Box> {
  void process(Box box, Output<Box> &out) {
    if (std::swap(box, last), box) out.emit(std::move(box));
  }
  void finish(Output<Box> &out) { out.emit(std::move(last)); }
  Box last;
};

TEST_CASE("stages take over a record that they alone read") {
  Inlet<Box> inlet;
  std::vector<Box> kept;
  auto chain = from_inlet("in", inlet)
                   .filter([](const Box &box) { return *box != 2; })
                   .map([](Box box) { return *box *= 10, std::move(box); })
                   .add("delay", Delay())
                   .flat_map<Box>([](Box &&box, Output<Box> &out) { out.emit(std::move(box)); })
                   .async<Box>([](Box box, Completer<Box> it) {
                     OK(it.push(std::move(box)));
                     it.finish();
                   })
                   .sink([&](Box box, const Meta &) { kept.push_back(std::move(box)); });
  auto first = std::make_unique<int>(1);
  const int *address = first.get();
  OK(inlet.push(std::move(first)));
  for (int number : {2, 3}) OK(inlet.push(std::make_unique<int>(number)));
  inlet.end();
  OK(chain.run());
  REQUIRE_EQ(kept.size(), 2);
  CHECK((kept[0].get() == address && *kept[0] == 10 && *kept[1] == 30));
}

TEST_CASE("a record's first member is emitted as itself") {
  Live live = 0;
  std::size_t rows = 0;
  using Tagged = std::pair<ArrowBatch, int>;
  auto batches = from_input<Tagged>()
                     .flat_map<ArrowBatch>([](const Tagged &it, auto &out) { out.emit(it.first); })
                     .sink([&](const ArrowBatch &batch) { rows += batch.rows(); });
  OK(batches.start());
  OK(batches.push(Tagged(sales(0, 5, live), 1)));
  CHECK_EQ(rows, 5);

  std::string taken;
  using Named = std::pair<std::string, int>;
  auto names = from_input<Named>()
                   .flat_map<std::string>([](const Named &it, auto &out) { out.emit(it.first); })
                   .sink([&](std::string &&name) { taken = std::move(name); });
  OK(names.start());
  OK(names.push(Named("name", 1)));
  CHECK_EQ(taken, "name");
}

struct Ticket {
  Ticket() = default;
  explicit Ticket(std::string own) : text(std::move(own)) {}
  Ticket(Ticket &&) = default;
  Ticket &operator=(Ticket &&) = default;
  std::string text;
  static constexpr auto format = "ticket/1";
  auto fields() { return std::tie(text); }
};

struct TakeTickets : KeyedOperator<std::string, Ticket, Ticket> {
  auto states() { return std::tie(); }
  void process(Ticket ticket, const Key &key, Output<Ticket> &out) {
    ticket.text += *key;
    out.emit(std::move(ticket));
  }
};

TEST_CASE("a keyed operator takes over a move-only record that has crossed through its codec") {
  std::string taken;
  auto job = JobBuilder::create().value();
  auto pull = [](Output<Ticket> &out) { out.emit(Ticket("a")), out.end_input(); };
  OK(flow(job, "read", 1, [&](std::size_t) { return from_source<Ticket>("read", pull); })
         .by_key(2, [](const Ticket &it) -> const std::string & { return it.text; })
         .add("take", TakeTickets())
         .rebalance("last", 1)
         .sink([&](Ticket it) { taken = std::move(it.text); }));
  OK(job.submit(Executor::create(4).value()).value().join(patience));
  CHECK_EQ(taken, "aa");
}

TEST_CASE("a stage cannot take over a record that has other readers") {
  const auto take = [](std::string &&text) { CHECK_EQ(std::string(std::move(text)), "text"); };
  auto twice =
      from_input<std::string>()
          .flat_map<std::string>([](const auto &it, auto &out) { out.emit(it), out.emit(it); })
          .sink(take);
  OK(twice.start());
  FAILS(twice.push("text"), FAILED, "cannot take over");

  for (const auto edge : {COREPOST_EDGE_REBALANCE, COREPOST_EDGE_BROADCAST}) {
    auto job = JobBuilder::create().value();
    const std::string text = "text";
    auto pull = [&](Output<std::string> &out) { out.emit(text), out.emit(text), out.end_input(); };
    auto from = job.add("from", from_source<std::string>("from", pull).outputs()).value();
    auto to = job.add("to", 2, [&](std::size_t) { return from_input<std::string>().sink(take); });
    OK(job.connect(from, to.value(), edge));
    const Status ended = job.submit(Executor::create(3).value()).value().join(patience);
    CHECK_EQ(ended.ok(), edge == COREPOST_EDGE_REBALANCE);
  }
}

}  // namespace batches
