// Asio's `post` to an io_context that is told it has one thread.
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>

#include "throughput.hpp"

struct Asio {
  asio::io_context context{1};
  Room room;
  Tally *tally = nullptr;
  Wait wait{};

  struct Sender {
    Asio &owner;
    Room::Taker room{owner.room};

    void send(const Payload &mail) {
      room.take();
      asio::post(owner.context, [&owner = owner, mail] {
        owner.room.give_back(owner.wait);
        if (owner.tally->accept(mail)) owner.context.stop();
      });
    }
  };

  void serve(Tally &consumer, Wait how) {
    tally = &consumer;
    wait = how;
    const auto stay = asio::make_work_guard(context);
    context.run();
  }
};

int main(int argc, char **argv) {
  return answer_requests(argc, argv, {{"asio", {{"post", post<Asio>}}}});
}
