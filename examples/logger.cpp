// An asynchronous logger. Each thread formats its lines straight into a feed of its own, and one
// task writes them out. When a feed is full the line is dropped, so logging never waits.
#include <algorithm>
#include <atomic>
#include <corepost.hpp>
#include <cstdarg>
#include <cstdio>
#include <thread>
#include <vector>

// Only the task touches this.
struct Log {
  long written = 0;
};

std::atomic<long> dropped;

// One thread's way into the log. Its own lines stay in order; those of two threads may not.
class Logger {
 public:
  explicit Logger(const corepost::Sender<Log> &sender)
      : feed_(corepost::ByteFeed::open(sender, 1 << 16, write).value()) {}

  __attribute__((format(printf, 2, 3))) void log(const char *format, ...) {
    auto room = feed_.reserve(longest_line + 1, corepost::no_wait);
    if (!room) {
      dropped++;
      return;
    }
    va_list arguments;
    va_start(arguments, format);
    const int length = std::vsnprintf(room.value().data(), room.value().size(), format, arguments);
    va_end(arguments);
    if (!feed_.commit(std::clamp(length, 0, longest_line))) dropped++;
  }

 private:
  static constexpr int longest_line = 255;

  static void write(Log &log, corepost::Records lines) {
    for (std::string_view line : lines) std::printf("%.*s\n", int(line.size()), line.data());
    log.written += lines.size();
  }

  corepost::ByteFeed feed_;
};

int main() {
  auto mailbox = corepost::Mailbox<Log>::create().value();
  auto sender = mailbox.sender().value();
  auto task = mailbox.spawn().value();

  std::vector<std::thread> threads;
  for (int id = 0; id < 4; id++) {
    threads.emplace_back([&sender, id] {
      Logger logger(sender);
      for (int line = 0; line < 25'000; line++) logger.log("thread %d line %d", id, line);
    });
  }
  for (auto &thread : threads) thread.join();

  sender.control().flush().check();  // It covers feeds too.
  const long written = sender.call([](Log &log) { return log.written; }).value();
  std::fprintf(stderr, "%ld lines written, %ld dropped\n", written, dropped.load());
}
