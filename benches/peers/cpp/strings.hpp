// The chain's work on records that hold a string: through corepost.hpp, and as one loop by hand.
#pragma once

#include <corepost.hpp>

#include "chain.hpp"

struct Labelled {
  uint64_t number;
  std::string label;
};

// Too long to be kept within a std::string, so that each new record allocates.
constexpr std::string_view label = "a label that lives on the heap";

inline Labelled labelled(uint64_t number) { return {number, std::string(label)}; }
inline Labelled renumbered(const Labelled &it, uint64_t number) { return {number, it.label}; }

inline std::string strings_in_chain(const Round &round) {
  using Out = corepost::Output<Labelled>;
  uint64_t next = 0, sum = 0;
  auto source = [&](Out &out) {
    next < round.amount ? out.emit(labelled(next++)) : out.end_input();
  };
  auto chain = corepost::from_source<Labelled>("source", source)
                   .map([](const Labelled &it) { return renumbered(it, mapped(it.number)); })
                   .filter([](const Labelled &it) { return kept(it.number); })
                   .flat_map<Labelled>([](const Labelled &it, Out &out) {
                     if (out.emit(it)) out.emit(renumbered(it, it.number + 1));
                   })
                   .sink([&](const Labelled &it) { sum += it.number; });
  const auto start = Clock::now();
  chain.run().check();
  return nanos_and_sum(seconds_since(start), sum);
}

inline std::string strings_by_hand(const Round &round) {
  uint64_t sum = 0;
  auto sink = [&](const Labelled &it) { sum += opaque(&it)->number; };
  const auto start = Clock::now();
  for (uint64_t next = 0; next < round.amount; next++) {
    const Labelled first = labelled(next);
    const Labelled it = renumbered(*opaque(&first), mapped(first.number));
    if (!kept(opaque(&it)->number)) continue;
    sink(it);
    sink(renumbered(it, it.number + 1));
  }
  return nanos_and_sum(seconds_since(start), sum);
}
