// The chain's work, as in src/work/chain.rs: 0, 1, 2...; map; filter; flat-map to x and x + 1; sum.
#pragma once

#include "harness.hpp"

inline uint64_t mapped(uint64_t x) { return 3 * x + 1; }
inline bool kept(uint64_t x) { return x % 4 != 0; }

// Hides a value from the optimiser, and whatever it points to.
template <class T>
T opaque(T value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}

// The answer to a request for `round.amount` records. The harness checks the sum.
inline std::string nanos_and_sum(double seconds, uint64_t sum) {
  return std::to_string(static_cast<uint64_t>(seconds * 1e9)) + " " + std::to_string(sum);
}
