// The seven queries of tests/nexmark/QUERIES.md. Each takes events that have timestamps and
// watermarks, and the parallelism of its keyed operators. A row is a tuple or an array.
#pragma once

#include <array>
#include <corepost.hpp>

#include "event.hpp"

namespace nexmark {

using namespace std::chrono_literals;
using corepost::Output, corepost::Window, corepost::Windows;
using Events = corepost::Flow<Event>;
template <std::size_t count>
using Ints = std::array<Int, count>;

// A record of a few numbers, which can be kept in state.
struct Pair {
  Int key, value;
  static constexpr auto format = "pair/1";
  auto fields() { return std::tie(key, value); }
};

inline auto q2(Events events, std::size_t) {
  return std::move(events).flat_map<Ints<2>>([](const Event &event, auto &out) {
    const auto *bid = std::get_if<Bid>(&event);
    if (bid && bid->auction % 123 == 0) out.emit({bid->auction, bid->price});
  });
}

struct Seller {
  Int id;
  std::string name, city, state;
  static constexpr auto format = "seller/1";
  auto fields() { return std::tie(id, name, city, state); }
};
using Offer = std::tuple<std::string, std::string, std::string, Int>;

// Joins a seller with pairs of seller and auction, which wait if they come first.
struct JoinSellers : corepost::TwoInputOperator<Int, Seller, Pair, Offer> {
  corepost::ValueState<Seller> seller{"seller"};
  corepost::ListState<Int> waiting{"waiting"};
  auto states() { return std::tie(seller, waiting); }

  void process_first(const Seller &it, const Key &key, Output<Offer> &out) {
    seller[key] = it;
    waiting.each(key, [&](Int auction) { out.emit({it.name, it.city, it.state, auction}); });
    waiting.clear(key);
  }
  void process_second(Pair auction, const Key &key, Output<Offer> &out) {
    const Seller *it = seller.get(key);
    it ? void(out.emit({it->name, it->city, it->state, auction.value}))
       : waiting.push(key, auction.value);
  }
};

inline auto q3(Events events, std::size_t parallelism) {
  using std::string;
  return std::move(events)
      .flat_map<std::variant<Seller, Pair>>([](const Event &event, auto &out) {
        const auto *it = std::get_if<Person>(&event);
        if (it && (it->state == "or" || it->state == "id" || it->state == "ca")) {
          out.emit(Seller{it->id, string(it->name), string(it->city), string(it->state)});
        }
        const auto *auction = std::get_if<Auction>(&event);
        if (auction && auction->category == 10) out.emit(Pair{auction->seller, auction->id});
      })
      .by_key(
          parallelism, [](const Seller &it) { return it.id; }, [](Pair it) { return it.key; })
      .add("sellers", JoinSellers());
}

struct OpenAuction {
  Int category, start, expires;
  std::optional<Int> best;
  static constexpr auto format = "open auction/1";
  auto fields() { return std::tie(category, start, expires, best); }

  void raise(Int time, Int price) {
    if (start <= time && time <= expires && best < price) best = price;
  }
};

// From auctions and bids to pairs of category and winning price.
struct WinningPrices : corepost::TwoInputOperator<Int, Auction, Bid, Pair> {
  corepost::ValueState<OpenAuction> auction{"open"};
  // The time and price of each bid whose auction may yet come.
  corepost::ListState<Pair> waiting{"waiting"};
  auto states() { return std::tie(auction, waiting); }

  void process_first(const Auction &it, const Key &key, Output<Pair> &) {
    OpenAuction &opened = auction[key] = {it.category, it.time, it.expires, {}};
    waiting.each(key, [&](Pair bid) { opened.raise(bid.key, bid.value); });
    waiting.clear(key);
    key.register_timer(COREPOST_EVENT_TIME, it.expires);
  }
  void process_second(const Bid &bid, const Key &key, Output<Pair> &) {
    if (OpenAuction *it = auction.get_mut(key)) return it->raise(bid.time, bid.price);
    waiting.push(key, {bid.time, bid.price});
    key.register_timer(COREPOST_EVENT_TIME, bid.time | 1023);  // About one a second.
  }
  void on_timer(corepost_time_domain, Int time, const Key &key, Output<Pair> &out) {
    const OpenAuction *it = auction.get(key);
    if (!it) return waiting.retain(key, [&](Pair bid) { return bid.key > time; });
    if (time != it->expires) return;
    if (it->best) out.emit({it->category, *it->best});
    auction.clear(key);
  }
};

// From those pairs to each category's sum and count, at the end of the input.
struct Totals : corepost::KeyedOperator<Int, Pair, Ints<3>> {
  corepost::ValueState<std::pair<Int, Int>> total{"total"};
  auto states() { return std::tie(total); }

  void process(Pair won, const Key &key, Output<Ints<3>> &) {
    auto &[sum, count] = total[key];
    sum += won.value;
    if (++count == 1) key.register_timer(COREPOST_EVENT_TIME, INT64_MAX);
  }
  void on_timer(corepost_time_domain, Int, const Key &key, Output<Ints<3>> &out) {
    out.emit({*key, total[key].first, total[key].second});
    total.clear(key);
  }
};

inline auto q4(Events events, std::size_t parallelism) {
  return std::move(events)
      .flat_map<std::variant<Auction, Bid>>([](const Event &event, auto &out) {
        if (const auto *auction = std::get_if<Auction>(&event)) out.emit(*auction);
        if (const auto *bid = std::get_if<Bid>(&event)) out.emit(*bid);
      })
      .by_key(
          parallelism, [](const Auction &it) { return it.id; },
          [](const Bid &it) { return it.auction; })
      .add("winning prices", WinningPrices())
      .by_key(parallelism, [](Pair won) { return won.key; })
      .add("totals", Totals());
}

// Keeps all the records that tie for the highest `value`.
template <class T>
struct Highest {
  using Accumulator = std::vector<T>;

