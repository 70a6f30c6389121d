// What every C++ contender shares: its cores, and the requests that src/external.rs describes.
#pragma once

#include <sched.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;

struct Round {
  int consumer_core;
  std::vector<int> producer_cores;
  uint64_t amount;
  std::chrono::milliseconds length;

  int producer_core(size_t index) const { return producer_cores[index % producer_cores.size()]; }
};

inline void require(bool condition, const char *what) {
  if (!condition) {
    std::cerr << "not true: " << what << '\n';
    std::_Exit(1);
  }
}

inline void pin(int core) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(core, &set);
  require(sched_setaffinity(0, sizeof set, &set) == 0, "the thread is pinned");
}

template <class Work>
std::thread spawn_on(int core, Work work) {
  return std::thread([=]() mutable {
    pin(core);
    work();
  });
}

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline void spin_once() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Repeats an attempt on a queue that cannot block. Unless told to spin it backs off as the Rust
// rivals do: twice as many pauses each time up to 64, then yields.
template <class Attempt>
void retry(bool spin, Attempt attempt) {
  for (unsigned pauses = 1; !attempt();) {
    if (pauses > 64) {
      std::this_thread::yield();
      continue;
    }
    for (unsigned i = 0; i < pauses; i++) spin_once();
    if (!spin) pauses *= 2;
  }
}

// A round of work, which returns its line of results.
using Work = std::function<std::string(const Round &)>;

// Answers requests until the input ends. The works are listed by variant, then by name.
inline int answer_requests(int argc, char **argv,
                           const std::map<std::string, std::map<std::string, Work>> &variants) {
  require(argc >= 4, "the arguments are VARIANT CONSUMER_CORE PRODUCER_CORE...");
  Round round{std::stoi(argv[2]), {}, 0, {}};
  for (int i = 3; i < argc; i++) round.producer_cores.push_back(std::stoi(argv[i]));
  pin(round.consumer_core);
  std::string work;
  for (int millis; std::cin >> work >> round.amount >> millis;) {
    round.length = std::chrono::milliseconds(millis);
    std::cout << variants.at(argv[1]).at(work)(round) << std::endl;
  }
  return 0;
}
