// atomic_queue, through its `try_` calls and through the "optimist" calls, which claim a place
// first and then spin on it.
#include <atomic_queue/atomic_queue.h>

#include "frozen.hpp"

template <bool Optimist>
struct AtomicQueue {
  atomic_queue::AtomicQueue2<Payload, capacity> queue;

  struct Sender {
    AtomicQueue &owner;

    void send(const Payload &mail) {
      if (Optimist) return owner.queue.push(mail);
      retry(false, [&] { return owner.queue.try_push(mail); });
    }
  };

  template <class Consumer>
  void serve(Consumer &consumer, bool spin = false) {
    Payload mail{};
    do {
      if (Optimist) {
        mail = queue.pop();
      } else {
        retry(spin, [&] { return queue.try_pop(mail); });
      }
    } while (!consumer.accept(mail));
  }
};

int main(int argc, char **argv) {
  using Trying = AtomicQueue<false>;
  using Optimist = AtomicQueue<true>;
  return answer_requests(
      argc, argv,
      {{"atomic_queue",
        {{"post", post<Trying>}, {"round-trip", round_trip<Trying>}, {"frozen", frozen<Trying>}}},
       {"atomic_queue-optimist",
        {{"post", post<Optimist>}, {"round-trip", round_trip<Optimist>}}}});
}
