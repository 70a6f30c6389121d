// Keyed state, windows, joins, side outputs, flows, and how records that hold strings travel.

#include <algorithm>
#include <mutex>

#include "support.hpp"

namespace {

using Lines = std::vector<std::string>;
using std::to_string;

template <class T>
auto each_of(std::vector<T> all, const char *name = "source") {
  return from_source<T>(name, [all, next = std::size_t()](Output<T> &out) mutable {
    next < all.size() ? out.emit(all[next++]) : out.end_input();
  });
}

auto note_in(Lines &lines) {
  return [&lines](const std::string &line) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    lines.push_back(line);
  };
}

struct Order {
  std::string customer;
  int price = 0;
  static constexpr auto format = "order/1";
  auto fields() { return std::tie(customer, price); }
};

struct NewOrder {
  std::string customer, price;
  static constexpr auto format = "order/2";
  auto fields() { return std::tie(customer, price); }
  bool migrate(std::string_view stored, std::string_view &bytes) {
    Order old;
    if (stored != "order/1" || !decode(old, bytes)) return false;
    return *this = {old.customer, to_string(old.price) + " EUR"}, true;
  }
};

std::string_view customer_of(const Order &order) { return order.customer; }

/// Keeps each customer's orders in all three kinds of state, and tells them at time 10.
struct Ledger : KeyedOperator<std::string, Order, std::string> {
  ValueState<Order> last{"last"};
  ListState<int> prices{"prices"};
  MapState<int, std::string> marks{"marks"};
  auto states() { return std::tie(last, prices, marks); }

  void process(const Order &order, const Key &key, Output<std::string> &) {
    last[key] = order;
    prices.push(key, order.price);
    marks.at(key, order.price) += '+';
    key.register_timer(COREPOST_EVENT_TIME, 10);
  }
  void on_timer(corepost_time_domain, std::int64_t, const Key &key, Output<std::string> &out) {
    std::string line = *key + " " + to_string(last.get(key)->price) + ":";
    prices.retain(key, [](int price) { return price != 3; });
    prices.each(key, [&](int price) { line += to_string(price); });
    marks.remove(key, 3);
    marks.each(key,
               [&](int price, const std::string &mark) { line += " " + to_string(price) + mark; });
    last.clear(key);
    CHECK(!last.get_mut(key));
    CHECK(!marks.get(key, 3));
    out.emit(line);
  }
};

template <class Op>
auto ledger_chain(Lines &lines, Op op) {
  return from_input<Order>().add_keyed("ledger", customer_of, op).sink(note_in(lines));
}

/// The state after three orders, though it has changed again before it is encoded.
Checkpoint ledger_checkpoint() {
  Lines lines;
  auto chain = ledger_chain(lines, Ledger());
  OK(chain.start());
  for (int price : {1, 3, 1}) OK(chain.push(Order{"a customer with a long name", price}));
  auto pending = chain.snapshot(1).value();
  OK(chain.push(Order{"a customer with a long name", 9}));
  return Checkpoint::from_bytes(pending.wait(patience).value().bytes()).value();
}

/// Reads the same states, with `Last` as the type of the first.
template <class Last>
struct Reader : KeyedOperator<std::string, Order, std::string> {
  ValueState<Last> last{"last"};
  ListState<int> prices{"prices"};
  MapState<int, std::string> marks{"marks"};
  auto states() { return std::tie(last, prices, marks); }

  void process(const Order &, const Key &key, Output<std::string> &out) {
    if constexpr (std::is_same_v<Last, NewOrder>) out.emit(last[key].price);
  }
};

/// Its references into the state must outlast the second lookup, and a failed emit.
struct Highest : KeyedOperator<int, int, int> {
  ValueState<int> highest{"highest"};
  auto states() { return std::tie(highest); }

  void process(int number, const Key &key, Output<int> &out) {
    const int *first = &highest[key];
    CHECK(first == &highest[key]);
    out.emit(highest[key] = std::max(highest[key], number));
    CHECK(highest.get(key) == first);
  }
};

struct Offsets : Operator<int> {
  static constexpr OperatorList<std::string> list{"offsets", COREPOST_SHARING_SPLIT};
  Lines *offsets;

