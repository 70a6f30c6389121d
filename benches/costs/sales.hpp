// The input of the stream cases. A sale comes every 10 µs of event time, from one of 10,000 shops,
// so a window of a second has about ten sales for each shop. SHOPS sets another number of shops.
#pragma once

#include <vector>

#include "meter.hpp"

using Int = std::int64_t;

inline const Int shops = std::getenv("SHOPS") ? std::atoll(std::getenv("SHOPS")) : 10'000;

struct Sale {
  Int shop, time, amount;
};

inline Sale sale(Int number) {
  const std::uint64_t scattered = std::uint32_t(hidden(number) * 2654435761);
  return {Int(scattered * std::uint64_t(shops) >> 32), number / 100, 1};
}

inline constexpr Int batch_rows = 4096;

inline void fill_columns(Int first, Int rows, Int *keys, Int *times, Int *amounts) {
  for (Int row = 0; row < rows; row++) {
    const Sale it = sale(first + row);
    keys[row] = it.shop, times[row] = it.time, amounts[row] = it.amount;
  }
}

inline std::vector<std::string> shop_names() {
  std::vector<std::string> names;
  for (Int shop = 0; shop < shops; shop++)
    names.push_back("shop-" + std::to_string(shop + 10'000'000));
  return names;
}
