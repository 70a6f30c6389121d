// A struct whose fields have changed under the same format is refused, wherever it is kept.

#include <fstream>
#include <sstream>

#include "support.hpp"

namespace changed_fields {

/// Every `Amount` has one format, as when a field is changed and the format is forgotten.
template <class T>
struct Amount {
  T number{};
  static constexpr auto format = "amount/1";
  auto fields() { return std::tie(number); }
};
using Whole = Amount<std::int64_t>;
using Real = Amount<double>;
using Unsigned = Amount<std::uint64_t>;

/// The same change, made properly.
struct Cents {
  double number = 0;
  static constexpr auto format = "amount/2";
  auto fields() { return std::tie(number); }
  bool migrate(std::string_view stored, std::string_view &bytes) {
    Whole old;
    if (stored != "amount/1" || !decode(old, bytes)) return false;
    return number = 100.0 * double(old.number), true;
  }
};

template <class T>
struct Tree {
  std::vector<Tree> branches;
  T leaf{};
  static constexpr auto format = "tree/1";
  auto fields() { return std::tie(branches, leaf); }
};

template <class T>
T hundred(int) {
  return T{100};
}

/// Keeps a value in each kind of keyed state and in a list, and tells what it has restored.
template <class T>
struct Everywhere : KeyedOperator<Whole, int, double> {
  static constexpr OperatorList<T> own{"own", COREPOST_SHARING_SPLIT};
  ValueState<T> value{"value"};
  ListState<std::optional<T>> list{"list"};
  MapState<Whole, T> map{"map"};
  std::vector<T> items;
  auto states() { return std::tie(value, list, map); }

  void initialize(Snapshot saved, Output<double> &) { items = own.restore(saved).value(); }
  void process(int, const Key &key, Output<double> &) {
    value[key] = map.at(key, {1}) = T{100};
    list.push(key, T{100});
    key.register_timer(COREPOST_EVENT_TIME, 5);
  }
  void on_timer(corepost_time_domain, std::int64_t, const Key &key, Output<double> &out) {
    for (const T &it : {value[key], map.at(key, {1}), items.at(0)}) out.emit(double(it.number));
    list.each(key, [&](const std::optional<T> &it) { out.emit(double(it->number)); });
  }
  void snapshot(const SnapshotWriter &writer, Output<double> &) { OK(own.add(writer, T{100})); }
};

template <class T>
auto everywhere(std::vector<double> &seen) {
  return from_input<int>()
      .add_keyed("everywhere", hundred<Whole>, Everywhere<T>())
      .sink([&seen](double number) { seen.push_back(number); });
}

template <class C>
Checkpoint after_a_record(C chain) {
  Meta meta;
  meta.timestamp = 1;
  OK(chain.start());
  OK(chain.push(1, meta));
  return Checkpoint::from_bytes(chain.snapshot(1).value().wait(patience).value().bytes()).value();
}

/// What `after_a_record(everywhere<Whole>(seen))` gave at commit a25b17f. Never rewrite it.
Checkpoint released() {
  const std::string source = __FILE__;
  std::ostringstream bytes;
  bytes << std::ifstream(source.substr(0, source.rfind('.')) + ".checkpoint", std::ios::binary)
               .rdbuf();
  return Checkpoint::from_bytes(bytes.str()).value();
}

template <class C>
Status start_from(Checkpoint saved, C &&chain) {
  OK(chain.restore(std::move(saved)));
  return chain.start();
}

template <class K, class State>
struct InState : KeyedOperator<K, int> {
  State state{"state"};
  auto states() { return std::tie(state); }

