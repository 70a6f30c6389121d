// A mailbox on an Asio io_context that one thread runs: the thread that owns the mailbox.
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <corepost.hpp>
#include <iostream>
#include <thread>

using namespace std::chrono_literals;

/// Steps `loop` until it ends. A callback's failure is thrown from io_context::run().
template <class Loop>
class Driver {
 public:
  Driver(asio::io_context &io, Loop &loop)
      : loop_(loop), readable_(io, loop.descriptor().value()), deadline_(io) {
    asio::post(io, [this] { step(); });
  }

  // The descriptor is the mailbox's to close.
  ~Driver() { readable_.release(); }

 private:
  // Mails in a step, after which the context's other handlers get their turn.
  static constexpr corepost::Budget budget{64};

  void step() {
    const corepost::Step step = loop_.step(budget).value();
    if (step.has_more()) {
      asio::post(readable_.get_executor(), [this] { this->step(); });
    } else if (!step.has_ended()) {
      wait(step.next_timer);
    }
  }

  // Either wait ends the other, and only the descriptor's handler steps, so there is one step due.
  void wait(corepost::Duration next_timer) {
    readable_.async_wait(asio::posix::descriptor_base::wait_read, [this](asio::error_code) {
      deadline_.cancel();
      step();
    });
    if (next_timer.is_forever()) return;
    deadline_.expires_after(next_timer.chrono());
    deadline_.async_wait([this](asio::error_code cancelled) {
      if (!cancelled) readable_.cancel();
    });
  }

  Loop &loop_;
  asio::posix::stream_descriptor readable_;
  asio::steady_timer deadline_;
};

// The application: a thread sends numbers, and a timer ends the loop 5 ms after the last.
int main() {
  auto mailbox = corepost::Mailbox<long>::create().value();
  asio::io_context io;
  Driver driver(io, mailbox);

  std::thread producer([sender = mailbox.sender().value()] {
    const auto report = [](long &sum, corepost::Context<long> &context) {
      std::cout << "sum = " << sum << '\n';
      return context.finish();
    };
    const auto report_soon = [report](long &, corepost::Context<long> &context) {
      return context.schedule(corepost::Timer::after(5ms), report).status();
    };
    for (int n = 1; n <= 10'000; n++) sender.post([n](long &sum) { sum += n; }).check();
    sender.post(report_soon).check();
  });

  io.run();
  producer.join();
}
