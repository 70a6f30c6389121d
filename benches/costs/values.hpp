// The input of the mailbox's cases: values of 24 bytes, which the owner adds up.
#pragma once

#include <corepost.hpp>

#include "meter.hpp"

namespace {

constexpr std::size_t fill = 512;

struct Value {
  std::uint64_t number, twice, one;
};

struct Sum {
  std::uint64_t sum = 0, count = 0;
  void add(const Value &it) { sum += it.twice - it.number, count += it.one; }
};

Value value(std::uint64_t number) { return {hidden(number), 2 * number, 1}; }

corepost_status add(corepost_context *, void *sum, void *payload, std::size_t) {
  return static_cast<Sum *>(sum)->add(*static_cast<Value *>(payload)), COREPOST_OK;
}

}  // namespace