  template <class V>
  static void fill(ValueState<V> &value, const CurrentKey<K> &key) {
    value[key];
  }
  template <class V>
  static void fill(ListState<V> &list, const CurrentKey<K> &key) {
    list.push(key, {});
  }
  template <class F, class V>
  static void fill(MapState<F, V> &map, const CurrentKey<K> &key) {
    map.at(key, {});
  }
  void process(int, const CurrentKey<K> &key, Output<void> &) { fill(state, key); }
};

template <class State, class K = int>
auto in_state() {
  return from_input<int>().add_keyed("stage", hundred<K>, InState<K, State>());
}

template <class K>
auto in_timer() {
  struct Timers : KeyedOperator<K, int> {
    void process(int, const CurrentKey<K> &key, Output<void> &) {
      key.register_timer(COREPOST_EVENT_TIME, 5);
    }
  };
  return from_input<int>().add_keyed("stage", hundred<K>, Timers());
}

template <class T>
auto in_list() {
  struct Lister : Operator<int> {
    OperatorList<T> list{"list", COREPOST_SHARING_UNION};
    Status initialize(Snapshot saved, Output<void> &) { return list.restore(saved).status(); }
    void process(int, Output<void> &) {}
    void snapshot(const SnapshotWriter &writer, Output<void> &) { OK(list.add(writer, T{})); }
  };
  return from_input<int>().add("stage", Lister());
}

template <class T, class K = int>
auto in_window() {
  return from_input<int>()
      .map(hundred<T>)
      .template window<int>(
          "stage", [](const T &) { return K{}; }, Windows::tumbling(10ms), Collect<T>(),
          [](auto &&...) {})
      .sink([](int) {});
}

template <class T, class K = int>
auto in_join() {
  using Either = std::variant<int, T>;
  return from_input<int>()
      .map([](int) { return Either(T{}); })
      .template interval_join<int>(
          "stage", [](const Either &) { return K{}; }, 0, 10, [](auto &&...) {})
      .sink([](int) {});
}

/// What `before()` has saved opens in another such chain, but not in `now`.
template <class Make, class C>
void check_refused(Make before, C now, const char *cause = "\"amount/1\" is stored as tuple<i64>") {
  OK(start_from(after_a_record(before()), before()));
  FAILS(start_from(after_a_record(before()), now), BAD_CHECKPOINT, cause);
}

TEST_CASE("a field of another type is refused in every kind of state") {
  check_refused(in_state<ValueState<Whole>>, in_state<ValueState<Real>>(),
                "\"amount/1\" is stored as tuple<i64>, but is now tuple<f64>");
  check_refused(in_state<ListState<Whole>>, in_state<ListState<Real>>());
  check_refused(in_state<MapState<int, Whole>>, in_state<MapState<int, Real>>());
  check_refused(in_list<Whole>, in_list<Real>());
  check_refused(in_window<Whole>, in_window<Real>());
  check_refused(in_join<Whole>, in_join<Real>());
}

TEST_CASE("a field of another type is refused in every kind of key") {
  check_refused(in_state<ValueState<int>, Whole>, in_state<ValueState<int>, Unsigned>());
  check_refused(in_state<MapState<Whole, int>>, in_state<MapState<Unsigned, int>>());
  check_refused(in_timer<Whole>, in_timer<Unsigned>());
  check_refused(in_timer<int>, in_timer<unsigned>(), "a timer's key is not stored as");
  check_refused(in_window<Whole, Whole>, in_window<Whole, Unsigned>());
  check_refused(in_join<Whole, Whole>, in_join<Whole, Unsigned>());
}

template <class T>
using Deep = std::map<int, std::optional<std::variant<int, Tree<std::pair<bool, T>>>>>;

TEST_CASE("a field of another type is refused at any depth") {
  check_refused(in_list<Deep<Whole>>, in_list<Deep<Real>>());
  check_refused(in_list<std::tuple<Whole, Real>>, in_list<std::tuple<Real, Whole>>());
  check_refused(in_list<Tree<Whole>>, in_list<Tree<Cents>>(), "\"tree/1\" is stored as");
  // One part migrates, and the other must not slip through with it.
  check_refused(in_list<std::pair<Whole, Tree<int>>>, in_list<std::pair<Cents, Tree<float>>>(),
                "\"tree/1\" is stored as");
  OK(start_from(after_a_record(in_list<Amount<std::set<int>>>()),
                in_list<Amount<std::vector<int>>>()));
}

TEST_CASE("structs are restored and migrated, whether or not their fields were stored") {
  std::vector<double> seen;
  const auto check = [&](auto chain, Checkpoint saved, double number) {
    OK(start_from(std::move(saved), chain));
    OK(chain.push_watermark(5));
    CHECK(std::exchange(seen, {}) == std::vector<double>(4, number));
  };
  check(everywhere<Whole>(seen), released(), 100);
  check(everywhere<Cents>(seen), released(), 10000);
  check(everywhere<Whole>(seen), after_a_record(everywhere<Whole>(seen)), 100);
  check(everywhere<Cents>(seen), after_a_record(everywhere<Whole>(seen)), 10000);
}

}  // namespace changed_fields
