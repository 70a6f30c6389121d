// moodycamel's ConcurrentQueue, with a token for each producer and for the consumer.
#include <concurrentqueue/concurrentqueue.h>

#include "contend.hpp"
#include "frozen.hpp"

// The queue is one sub-queue for each producer, and each gets the whole capacity: under a shared
// bound, one token keeps the blocks that it has used and can starve the others.
template <size_t Capacity>
struct Bounded : moodycamel::ConcurrentQueueDefaultTraits {
  static const size_t MAX_SUBQUEUE_SIZE = Capacity;
};

// The consumer takes up to `Take` mails a call.
template <size_t Take, size_t Capacity = capacity>
struct Moodycamel {
  moodycamel::ConcurrentQueue<Payload, Bounded<Capacity>> queue{std::max(Capacity, 4 * capacity)};

  struct Sender {
    Moodycamel &owner;
    moodycamel::ProducerToken token;

    explicit Sender(Moodycamel &to) : owner(to), token(to.queue) {}
    void send(const Payload &mail) {
      retry([&] { return owner.queue.enqueue(token, mail); });
    }
    void send_batch(const Batch &batch) {
      retry([&] { return owner.queue.enqueue_bulk(token, batch.data(), batch.size()); });
    }
  };

  template <class Consumer>
  void serve(Consumer &consumer, Wait wait) {
    moodycamel::ConsumerToken token(queue);
    serve_polling<Take>(consumer, wait, [&](Payload *mails) -> size_t {
      return Take == 1 ? queue.try_dequeue(token, *mails)
                       : queue.try_dequeue_bulk(token, mails, Take);
    });
  }
};

int main(int argc, char **argv) {
  using Single = Moodycamel<1>;
  using Bulk = Moodycamel<batch_size>;
  return answer_requests(
      argc, argv,
      {{"moodycamel",
        {{"post", post<Single>},
         {"round-trip", round_trip<Single>},
         {"frozen", frozen<Single>},
         {"contend", contend<Moodycamel<1, contended_capacity>>}}},
       {"moodycamel-bulk",
        {{"post", post<Bulk>}, {"round-trip", round_trip<Bulk>}, {"batch", post_batches<Bulk>}}}});
}
