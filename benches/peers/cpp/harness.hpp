// What every C++ contender shares: its cores, and the requests that src/external.rs describes.
#pragma once

#include <sched.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>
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

// How a consumer waits, as in src/queue/mod.rs.
enum class Wait { by_default, pausing, spin };

// A consumer that takes everything at once has caught up if it finds fewer mails than this.
constexpr size_t few = 256;

// How many times a rival's consumer pauses in this turn when it has caught up, as corepost's does.
inline int pauses_in_a_row = 0;

// Called by a consumer that has caught up. The pause is that of src/queue/waiting.rs.
inline void caught_up(Wait wait) {
  if (wait != Wait::pausing) return;
  for (int i = 0; i < 64 * pauses_in_a_row; i++) spin_once();
}

// Repeats an attempt on a queue that cannot block. Unless told to spin it backs off as the Rust
// rivals do: twice as many pauses each time up to 64, then yields.
template <class Attempt>
void retry(Attempt attempt, Wait wait = Wait::by_default) {
  for (unsigned pauses = 1; !attempt();) {
    if (pauses > 64) {
      std::this_thread::yield();
      continue;
    }
    for (unsigned i = 0; i < pauses; i++) spin_once();
    if (wait != Wait::spin) pauses *= 2;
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
  for (std::string request; std::getline(std::cin, request);) {
    std::string work;
    int millis = 0;
    std::istringstream(request) >> work >> round.amount >> millis >> pauses_in_a_row;
    round.length = std::chrono::milliseconds(millis);
    std::cout << variants.at(argv[1]).at(work)(round) << std::endl;
  }
  return 0;
}