  void add(Accumulator &top, const T &record) const {
    if (!top.empty() && record.value > top.front().value) top.clear();
    if (top.empty() || record.value == top.front().value) top.push_back(record);
  }
  void merge(Accumulator &top, const Accumulator &later) const {
    for (const T &record : later) add(top, record);
  }
};

// One field of each bid.
inline auto of_bids(Events events, Int Bid::*field) {
  return std::move(events).flat_map<Int>([field](const Event &event, auto &out) {
    if (const auto *bid = std::get_if<Bid>(&event)) out.emit(bid->*field);
  });
}

// From the auctions' counts in each sliding window to those that tie for the most.
inline auto most_bids(corepost::Flow<Pair> counts) {
  return std::move(counts)
      .by_key(1, [](Pair) { return 0; })
      .window<Ints<3>>("most bids", Windows::tumbling(2s), Highest<Pair>(),
                       [](int, Window last, const auto &top, auto &out) {
                         for (Pair it : top) out.emit({last.end - 10'000, it.key, it.value});
                       });
}

inline auto q5(Events events, std::size_t parallelism) {
  auto count = [](Int auction, Window, Int bids, auto &out) { out.emit({auction, bids}); };
  return most_bids(of_bids(std::move(events), &Bid::auction)
                       .by_key(parallelism, [](Int auction) { return auction; })
                       .window<Pair>("bids", Windows::sliding(10s, 2s), corepost::Count(), count));
}

struct Price {
  Int auction, bidder, value, time;
  static constexpr auto format = "price/1";
  auto fields() { return std::tie(auction, bidder, value, time); }
};

// Finds the highest bids of 64 shards in parallel, and then the highest of those.
inline auto q7(Events events, std::size_t parallelism) {
  return std::move(events)
      .flat_map<Price>([](const Event &event, auto &out) {
        if (const auto *it = std::get_if<Bid>(&event))
          out.emit({it->auction, it->bidder, it->price, it->time});
      })
      .by_key(parallelism, [](const Price &it) { return it.auction % 64; })
      .window<Price>("shards", Windows::tumbling(10s), Highest<Price>(),
                     [](Int, Window, const auto &top, auto &out) {
                       for (const Price &it : top) out.emit(it);
                     })
      .by_key(1, [](const Price &) { return 0; })
      .window<Ints<5>>("highest", Windows::tumbling(10s), Highest<Price>(),
                       [](int, Window window, const auto &top, auto &out) {
                         for (const Price &it : top)
                           out.emit({window.start, it.auction, it.bidder, it.value, it.time});
                       });
}

// What a window has seen of one person: the name if they joined, and whether they sold.
struct Seen {
  Int id;
  std::optional<std::string> name;
  bool sold;
  static constexpr auto format = "seen/1";
  auto fields() { return std::tie(id, name, sold); }
};

struct See {
  using Accumulator = Seen;

  void add(Seen &all, const Seen &more) const {
    if (more.name) all.name = more.name;
    all.sold |= more.sold;
  }
  void merge(Seen &all, const Seen &later) const { add(all, later); }
};

inline auto q8(Events events, std::size_t parallelism) {
  return std::move(events)
      .flat_map<Seen>([](const Event &event, auto &out) {
        if (const auto *it = std::get_if<Person>(&event))
          out.emit({it->id, std::string(it->name), false});
        if (const auto *it = std::get_if<Auction>(&event)) out.emit({it->seller, {}, true});
      })
      .by_key(parallelism, [](const Seen &it) { return it.id; })
      .window<std::tuple<Int, Int, std::string>>(
          "new sellers", Windows::tumbling(10s), See(),
          [](Int id, Window window, const Seen &seen, auto &out) {
            if (seen.name && seen.sold) out.emit({window.start, id, *seen.name});
          });
}

inline auto q11(Events events, std::size_t parallelism) {
  return of_bids(std::move(events), &Bid::bidder)
      .by_key(parallelism, [](Int bidder) { return bidder; })
      .window<Ints<4>>("sessions", Windows::sessions(10s), corepost::Count(),
                       [](Int bidder, Window window, Int count, auto &out) {
                         out.emit({bidder, count, window.start, window.end});
                       });
}

// Builds the query of this name, and has `finish` take the Flow of its rows.
template <class F>
corepost::Status build(std::string_view query, Events events, std::size_t parallelism, F finish) {
  if (query == "q2") return finish(q2(std::move(events), parallelism));
  if (query == "q3") return finish(q3(std::move(events), parallelism));
  if (query == "q4") return finish(q4(std::move(events), parallelism));
  if (query == "q5") return finish(q5(std::move(events), parallelism));
  if (query == "q7") return finish(q7(std::move(events), parallelism));
  if (query == "q8") return finish(q8(std::move(events), parallelism));
  if (query == "q11") return finish(q11(std::move(events), parallelism));
  return corepost::Status::failure("the queries are q2, q3, q4, q5, q7, q8 and q11");
}

}  // namespace nexmark
