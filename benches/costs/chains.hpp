// The two ends of a stream case in C++: a source of sales, and a sink that adds numbers up.
#pragma once

#include <corepost.hpp>

#include "sales.hpp"

namespace {

using namespace corepost;
using namespace std::chrono_literals;

auto sales(std::size_t count, const std::string &name = "sales") {
  return from_source<Sale>(name, [count = Int(count), next = Int(0)](Output<Sale> &out) mutable {
    for (const Int end = std::min(count, next + 256); next < end; next++) out.emit(sale(next));
    if (next == count) out.end_input();
  });
}

inline auto timed_sales(std::size_t count) {
  return sales(count).event_time(Watermarks(0ms), [](const Sale &it) { return it.time; });
}

const auto shop_of = [](const Sale &it) { return it.shop; };

// `build(operations)` gives a chain of numbers, which must add up to `each` for each operation.
template <class Build>
Case summed(Build build, Int each = 1) {
  return [=](Meter &meter, std::size_t operations) {
    Int sum = 0;
    auto chain = build(operations).sink([&](Int number) { sum += number; });
    meter.count([&] { chain.run().check(); });
    require(sum == each * Int(operations), "the sum");
  };
}

struct Add {
  using Accumulator = Int;
  void add(Int &sum, const Sale &it) const { sum += it.amount; }
  void merge(Int &sum, Int more) const { sum += more; }
};

}  // namespace
