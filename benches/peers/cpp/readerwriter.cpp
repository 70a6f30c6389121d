// moodycamel's ReaderWriterQueue, for one producer. `try_enqueue` never allocates, which bounds it.
#include <readerwriterqueue/readerwriterqueue.h>

#include "throughput.hpp"

template <bool Rewrites>
struct ReaderWriter {
  moodycamel::ReaderWriterQueue<Payload> queue{capacity};

  struct Sender {
    ReaderWriter &owner;

    void send(const Payload &mail) {
      retry([&] { return owner.queue.try_enqueue(mail); });
    }
    // It has no call for many values.
    void send_batch(const Batch &batch) {
      for (const Payload &mail : batch) send(mail);
    }
  };

  void serve(Tally &consumer, Wait wait) {
    serve_polling<1>(consumer, wait, [&](Payload *mail) {
      if (!Rewrites) return queue.try_dequeue(*mail);
      Payload *first = queue.peek();
      return first && (*mail = *first, rewrite(first), queue.pop());
    });
  }
};

template <class Queue>
std::map<std::string, Work> works() {
  return {{"feed", post<Queue>}, {"feed-batch", post_batches<Queue>}};
}

int main(int argc, char **argv) {
  return answer_requests(argc, argv,
                         {{"ReaderWriterQueue", works<ReaderWriter<false>>()},
                          {"ReaderWriterQueue, rewriting", works<ReaderWriter<true>>()}});
}
