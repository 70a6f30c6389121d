// Two producers on different cores fill an empty queue, as in src/work/contend.rs.
#pragma once

#include <algorithm>
#include <memory>

#include "throughput.hpp"

constexpr size_t contended_capacity = 1 << 16;

// Answers with mails a second. The queue must have `contended_capacity`.
template <class Queue>
std::string contend(const Round &round) {
  constexpr uint64_t mails_each = 32'000;
  uint64_t mails = 0;
  std::chrono::duration<double> time{};
  for (const auto deadline = Clock::now() + round.length; mails == 0 || Clock::now() < deadline;) {
    const auto queue = std::make_unique<Queue>();
    std::atomic<int> ready{0};
    Clock::time_point starts[2], ends[2];
    auto produce = [&](int index) {
      typename Queue::Sender sender(*queue);
      for (ready++; ready < 2;) spin_once();
      starts[index] = Clock::now();
      for (uint64_t n = 0; n < mails_each; n++) sender.send(payload(n));
      ends[index] = Clock::now();
      sender.send(last(mails_each));
    };
    std::thread other = spawn_on(round.producer_core(0), [&] { produce(1); });
    produce(0);
    other.join();
    time += std::max(ends[0], ends[1]) - std::min(starts[0], starts[1]);
    mails += 2 * mails_each;

    Tally tally{2};
    queue->serve(tally, Wait::by_default);
    tally.check({mails_each, mails_each});
  }
  return std::to_string(mails / time.count());
}
