// The work of src/work/exchange.rs through corepost.hpp: a source on one core maps numbers and
// sends them by key to two receivers on another, which sum them.
#pragma once

#include <corepost.hpp>

#include "chain.hpp"

// It is timed as the Rust `Sum` is: from when it is made to the end of its input.
struct TimedSum : corepost::Operator<uint64_t, void> {
  struct Total {
    double seconds;
    uint64_t sum;
  };

  explicit TimedSum(Total &total) : total(&total) {}
  void process(uint64_t x, corepost::Output<void> &) { sum += x; }
  void finish(corepost::Output<void> &) { *total = {seconds_since(start), sum}; }

  Total *total;
  Clock::time_point start = Clock::now();
  uint64_t sum = 0;
};

inline std::string exchange_by_key(const Round &round) {
  auto source = [next = uint64_t(0), end = round.amount](corepost::Output<uint64_t> &out) mutable {
    next < end ? out.emit(opaque(next++)) : out.end_input();
  };
  auto numbers = corepost::from_source<uint64_t>("source", source)
                     .map([](uint64_t x) { return mapped(x); })
                     .key_by([](uint64_t x) { return int64_t(x % 1024); });
  TimedSum::Total totals[2]{};
  auto sum = [&](size_t at) {
    return corepost::from_input<uint64_t>().add("sum", TimedSum(totals[at]));
  };

  auto job = corepost::JobBuilder::create().value();
  const auto from = job.add("source", std::move(numbers).outputs()).value();
  job.connect(from, job.add("sink", 2, sum).value(), COREPOST_EDGE_BY_KEY).check();
  const int reader = round.consumer_core;
  const auto executor =
      corepost::Executor::on_cores({round.producer_core(0), reader, reader}).value();
  job.submit(executor).value().join().check();
  return nanos_and_sum(std::max(totals[0].seconds, totals[1].seconds),
                       totals[0].sum + totals[1].sum);
}
