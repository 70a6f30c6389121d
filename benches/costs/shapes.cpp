// Other shapes of state, keys and stages from C++, on one thread.
#include <numeric>
#include <variant>

#include "chains.hpp"

namespace {

// An accumulator of 128 bytes.
struct Bins {
  Int amounts[16]{};
};

}  // namespace

template <>
struct corepost::Codec<Bins> {
  static std::string format() { return "bins/1"; }
  static void encode(const Bins &bins, std::string &bytes) {
    for (Int amount : bins.amounts) corepost::encode(amount, bytes);
  }
  static bool decode(Bins &bins, std::string_view &bytes) {
    return std::all_of(std::begin(bins.amounts), std::end(bins.amounts),
                       [&](Int &amount) { return corepost::decode(amount, bytes); });
  }
};

namespace {

// `Op` must emit what `Op::model` returns, which has `Op::slots` plain numbers for each shop.
template <class Op, class KeyOf>
Case modelled(KeyOf key_of) {
  return [=](Meter &meter, std::size_t operations) {
    Int sum = 0, expected = 0;
    auto chain =
        sales(operations).add_keyed("state", key_of, Op()).sink([&](Int it) { sum += it; });
    meter.count([&] { chain.run().check(); });
    std::vector<Int> held(shops * Op::slots);
    for (Int next = 0; next < Int(operations); next++) {
      const Sale it = sale(next);
      expected += Op::model(it, &held[it.shop * Op::slots]);
    }
    require(sum == expected, "the sum");
  };
}

// Every sale joins its shop's list, and one in eight reads and clears it.
struct Lists : KeyedOperator<Int, Sale, Int> {
  ListState<Int> amounts{"amounts"};
  auto states() { return std::tie(amounts); }
  void process(const Sale &it, const Key &key, Output<Int> &out) {
    amounts.push(key, it.amount);
    if (it.time % 8) return;
    Int sum = 0;
    amounts.each(key, [&](Int amount) { sum += amount; });
    amounts.clear(key);
    out.emit(sum);
  }
  static constexpr Int slots = 1;
  static Int model(const Sale &it, Int *sum) {
    *sum += it.amount;
    return it.time % 8 ? 0 : std::exchange(*sum, 0);
  }
};

// Eight totals for each shop.
struct Maps : KeyedOperator<Int, Sale, Int> {
  MapState<Int, Int> totals{"totals"};
  auto states() { return std::tie(totals); }
  void process(const Sale &it, const Key &key, Output<Int> &out) {
    out.emit(totals.at(key, it.time % slots) += it.amount);
  }
  static constexpr Int slots = 8;
  static Int model(const Sale &it, Int *totals) { return totals[it.time % slots] += it.amount; }
};

// A total for each shop. Its life, if it has one, outlasts the case.
template <class K, bool has_life>
struct Totals : KeyedOperator<K, Sale, Int> {
  ValueState<Int> total{"total", has_life ? Duration(1h) : forever};
  auto states() { return std::tie(total); }
  void process(const Sale &it, const typename Totals::Key &key, Output<Int> &out) {
    out.emit(total[key] += it.amount);
  }
  static constexpr Int slots = 1;
  static Int model(const Sale &it, Int *total) { return *total += it.amount; }
};

using Place = std::tuple<Int, Int>;
const auto place_of = [](const Sale &it) { return Place(it.shop >> 7, it.shop & 127); };

template <int input>
struct Joined : Sale {
  static constexpr auto format = "sale/1";
  auto fields() { return std::tie(shop, time, amount); }
};

// Each sale comes on both inputs, and meets only itself: no shop has two within 10 ms.
auto joined(std::size_t count) {
  using Either = std::variant<Joined<0>, Joined<1>>;
  auto pull = [count = Int(count), next = Int(0)](Output<Either> &out) mutable {
    for (const Int end = std::min(count, next + 256); next < end; next++) {
      const Sale it = sale(next / 2);
      out.emit(next % 2 ? Either(Joined<1>{it}) : Either(Joined<0>{it}));
    }
    if (next == count) out.end_input();
  };
  static constexpr auto sale_in = [](const Either &either) {
    return std::visit([](const Sale &it) { return it; }, either);
  };
  return from_source<Either>("sales", pull)
      .event_time(Watermarks(0ms), [](const Either &it) { return sale_in(it).time; })
      .interval_join<Int>(
          "pairs", [](const Either &it) { return sale_in(it).shop; }, 0, 10,
          [](const Sale &a, const Sale &b, Output<Int> &out) { out.emit(a.amount + b.amount); });
}

auto answered_at_once(std::size_t count) {
  return sales(count).async<Int>([](const Sale &it, Completer<Int> completer) {
    completer.push(it.amount).check();
    completer.finish();
  });
}

void side_output(Meter &meter, std::size_t operations) {
  static constexpr SideOutput<Int> side("amounts");
  Int sum = 0;
  auto chain =
      sales(operations)
          .flat_map<Int>([](const Sale &it, Output<Int> &out) { side.emit(it.amount, out); })
          .side_sink(side, [&](Int amount) { sum += amount; })
          .sink([](Int) { require(false, "the output"); });
  meter.count([&] { chain.run().check(); });
  require(sum == Int(operations), "the sum");
}

struct AddToBins {
  using Accumulator = Bins;
  void add(Bins &bins, const Sale &it) const { bins.amounts[it.time & 15] += it.amount; }
  void merge(Bins &bins, const Bins &more) const {
    for (int i = 0; i < 16; i++) bins.amounts[i] += more.amounts[i];
  }
};

auto wide(std::size_t count) {
  auto emit = [](Int, Window, const Bins &bins, auto &out) {
    out.emit(std::accumulate(std::begin(bins.amounts), std::end(bins.amounts), Int(0)));
  };
  return timed_sales(count).window<Int>("bins", shop_of, Windows::tumbling(1s), AddToBins(), emit);
}

// Each time is up to 2,047 ms ahead, so neighbouring sales seldom share a window.
auto out_of_order(std::size_t count) {
  auto time_of = [lead = Int(0)](const Sale &it) mutable {
    return it.time + (lead = (lead + 1265) & 2047);
  };
  return sales(count)
      .event_time(Watermarks(2048ms), time_of)
      .window<Int>("sums", shop_of, Windows::tumbling(1s), Add(),
                   [](Int, Window, Int sum, auto &out) { out.emit(sum); });
}

const bool added = add_case("cpp-list", modelled<Lists>(shop_of)) &&
                   add_case("cpp-map", modelled<Maps>(shop_of)) &&
                   add_case("cpp-time-to-live", modelled<Totals<Int, true>>(shop_of)) &&
                   add_case("cpp-value-by-pair", modelled<Totals<Place, false>>(place_of)) &&
                   add_case("cpp-join", summed(joined)) &&
                   add_case("cpp-async", summed(answered_at_once)) &&
                   add_case("cpp-side-output", side_output) && add_case("cpp-wide", summed(wide)) &&
                   add_case("cpp-out-of-order", summed(out_of_order));

}  // namespace
