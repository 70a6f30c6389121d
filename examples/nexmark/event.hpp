// NEXMark's events, with the fields that some query reads.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

namespace nexmark {

using Int = std::int64_t;

// Its text is the source's, so a query copies what it keeps or sends to another task.
struct Person {
  Int time, id;
  std::string_view name, city, state;
};

struct Auction {
  Int time, id, seller, category, expires;
};

struct Bid {
  Int time, auction, bidder, price;
};

using Event = std::variant<Person, Auction, Bid>;

}  // namespace nexmark
