// A signal stops a busy producer wherever it is, as in src/work/frozen.rs.
#pragma once

#include <pthread.h>

#include <csignal>
#include <random>

#include "round_trip.hpp"

enum class Victim { running, frozen, released, gave_up };
inline std::atomic<Victim> victim_state{Victim::running};

template <class Condition>
void nap_until(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

inline void freeze(int) {
  const auto deadline = Clock::now() + std::chrono::milliseconds(25);
  victim_state = Victim::frozen;
  nap_until([&] { return victim_state != Victim::frozen || Clock::now() > deadline; });
  if (victim_state.exchange(Victim::gave_up) == Victim::released) victim_state = Victim::running;
}

// Answers with how many of `round.amount` freezes the queue survives.
template <class Queue>
std::string frozen(const Round &round) {
  constexpr uint64_t witnesses = 4 * capacity;
  static std::minstd_rand random;
  std::signal(SIGUSR1, freeze);
  Queue queue;
  std::atomic<bool> over{false};
  std::atomic<uint64_t> marks{0};
  uint64_t sent = 0, survived = 0;

  std::thread victim = spawn_on(round.producer_core(1), [&] {
    typename Queue::Sender sender(queue);
    uint64_t n = 0;
    while (!over) sender.send(payload(n++));
    sender.send(last(sent = n));
  });
  std::thread witness = spawn_on(round.producer_core(0), [&] {
    typename Queue::Sender sender(queue);
    for (uint64_t i = 0; i < round.amount; i++) {
      std::this_thread::sleep_for(std::chrono::microseconds(100 + random() % 300));
      pthread_kill(victim.native_handle(), SIGUSR1);
      nap_until([] { return victim_state != Victim::running; });
      for (uint64_t n = 0; n < witnesses; n++) sender.send(payload(i * witnesses + n));
      sender.send({0, 0, 0});
      nap_until([&] { return marks > i; });
      if (auto still = Victim::frozen;
          victim_state.compare_exchange_strong(still, Victim::released)) {
        survived++;
        nap_until([] { return victim_state == Victim::running; });
      }
      victim_state = Victim::running;
    }
    over = true;
    sender.send(last(round.amount * witnesses));
  });
  Tally tally{2};
  Accepting witnessed{[&](const Payload &mail) {
    if (mail.a != 0 || mail.c != 0) return tally.accept(mail);
    marks++;
    return false;
  }};
  queue.serve(witnessed, Wait::by_default);
  witness.join();
  victim.join();
  tally.check({sent, round.amount * witnesses});
  return std::to_string(survived);
}
