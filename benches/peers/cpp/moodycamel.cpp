// moodycamel's ConcurrentQueue, with a token for each producer and for the consumer.
#include <concurrentqueue/concurrentqueue.h>

#include "frozen.hpp"

// The queue is one sub-queue for each producer, and each gets the whole capacity: under a shared
// bound, one token keeps the blocks that it has used and can starve the others.
struct Bounded : moodycamel::ConcurrentQueueDefaultTraits {
  static const size_t MAX_SUBQUEUE_SIZE = capacity;
};

// The consumer takes up to `Take` mails a call.
template <size_t Take>
struct Moodycamel {
  moodycamel::ConcurrentQueue<Payload, Bounded> queue{4 * capacity};

  struct Sender {
    Moodycamel &owner;
    moodycamel::ProducerToken token;

    explicit Sender(Moodycamel &to) : owner(to), token(to.queue) {}
    void send(const Payload &mail) {
      retry(false, [&] { return owner.queue.enqueue(token, mail); });
    }
    void send_batch(const Batch &batch) {
      retry(false, [&] { return owner.queue.enqueue_bulk(token, batch.data(), batch.size()); });
    }
  };

  template <class Consumer>
  void serve(Consumer &consumer, bool spin = false) {
    moodycamel::ConsumerToken token(queue);
    for (Payload mails[Take];;) {
      size_t taken;
      retry(spin, [&] {
        return taken = Take == 1 ? queue.try_dequeue(token, mails[0])
                                 : queue.try_dequeue_bulk(token, mails, Take);
      });
      for (size_t i = 0; i < taken; i++) {
        if (consumer.accept(mails[i])) return;
      }
    }
  }
};

int main(int argc, char **argv) {
  using Single = Moodycamel<1>;
  using Bulk = Moodycamel<batch_size>;
  return answer_requests(
      argc, argv,
      {{"moodycamel",
        {{"post", post<Single>}, {"round-trip", round_trip<Single>}, {"frozen", frozen<Single>}}},
       {"moodycamel-bulk",
        {{"post", post<Bulk>}, {"round-trip", round_trip<Bulk>}, {"batch", post_batches<Bulk>}}}});
}
