// The native side of HotItems.java: NEXMark's query 5 as three chains, which the argument names.
#include <corepost_flink.hpp>

using namespace corepost;
using namespace std::chrono_literals;

namespace {

constexpr std::int64_t BID = 2, PANE_MS = 2000, WINDOW_MS = 10000;

struct Event {
  std::int64_t kind, auction, time;
};

struct Bids {
  std::int64_t auction, count;

  static constexpr auto format = "bids/1";
  auto fields() { return std::tie(auction, count); }
};

/// Counts each auction's bids in each pane, until the pane is over or a barrier comes.
class PaneCounts : public Operator<std::string_view, Bids> {
 public:
  void process(std::string_view events, Output<Bids> &) {
    std::int64_t last = INT64_MIN;
    Counts *counts = nullptr;
    for (Event event; events.size() >= sizeof event; events.remove_prefix(sizeof event)) {
      std::memcpy(&event, events.data(), sizeof event);
      if (event.kind != BID) continue;
      const std::int64_t pane = event.time / PANE_MS * PANE_MS + PANE_MS - 1;
      if (pane != last) counts = &panes_[last = pane];
      (*counts)[event.auction]++;
    }
  }

  void on_watermark(std::int64_t time, Output<Bids> &out) {
    emit_up_to(time, out);
    out.emit_watermark(time);
  }

  void prepare_snapshot(std::uint64_t, Output<Bids> &out) { emit_up_to(INT64_MAX, out); }

 private:
  using Counts = std::unordered_map<std::int64_t, std::int64_t>;

  void emit_up_to(std::int64_t time, Output<Bids> &out) {
    for (auto pane = panes_.begin(); pane != panes_.end() && pane->first <= time;) {
      for (auto [auction, count] : pane->second) {
        Meta meta;
        meta.timestamp = pane->first;
        meta.key_hash = key_hash(auction);
        out.emit(Bids{auction, count}, meta);
      }
      pane = panes_.erase(pane);
    }
  }

  /// By the pane's last millisecond.
  std::map<std::int64_t, Counts> panes_;
};

struct Sum {
  using Accumulator = std::int64_t;

  void add(Accumulator &sum, const Bids &bids) const { sum += bids.count; }
  void merge(Accumulator &sum, Accumulator later) const { sum += later; }
};

/// Keeps all that tie for the most bids.
struct Highest {
  using Accumulator = std::vector<Bids>;

  void add(Accumulator &top, const Bids &bids) const {
    if (!top.empty() && bids.count > top[0].count) top.clear();
    if (top.empty() || bids.count == top[0].count) top.push_back(bids);
  }
  void merge(Accumulator &top, const Accumulator &later) const {
    for (const Bids &bids : later) add(top, bids);
  }
};

std::int64_t auction_of(const Bids &bids) { return bids.auction; }
std::int64_t one_key(const Bids &) { return 0; }

auto panes() { return from_input<std::string_view>().add("panes", PaneCounts()); }

auto windows() {
  auto emit = [](std::int64_t auction, Window, std::int64_t count, Output<Bids> &out) {
    out.emit(Bids{auction, count});
  };
  return from_input<Bids>()
      .window<Bids>("windows", auction_of, Windows::sliding(10s, 2s), Sum(), emit)
      .key_by(one_key);
}

auto top() {
  auto emit = [](std::int64_t, Window over, const std::vector<Bids> &top,
                 Output<std::string_view> &out) {
    for (const Bids &bids : top) {
      const std::string row = std::to_string(over.end - WINDOW_MS) + '\t' +
                              std::to_string(bids.auction) + '\t' + std::to_string(bids.count);
      out.emit(std::string_view(row));
    }
  };
  return from_input<Bids>().window<std::string_view>("top", one_key, Windows::tumbling(2s),
                                                     Highest(), emit);
}

}  // namespace

corepost_status corepost_flink_create(corepost_chain **chain, const char *argument) {
  const std::string_view name = argument;
  if (name == "panes") return flink::hand_over(chain, panes);
  if (name == "windows") return flink::hand_over(chain, windows);
  if (name == "top") return flink::hand_over(chain, top);
  return corepost_fail("the chains are \"panes\", \"windows\" and \"top\"");
}