  void initialize(Snapshot saved, Output<void> &) { *offsets = list.restore(saved).value(); }
  void process(int offset, Output<void> &) { offsets->push_back(to_string(offset)); }
  void snapshot(const SnapshotWriter &writer, Output<void> &) {
    for (const auto &offset : *offsets) OK(list.add(writer, offset));
  }
};

}  // namespace

TEST_CASE("keyed state is saved as of the barrier, and serves records, timers and mail") {
  Lines lines;
  auto chain = ledger_chain(lines, Ledger());
  OK(chain.restore(ledger_checkpoint()));
  auto sender = chain.sender<Ledger>("ledger").value();
  OK(chain.start());
  OK(chain.push(Order{"b", 2}));
  OK(sender.post([](Ledger &ledger, Output<std::string> &out) {
    ledger.with_key("b", out, [&](const auto &key) { ledger.last[key].price = 7; });
  }));
  OK(chain.step());
  OK(chain.push_watermark(10));
  std::sort(lines.begin(), lines.end());
  CHECK(lines == Lines{"a customer with a long name 1:11 1++", "b 7:2 2+"});
}

TEST_CASE("a value stays in place when it is asked for again, and after a failure") {
  auto chain =
      from_input<int>()
          .add_keyed(
              "highest", [](int number) { return number; }, Highest())
          .sink([](int number) { return number < 1000 ? Status() : Status::failure("no"); });
  OK(chain.start());
  for (int number = 0; number < 1000; number++) OK(chain.push(number));
  FAILS(chain.push(1000), FAILED, "no");
}

TEST_CASE("codecs migrate inside a map") {
  std::string bytes;
  using Key = std::pair<int, bool>;
  const std::map<Key, Order> old{{{1, true}, {"a", 2}}};
  std::map<Key, NewOrder> migrated;
  encode(old, bytes);
  std::string_view rest = bytes;
  using Reading = Codec<decltype(migrated)>;
  CHECK(Reading::migrate(migrated, "list<tuple<tuple<i32,bool>,order/1>>", rest));
  CHECK(migrated.at({1, true}).price == "2 EUR");
  CHECK(!Reading::migrate(migrated, "list<tuple<tuple<i32,bool>,order/1,i8>>", rest = bytes));
}

TEST_CASE("state of an older format is migrated, or refused by name") {
  Lines lines;
  auto chain = ledger_chain(lines, Reader<NewOrder>());
  OK(chain.restore(ledger_checkpoint()));
  OK(chain.start());
  OK(chain.push(Order{"a customer with a long name", 0}));
  CHECK(lines == Lines{"1 EUR"});

  auto other = ledger_chain(lines, Reader<std::vector<int>>());
  OK(other.restore(ledger_checkpoint()));
  FAILS(other.start(), BAD_CHECKPOINT, "\"order/1\", which \"list<i32>\" cannot read");
}

TEST_CASE("a state that its operator does not list fails the record") {
  struct Forgetful : KeyedOperator<std::string, Order, std::string> {
    ValueState<int> count{"count"};
    void process(const Order &, const Key &key, Output<std::string> &) { count[key]++; }
  };
  Lines lines;
  auto chain = ledger_chain(lines, Forgetful());
  OK(chain.start());
  FAILS(chain.push(Order()), INVALID_ARGUMENT, "not among those that its operator lists");
}

TEST_CASE("codecs give back what they were given, and refuse every shorter input") {
  using All = std::tuple<bool, double, std::optional<std::string>, std::variant<int, std::string>,
                         std::map<std::string, std::vector<std::uint8_t>>, std::set<int>>;
  const All all{true, 0.5, std::string(200, 'x'), "two", {{"a", {1, 2}}, {"", {}}}, {3, -1}};
  CHECK_EQ(
      Codec<All>::format(),
      "tuple<bool,f64,option<string>,variant<i32,string>,list<tuple<string,list<u8>>>,list<i32>>");
  std::string bytes;
  encode(all, bytes);
  for (std::size_t size = 0; size <= bytes.size(); size++) {
    All read;
    std::string_view front(bytes.data(), size);
    CHECK_EQ(decode(read, front) && front.empty() && read == all, size == bytes.size());
  }
}

