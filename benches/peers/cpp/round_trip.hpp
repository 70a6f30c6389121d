// A round trip between two spinning queues, as in src/work/round_trip.rs.
#pragma once

#include <algorithm>

#include "throughput.hpp"

// Makes a consumer of a lambda.
template <class F>
struct Accepting {
  F accept;
};

// Answers with the percentile `round.amount` of the trips, in nanoseconds.
template <class Queue>
std::string round_trip(const Round &round) {
  Queue near, far;
  std::vector<Clock::duration> times(round.length / std::chrono::nanoseconds(50));
  std::barrier ready(2);
  uint64_t trips = 0, sum = 0;
  std::thread pinger = spawn_on(round.producer_core(0), [&] {
    typename Queue::Sender sender(far);
    ready.arrive_and_wait();
    auto left = Clock::now();
    const auto deadline = left + round.length;
    uint64_t made = 0, total = 0;
    Accepting arrive{[&](const Payload &answer) {
      times[made++] = Clock::now() - left;
      total += answer.a + answer.b;
      const bool over = left >= deadline || made == times.size();
      left = Clock::now();
      sender.send(over ? last(0) : Payload{made + 1, 2 * (made + 1), 0});
      return over;
    }};
    sender.send({1, 2, 0});
    near.serve(arrive, Wait::spin);
    trips = made;
    sum = total;
  });
  typename Queue::Sender sender(near);
  Accepting bounce{[&](const Payload &mail) {
    if (mail.a != last_mark) sender.send(mail);
    return mail.a == last_mark;
  }};
  ready.arrive_and_wait();
  far.serve(bounce, Wait::spin);
  pinger.join();

  require(sum == 3 * trips * (trips + 1) / 2, "the answers add up");
  const auto wanted = times.begin() + trips * round.amount / 100;
  std::nth_element(times.begin(), wanted, times.begin() + trips);
  return std::to_string(std::chrono::nanoseconds(*wanted).count());
}
