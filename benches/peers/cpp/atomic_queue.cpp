// atomic_queue, through its `try_` calls and through the "optimist" calls, which claim a place
// first and then spin on it.
#include <atomic_queue/atomic_queue.h>

#include "contend.hpp"
#include "frozen.hpp"

enum class Calls { trying, optimist };

template <Calls Kind, size_t Capacity = capacity, bool OneProducer = false>
struct AtomicQueue {
  // The three options before the last are the defaults.
  atomic_queue::AtomicQueue2<Payload, Capacity, true, true, false, OneProducer> queue;

  struct Sender {
    AtomicQueue &owner;

    void send(const Payload &mail) {
      if (Kind == Calls::optimist) return owner.queue.push(mail);
      retry([&] { return owner.queue.try_push(mail); });
    }
  };

  template <class Consumer>
  void serve(Consumer &consumer, Wait wait) {
    if (Kind == Calls::trying) {
      return serve_polling<1>(consumer, wait, [&](Payload *mail) { return queue.try_pop(*mail); });
    }
    // `pop` never finds the queue empty, so only the size shows that the consumer has caught up.
    for (;; caught_up(wait)) {
      size_t waiting;
      do {
        waiting = wait == Wait::pausing ? queue.was_size() : SIZE_MAX;
        for (size_t i = 0; i < std::max<size_t>(waiting, 1); i++) {
          if (consumer.accept(queue.pop())) return;
        }
      } while (waiting >= few);
    }
  }
};

template <Calls Kind>
std::map<std::string, Work> works() {
  return {{"post", post<AtomicQueue<Kind>>},
          {"round-trip", round_trip<AtomicQueue<Kind>>},
          {"frozen", frozen<AtomicQueue<Kind>>},
          {"contend", contend<AtomicQueue<Kind, contended_capacity>>},
          {"feed", post<AtomicQueue<Kind, capacity, true>>}};
}

int main(int argc, char **argv) {
  return answer_requests(argc, argv,
                         {{"atomic_queue", works<Calls::trying>()},
                          {"atomic_queue-optimist", works<Calls::optimist>()}});
}
