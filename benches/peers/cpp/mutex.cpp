// A deque behind a mutex. The consumer takes all that is waiting each time it holds the lock.
#include <condition_variable>
#include <deque>
#include <mutex>

#include "contend.hpp"
#include "frozen.hpp"

template <size_t Capacity>
struct MutexDeque {
  std::mutex mutex;
  std::condition_variable not_empty, not_full;
  std::deque<Payload> waiting;

  struct Sender {
    MutexDeque &owner;

    void send(const Payload &mail) {
      std::unique_lock lock(owner.mutex);
      owner.not_full.wait(lock, [&] { return owner.waiting.size() < Capacity; });
      const bool was_empty = owner.waiting.empty();
      owner.waiting.push_back(mail);
      lock.unlock();
      if (was_empty) owner.not_empty.notify_one();
    }
  };

  template <class Consumer>
  void serve(Consumer &consumer, Wait wait) {
    for (std::deque<Payload> taken;; taken.clear()) {
      {
        std::unique_lock lock(mutex);
        not_empty.wait(lock, [&] { return !waiting.empty(); });
        taken.swap(waiting);
      }
      not_full.notify_all();
      for (const Payload &mail : taken) {
        if (consumer.accept(mail)) return;
      }
      if (taken.size() < few) caught_up(wait);
    }
  }
};

int main(int argc, char **argv) {
  return answer_requests(argc, argv,
                         {{"mutex-deque",
                           {{"post", post<MutexDeque<capacity>>},
                            {"frozen", frozen<MutexDeque<capacity>>},
                            {"contend", contend<MutexDeque<contended_capacity>>}}}});
}
