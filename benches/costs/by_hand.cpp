// The stream cases as an engineer would write them with no library, on Abseil's table. None of
// these can be saved or rescaled.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "sales.hpp"

namespace {

template <class K, class V>
using Table = absl::flat_hash_map<K, V>;

// `Work` takes sales and, after each thousand, a watermark. It adds its results to `sum`.
template <class Work>
Case by_hand(Int each = 1) {
  return [=](Meter &meter, std::size_t operations) {
    Work work;
    meter.count([&] {
      for (Int next = 0, count = Int(operations); next < count;) {
        Int newest = 0;
        for (const Int end = std::min(count, next + 1000); next < end; next++) {
          const Sale it = sale(next);
          work.take(it), newest = std::max(newest, it.time);
        }
        work.watermark(newest - 1);
      }
      work.watermark(INT64_MAX);
    });
    require(work.sum == each * Int(operations), "the sum");
  };
}

struct Plain {
  Int sum = 0;
  void watermark(Int) {}
};

struct Stages : Plain {
  void take(const Sale &it) { sum += it.shop >= 0 ? hidden(it.amount + 1) - 1 : 0; }
};

struct Value : Plain {
  Table<Int, Int> totals;
  void take(const Sale &it) { totals[it.shop] += it.amount, sum += it.amount; }
};

struct ValueByString : Plain {
  std::vector<std::string> names = shop_names();
  Table<std::string, Int> totals;
  void take(const Sale &it) { totals[names[it.shop]] += it.amount, sum += it.amount; }
};

// Flink's key group, of 128, and buffers that a reader empties when they are full.
struct Exchange : Plain {
  std::vector<Sale> buffers[2];
  static std::uint32_t group_of(Int key) {
    std::uint32_t code = std::uint32_t(key ^ key >> 32) * 0xcc9e2d51;
    code = (code << 15 | code >> 17) * 0x1b873593;
    code = ((code << 13 | code >> 19) * 5 + 0xe6546b64) ^ 4;
    code = (code ^ code >> 16) * 0x85ebca6b, code = (code ^ code >> 13) * 0xc2b2ae35;
    return std::uint32_t(std::abs(std::int64_t(std::int32_t(code ^ code >> 16)))) % 128;
  }
  void take(const Sale &it) { buffers[group_of(it.shop) / 64].push_back(it); }
  void watermark(Int) {
    for (auto &buffer : buffers) {
      for (const Sale &it : buffer) sum += hidden(it.amount);
      buffer.clear();
    }
  }
};

// A list of keys for each millisecond, sorted and rid of repeats when it is due.
struct Timers : Plain {
  std::map<Int, std::vector<Int>> due;
  std::pair<Int, std::vector<Int> *> last{-1, nullptr};
  void take(const Sale &it) {
    if (last.first != it.time + 500) last = {it.time + 500, &due[it.time + 500]};
    last.second->push_back(it.shop);
  }
  void watermark(Int now) {
    for (last = {-1, nullptr}; !due.empty() && due.begin()->first <= now; due.erase(due.begin())) {
      auto &keys = due.begin()->second;
      std::sort(keys.begin(), keys.end());
      std::for_each(keys.begin(), std::unique(keys.begin(), keys.end()),
                    [&](Int) { sum += hidden(1); });
    }
  }
};

// A table for each second. A window of `panes` seconds is a running total of them.
template <int panes>
struct Windows : Plain {
  std::deque<Table<Int, Int>> open{1}, closed;
  Table<Int, Int> running;
  Int start = 0;
  Table<Int, Int> &pane_of(Int time) {
    if (time < start + 1000) return open.front();
    while (Int(open.size()) <= (time - start) / 1000)
      open.emplace_back().reserve(open.front().size());
    return open[(time - start) / 1000];
  }
  void take(const Sale &it) { pane_of(it.time)[it.shop] += it.amount; }
  void watermark(Int now) {
    for (; start + 999 <= now && !(open.front().empty() && running.empty()); start += 1000) {
      if (open.size() == 1) open.emplace_back();
      if (panes == 1) {
        for (auto [shop, amount] : open.front()) sum += hidden(amount);
      } else {
        slide();
      }
      open.pop_front();
    }
  }
  void slide() {
    for (auto [shop, amount] : closed.emplace_back(std::move(open.front())))
      running[shop] += amount;
    if (closed.size() > panes) {
      for (auto [shop, amount] : closed.front()) {
        if (auto it = running.find(shop); !(it->second -= amount)) running.erase(it);
      }
      closed.pop_front();
    }
    for (auto [shop, amount] : running) sum += hidden(amount);
  }
};

// One session for each key, and a sweep of the table five times a second.
struct Sessions : Plain {
  struct Session {
    Int end, amount;
  };
  Table<Int, Session> open;
  Int next_sweep = 0;
  void take(const Sale &it) {
    Session &session = open[it.shop];
    if (session.end < it.time) sum += std::exchange(session.amount, 0);
    session = {it.time + 200, session.amount + it.amount};
  }
  void watermark(Int now) {
    if (now < next_sweep) return;
    next_sweep = now < INT64_MAX ? now + 200 : now;
    absl::erase_if(
        open, [&](auto &it) { return it.second.end <= now && (sum += it.second.amount, true); });
  }
};

// The tumbling windows, over batches of three columns.
void columns(Meter &meter, std::size_t operations) {
  Windows<1> work;
  std::vector<Int> keys(batch_rows), times(batch_rows), amounts(batch_rows);
  meter.count([&] {
    for (Int next = 0, count = Int(operations); next < count; next += batch_rows) {
      const Int rows = std::min(batch_rows, count - next);
      Int newest = 0;
      fill_columns(next, rows, keys.data(), times.data(), amounts.data());
      for (Int row = 0; row < rows; row++)
        work.take({keys[row], times[row], amounts[row]}), newest = std::max(newest, times[row]);
      work.watermark(newest - 1);
    }
    work.watermark(INT64_MAX);
  });
  require(work.sum == Int(operations), "the sum");
}

const bool added =
    add_case("hand-columns", columns) && add_case("hand-chain", by_hand<Stages>()) &&
    add_case("hand-exchange", by_hand<Exchange>()) && add_case("hand-value", by_hand<Value>()) &&
    add_case("hand-value-by-string", by_hand<ValueByString>()) &&
    add_case("hand-timer", by_hand<Timers>()) && add_case("hand-tumbling", by_hand<Windows<1>>()) &&
    add_case("hand-sliding", by_hand<Windows<5>>(5)) &&
    add_case("hand-sessions", by_hand<Sessions>());

}  // namespace