TEST_CASE("an operator's list is restored") {
  Lines before, after;
  auto first = from_input<int>().add("offsets", Offsets{{}, &before});
  OK(first.start());
  for (int offset : {4, 5}) OK(first.push(offset));
  auto second = from_input<int>().add("offsets", Offsets{{}, &after});
  OK(second.restore(first.snapshot(1).value().wait(patience).value()));
  OK(second.start());
  CHECK(after == Lines{"4", "5"});
}

TEST_CASE("event time stamps records, goes idle in a pause, and is active again before the next") {
  struct Observer : Operator<int> {
    Lines *lines;

    void process(int, Output<void> &out) { lines->push_back(to_string(out.meta().timestamp)); }
    void on_watermark(std::int64_t time, Output<void> &) {
      lines->push_back("up to " + to_string(time));
    }
    void on_idle(bool idle, Output<void> &out) {
      lines->push_back(idle ? "idle" : "active");
      if (idle) out.stream().value().resume();
    }
  };
  Lines lines;
  OK(from_source<int>("source",
                      [next = 0](Output<int> &out) mutable {
                        out.emit(++next);
                        next == 1 ? out.pause_input() : out.end_input();
                      })
         .event_time(Watermarks(0ms).every(2, forever).idle_after(4ms),
                     [](int number) { return 10 * number; })
         .add("observer", Observer{{}, &lines})
         .run());
  lines.resize(6);
  CHECK(lines == Lines{"10", "up to 9", "idle", "active", "20", "up to 19"});
}

TEST_CASE("windows gather each key's records, and late ones leave by the side") {
  static constexpr SideOutput<std::string> late("late");
  const auto run = [](const Windows &windows) {
    Lines lines;
    OK(each_of<int>({1, 9, 3, 12, 30, 2})
           .event_time(Watermarks(7ms).every(1, forever), [](int time) { return time; })
           .window<std::string>(
               "windows", [](int) { return std::tuple(1, std::string("k")); }, windows,
               Collect<int>(),
               [](const auto &key, Window window, std::vector<int> all, auto &out) {
                 std::sort(all.begin(), all.end());
                 std::string line = std::get<1>(key) + to_string(window.start) + ":";
                 for (int time : all) line += " " + to_string(time);
                 out.emit(line);
               },
               [](int time, auto &out) { late.emit("late " + to_string(time), out); })
           .sink(note_in(lines))
           .side_sink(late, note_in(lines))
           .run());
    return lines;
  };
  CHECK(run(Windows::tumbling(10ms)) == Lines{"k0: 1 3 9", "k10: 12", "late 2", "k30: 30"});
  CHECK(run(Windows::sessions(4ms)) == Lines{"k1: 1 3", "k9: 9 12", "late 2", "k30: 30"});
  CHECK(run(Windows::sliding(20ms, 10ms).offset(1)) ==
        Lines{"k-9: 1 3 9", "k1: 1 3 9 12", "late 2", "k11: 12 30", "k21: 30"});
  CHECK(run(Windows::tumbling(10ms).allowed_lateness(1s)) ==
        Lines{"k0: 1 3 9", "k10: 12", "k0: 1 2 3 9", "k30: 30"});
}

TEST_CASE("keys that are arrays differ in any element") {
  using Id = std::array<std::uint8_t, 16>;
  Lines lines;
  OK(each_of<int>({1, 2, 1})
         .event_time(Watermarks(7ms), [](int) { return 0; })
         .window<std::string>(
             "windows",
             [](int last) {
               Id id{};
               return id.back() = last, id;
             },
             Windows::tumbling(10ms), Collect<int>(),
             [](const Id &id, Window, const std::vector<int> &all, auto &out) {
               out.emit(to_string(id.back()) + "x" + to_string(all.size()));
             })
         .sink(note_in(lines))
         .run());
  std::sort(lines.begin(), lines.end());
  CHECK(lines == Lines{"1x2", "2x1"});
}

