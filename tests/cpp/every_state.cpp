// A chain with every kind of state, window and join goes on from a checkpoint that a release wrote.

#include <algorithm>
#include <fstream>
#include <sstream>

#include "support.hpp"

namespace every_state {

using Int = std::int64_t;
using Rows = std::vector<std::string>;

struct Pair {
  Int key = 0, value = 0;
  static constexpr auto format = "pair/1";
  auto fields() { return std::tie(key, value); }
};
using Side = std::variant<Pair, std::vector<Int>>;

Int key_of(const Pair &it) { return it.key; }

struct States : KeyedOperator<Int, Pair, Pair> {
  ValueState<Int> value{"value"};
  ListState<Int> list{"list"};
  MapState<std::string, Int> map{"map"};
  ValueState<std::string> mortal{"mortal", 24h * 365 * 200};
  auto states() { return std::tie(value, list, map, mortal); }

  void process(const Pair &it, const Key &key, Output<Pair> &) {
    value[key] += it.value;
    list.push(key, it.value);
    map.at(key, std::to_string(it.value % 4)) = it.value;
    mortal[key] += 'x';
    key.register_timer(COREPOST_EVENT_TIME, it.value + it.value * 7 % 5 + 9);
  }
  void on_timer(corepost_time_domain, Int, const Key &key, Output<Pair> &out) {
    Int all = value[key] + Int(mortal[key].size());
    list.each(key, [&](Int it) { all = (all * 3 + it) % 1009; });
    map.each(key, [&](const auto &, Int it) { all += it; });
    out.emit({*key, all});
  }
};

struct Sum {
  using Accumulator = Int;
  void add(Int &all, const Pair &it) const { all += it.value; }
  void merge(Int &all, Int later) const { all += later; }
};

auto chain(Rows &rows) {
  const auto note = [&rows](const char *stage) {
    return [&rows, stage](const Pair &it) {
      rows.push_back(stage + std::to_string(it.key) + '=' + std::to_string(it.value));
      return it;
    };
  };
  const auto emit_sum = [](Int key, Window, Int all, auto &out) { out.emit({key, all}); };
  return from_input<Pair>()
      .add_keyed("states", key_of, States())
      .map(note("states"))
      .map([](const Pair &it) {
        return it.value % 2 ? Side(it) : Side(std::vector<Int>{it.key, it.value});
      })
      .interval_join<Pair>(
          "join",
          [](const Side &it) { return it.index() ? std::get<1>(it)[0] : std::get<0>(it).key; }, -12,
          12,
          [](const Pair &a, const std::vector<Int> &b, auto &out) {
            out.emit({a.key, a.value - b[1]});
          })
      .map(note("join"))
      .window<Pair>(
          "lists", [](const Pair &it) { return std::to_string(it.key); },
          Windows::tumbling(7ms).offset(2).allowed_lateness(10ms), Collect<Pair>(),
          [](const auto &, Window, const std::vector<Pair> &list, auto &out) {
            Int all = 0;
            for (const Pair &it : list) all = (all * 3 + it.value) % 1009;
            out.emit({list[0].key, all});
          })
      .map(note("lists"))
      .window<Pair>("sliding", key_of, Windows::sliding(20ms, 3ms), Sum(), emit_sum)
      .map(note("sliding"))
      .window<Pair>("sessions", key_of, Windows::sessions(5ms), Sum(), emit_sum)
      .sink([note = note("sessions")](const Pair &it) { note(it); });
}

template <class C>
void play(C &chain, Int from, Int to) {
  for (Int time = from; time < to; time++) {
    Meta meta;
    meta.timestamp = time + time * 7 % 5;
    OK(chain.push({time % 3, time}, meta));
    OK(chain.push_watermark(time - 1));
  }
}

template <class C>
Rows rest(C &chain, Rows &rows) {
  rows.clear();
  play(chain, 50, 70);
  OK(chain.push_watermark(1000));
  std::sort(rows.begin(), rows.end());
  return rows;
}

TEST_CASE("the release's checkpoint of every kind of state goes on like an unbroken run") {
  Rows rows;
  auto unbroken = chain(rows);
  OK(unbroken.start());
  play(unbroken, 0, 50);
  const std::string todays(unbroken.snapshot(1).value().wait(patience).value().bytes());
  const Rows expected = rest(unbroken, rows);
  CHECK(std::count_if(expected.begin(), expected.end(),
                      [](const auto &row) { return row.find("sessions") == 0; }) == 3);

  // What `todays` was at commit a25b17f. Never rewrite it.
  const std::string source = __FILE__;
  std::ostringstream released;
  released << std::ifstream(source.substr(0, source.rfind('.')) + ".checkpoint", std::ios::binary)
                  .rdbuf();
  for (const std::string &bytes : {released.str(), todays}) {
    auto restored = chain(rows);
    OK(restored.restore(Checkpoint::from_bytes(bytes).value()));
    OK(restored.start());
    CHECK(rest(restored, rows) == expected);
  }
}

}  // namespace every_state
