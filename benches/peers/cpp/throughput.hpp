// Mails a second, as in src/work/throughput.rs. The calling thread is the consumer.
//
// A queue type Q has a `Q::Sender`, made from the queue by each producer, with `send(Payload)`,
// and `serve(consumer, wait)`, which runs mail until `consumer.accept(payload)` returns true.
#pragma once

#include <array>
#include <atomic>
#include <barrier>

#include "harness.hpp"

constexpr size_t capacity = 1024;
constexpr size_t batch_size = 64;
constexpr uint64_t stretch = 256;

// Starts a producer's last mail, whose second word counts the mails before it.
constexpr uint64_t last_mark = UINT64_MAX;

struct Payload {
  uint64_t a, b, c;
};

inline Payload payload(uint64_t n) { return {n, 2 * n, 4 * n + 1}; }
inline Payload last(uint64_t sent) { return {last_mark, sent, 0}; }

// Adds up payloads until it has every mail of every producer, in whatever order they come.
struct alignas(128) Tally {
  uint64_t producing, sum = 0, mails = 0, announced = 0;

  bool accept(const Payload &mail) {
    if (mail.a == last_mark) {
      producing--;
      announced += mail.b;
    } else {
      sum += mail.a + mail.b + mail.c;
      mails++;
    }
    return producing == 0 && mails == announced;
  }

  void check(const std::vector<uint64_t> &sent) const {
    uint64_t expected = 0;
    for (uint64_t n : sent) expected += n * (n - 1) / 2 * 7 + n;
    require(sum == expected, "the payloads add up");
  }
};

// Writes to a value that has been read, as corepost does, so that the producer gets its line sooner.
inline void rewrite(void *value) {
  auto *byte = static_cast<volatile char *>(value);
  *byte = *byte;
}

// Serves a queue that cannot block. `try_take` takes up to `Take` mails and returns their number.
template <size_t Take, class Consumer, class TryTake>
void serve_polling(Consumer &consumer, Wait wait, TryTake try_take) {
  for (Payload mails[Take]{};;) {
    size_t taken = try_take(mails);
    if (taken == 0) {
      if (Take == 1) caught_up(wait);
      retry([&] { return taken = try_take(mails); }, wait);
    }
    for (size_t i = 0; i < taken; i++) {
      if (consumer.accept(mails[i])) return;
    }
    if (taken < Take) caught_up(wait);
  }
}

// Bounds a queue that has no bound: producers take room from one count, and the consumer gives it
// back. Both do so a batch at a time, so that the bound costs next to nothing.
class Room {
 public:
  class Taker {
   public:
    explicit Taker(Room &room) : room_(room) {}
    void take() {
      if (held_-- > 0) return;
      const uint64_t wanted = room_.taken_.fetch_add(batch_size) + batch_size;
      retry([&] { return wanted <= room_.returned_.load() + capacity; });
      held_ = batch_size - 1;
    }

   private:
    Room &room_;
    size_t held_ = 0;
  };

  // These queues own the consumer's loop, so the count also tells when it has caught up.
  void give_back(Wait wait) {
    if (++run_ % batch_size != 0) return;
    returned_.store(run_, std::memory_order_release);
    if (wait == Wait::pausing && taken_.load() - run_ < few) caught_up(wait);
  }

 private:
  alignas(128) std::atomic<uint64_t> taken_{0};
  alignas(128) std::atomic<uint64_t> returned_{0};
  alignas(128) uint64_t run_ = 0;
};

template <class Queue, class SendStretch>
std::string measure_throughput(const Round &round, SendStretch send_stretch) {
  Queue queue;
  Tally tally{round.amount};
  Clock::time_point start;
  std::barrier ready(round.amount + 1, [&]() noexcept { start = Clock::now(); });
  std::vector<uint64_t> sent(round.amount);
  std::vector<std::thread> producers;
  for (size_t index = 0; index < round.amount; index++) {
    auto produce = [&, index] {
      typename Queue::Sender sender(queue);
      ready.arrive_and_wait();
      uint64_t n = 0;
      for (const auto deadline = start + round.length; Clock::now() < deadline; n += stretch) {
        send_stretch(sender, n);
      }
      sender.send(last(n));
      sent[index] = n;
    };
    producers.push_back(spawn_on(round.producer_core(index), [&queue, produce] {
      if constexpr (requires { queue.enter(produce); }) {
        queue.enter(produce);
      } else {
        produce();
      }
    }));
  }
  ready.arrive_and_wait();
  queue.serve(tally, pauses_in_a_row ? Wait::pausing : Wait::by_default);
  const double seconds = seconds_since(start);
  for (auto &producer : producers) producer.join();
  tally.check(sent);
  return std::to_string(tally.mails / seconds);
}

template <class Queue>
std::string post(const Round &round) {
  return measure_throughput<Queue>(round, [](auto &sender, uint64_t first) {
    for (uint64_t n = first; n < first + stretch; n++) sender.send(payload(n));
  });
}

using Batch = std::array<Payload, batch_size>;

template <class Queue>
std::string post_batches(const Round &round) {
  return measure_throughput<Queue>(round, [](auto &sender, uint64_t first) {
    for (uint64_t n = first; n < first + stretch;) {
      Batch batch;
      for (Payload &mail : batch) mail = payload(n++);
      sender.send_batch(batch);
    }
  });
}
