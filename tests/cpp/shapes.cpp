// Keyed state of any shape: values of every width, keys of every length, long lists and maps.

#include <array>

#include "support.hpp"

namespace shapes {

template <std::size_t words>
struct Wide {
  std::int64_t first = 0;
  std::array<std::int64_t, words - 2> unsaved{};
  std::int64_t last = 7;
  static constexpr auto format = "wide/1";
  auto fields() { return std::tie(first, last); }
};

template <class V>
struct Counter : KeyedOperator<std::string, std::string, std::int64_t> {
  ValueState<V> value{"value"};
  auto states() { return std::tie(value); }
  void process(const std::string &, const typename Counter::Key &key, Output<std::int64_t> &out) {
    V &own = value[key];
    out.emit(100 * ++own.first + ++own.last);
  }
};

/// `make()` gives a chain. The second is restored from the bytes of the first, after `fill` has run
/// on that and `change` has run during its checkpoint.
template <class Make, class Fill, class Change>
auto restored(Make make, Fill fill, Change change) {
  auto before = make(), after = make();
  OK(before.start());
  fill(before);
  auto pending = before.snapshot(1).value();
  change(before);
  std::string bytes;
  OK(pending.write_to([&](std::string_view piece) { bytes += piece; }));
  OK(after.restore(Checkpoint::from_bytes(bytes).value()));
  OK(after.start());
  return after;
}

template <class V>
void count_keys_of_every_length() {
  std::int64_t sum = 0;
  auto make = [&] {
    return from_input<std::string>()
        .add_keyed(
            "count", [](const std::string &it) { return it; }, Counter<V>())
        .sink([&](std::int64_t count) { sum += count; });
  };
  auto each_key = [](auto &chain) {
    for (int n = 0; n < 6000; n++)
      OK(chain.push(std::string(n * 7 % 150, '\0') + std::to_string(n)));
  };
  auto after = restored(make, each_key, each_key);
  each_key(after);
  CHECK(sum == 6000 * (108 + 2 * 209));
}

struct Copied {
  static inline int copies = 0;
  std::int64_t number = 0;
  Copied() = default;
  Copied(const Copied &other) : number(other.number) { copies++; }
  static constexpr auto format = "copied/1";
  auto fields() { return std::tie(number); }
};

/// Keeps each number under one key. At a negative one it emits the sums.
struct Hoard : KeyedOperator<int, int, std::int64_t> {
  ListState<Copied> list{"list"};
  MapState<int, Copied> map{"map"};
  auto states() { return std::tie(list, map); }
  void process(int number, const Key &key, Output<std::int64_t> &out) {
    if (number >= 0) {
      Copied &kept = map.at(key, number);
      kept.number += number;
      return list.push(key, kept);
    }
    std::int64_t in_order = 0, sum = 0;
    list.each(key, [&](const Copied &it) { in_order += it.number == in_order; });
    map.each(key, [&](int, const Copied &it) { sum += it.number; });
    out.emit(in_order), out.emit(sum);
  }
};

TEST_CASE("values of every width, under keys of every length, are restored as of the barrier") {
  count_keys_of_every_length<Wide<3>>();
  count_keys_of_every_length<Wide<8>>();
  count_keys_of_every_length<Wide<9>>();
}

TEST_CASE("a change during a checkpoint copies little of a long list or map") {
  constexpr std::int64_t length = 150'000;
  std::vector<std::int64_t> sums;
  auto make = [&] {
    return from_input<int>()
        .add_keyed(
            "hoard", [](int) { return 1; }, Hoard())
        .sink([&](std::int64_t sum) { sums.push_back(sum); });
  };
  auto fill = [](auto &chain) {
    for (int n = 0; n < length; n++) OK(chain.push(n));
  };
  auto change = [](auto &chain) {
    Copied::copies = 0;
    OK(chain.push(70'000));
    CHECK(Copied::copies < 1000);
  };
  OK(restored(make, fill, change).push(-1));
  CHECK(sums == std::vector<std::int64_t>{length, length * (length - 1) / 2});
}

}  // namespace shapes
