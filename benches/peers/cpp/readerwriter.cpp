// moodycamel's ReaderWriterQueue, for one producer. `try_enqueue` never allocates, which bounds it.
#include <readerwriterqueue/readerwriterqueue.h>

#include "throughput.hpp"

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
    serve_polling<1>(consumer, wait, [&](Payload *mail) { return queue.try_dequeue(*mail); });
  }
};

int main(int argc, char **argv) {
  return answer_requests(
      argc, argv,
      {{"ReaderWriterQueue",
        {{"feed", post<ReaderWriter>}, {"feed-batch", post_batches<ReaderWriter>}}}});
}