TEST_CASE("a flow takes the records of two inputs to the owners of their keys") {
  Lines lines;
  auto builder = JobBuilder::create().value();
  const Watermarks rule(1s);
  auto orders = flow(builder, "orders", 1, [](auto) {
    return each_of<Order>({{"a", 1}, {"b", 2}, {"c", 3}, {"d", 4}, {"a", 9}}, "order source");
  });
  auto visits = flow(builder, "visits", 1, [](auto) {
    return each_of(Lines{"a", "b", "d", "e"}, "visit source");
  });
  OK(std::move(orders)
         .event_time(rule, [](const Order &order) { return order.price; })
         .both_by_key(std::move(visits).event_time(rule, [](const auto &) { return 5; }), 3,
                      customer_of, [](const std::string &name) { return name; })
         .interval_join<std::string>("join", 1, 4,
                                     [](const Order &order, const std::string &name, auto &out) {
                                       out.emit(name + to_string(order.price));
                                     })
         .sink(note_in(lines)));
  const auto executor = Executor::create(5).value();
  OK(builder.submit(executor).value().join(patience));
  std::sort(lines.begin(), lines.end());
  CHECK(lines == Lines{"a1", "b2", "d4"});
}

TEST_CASE("a record goes by reference within a chain, and through its codec across a channel") {
  static constexpr SideOutput<Order> copies("copies");
  const Order order{"a", 1};
  Lines lines;
  auto builder = JobBuilder::create().value();
  const auto emit_once = [&](Output<Order> &out) {
    out.emit(order), copies.emit({"side", 2}, out), out.end_input();
  };
  const auto is_same = [&](const Order &it) { return &it == &order; };
  const auto from =
      builder.add("from", from_source<Order>("source", emit_once).filter(is_same).outputs())
          .value();
  const auto to = builder
                      .add("to", from_input<Order>()
                                     .map([](const Order &it) { return it.customer; })
                                     .sink(note_in(lines)))
                      .value();
  OK(builder.connect(from, to, COREPOST_EDGE_FORWARD));
  FAILS(builder.connect_side(from, copies, to, COREPOST_EDGE_BY_KEY), INVALID_ARGUMENT, "key");
  OK(builder.connect_side(from, copies, to, COREPOST_EDGE_REBALANCE));
  const auto executor = Executor::create(2).value();
  OK(builder.submit(executor).value().join(patience));
  std::sort(lines.begin(), lines.end());
  CHECK(lines == Lines{"a", "side"});
}

TEST_CASE("a C operator still gets a C++ record as an object") {
  bool is_object = false;
  auto chain = each_of(Lines{"text"});
  auto look = [](corepost_context *, void *seen, const corepost_record *record) {
    *static_cast<bool *>(seen) = corepost_record_is_object(record);
    return corepost_status(COREPOST_OK);
  };
  OK(Status::of(corepost_chain_add_sink(chain.native(), look, &is_object, nullptr)));
  OK(chain.run());
  CHECK(is_object);
}

namespace {

struct SmallValues : KeyedOperator<int, int, int> {
  ValueState<std::uint16_t> sum{"sum", 1h};
  ListState<char> letters{"letters", 1h};
  MapState<int, bool> seen{"seen"};
  auto states() { return std::tie(sum, letters, seen); }

  void process(int number, const Key &key, Output<int> &out) {
    out.emit(sum[key] += 30'000);
    letters.push(key, char('a' + number));
    letters.each(key, [&](char letter) { out.emit(letter); });
    out.emit(std::exchange(seen.at(key, number), true));
  }
};

TEST_CASE("values of one or two bytes leave their expiry alone, and are restored") {
  std::vector<int> log;
  auto make = [&] {
    return from_input<int>()
        .add_keyed(
            "small", [](int) { return 0; }, SmallValues())
        .sink([&](int number) { log.push_back(number); });
  };
  auto before = make(), after = make();
  OK(before.start());
  OK(before.push(1));
  OK(after.restore(before.snapshot(1).value().wait(patience).value()));
  OK(after.start());
  OK(after.push(1));
  CHECK(log == std::vector<int>{30'000, 'b', false, 60'000, 'b', 'b', true});
}

}  // namespace
