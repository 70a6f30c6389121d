// A limit order book that one pinned task owns, so that it needs no lock. Gateway threads send it
// orders, the main thread asks for quotes by urgent mail, and a timer closes price bars.
#include <algorithm>
#include <corepost.hpp>
#include <cstdio>
#include <future>
#include <map>
#include <random>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Latencies = std::vector<Clock::duration>;

constexpr int gateways = 3, orders_each = 50'000, burst = 100;

struct Order {
  bool buys;
  int price, quantity;
};

struct Quote {
  int bid, ask;
};

class Book {
 public:
  // Matches the order against the other side, best price first, and rests what is left.
  void place(Order order) {
    Side &mine = order.buys ? bids_ : asks_, &theirs = order.buys ? asks_ : bids_;
    const int key = order.buys ? -order.price : order.price;
    placed_ += order.quantity;
    while (order.quantity > 0 && !theirs.empty() && theirs.begin()->first <= -key) {
      auto &[best, resting] = *theirs.begin();
      const int fill = static_cast<int>(std::min<long>(order.quantity, resting));
      order.quantity -= fill;
      traded_ += fill;
      last_price_ = std::abs(best);
      if ((resting -= fill) == 0) theirs.erase(theirs.begin());
    }
    if (order.quantity > 0) mine[key] += order.quantity;
  }

  Quote quote() const { return {best(bids_), best(asks_)}; }
  void close_bar() { closes_.push_back(last_price_); }
  std::size_t bars() const { return closes_.size(); }
  long traded() const { return traded_; }

  // Every unit that was placed has traded, on both sides, or rests.
  bool balances() const {
    long resting = 0;
    for (const Side *side : {&bids_, &asks_})
      for (const auto &level : *side) resting += level.second;
    return placed_ == 2 * traded_ + resting;
  }

 private:
  // The quantity at each price. Bids have negative keys, so the best of either side comes first.
  using Side = std::map<int, long>;

  static int best(const Side &side) { return side.empty() ? 0 : std::abs(side.begin()->first); }

  Side bids_, asks_;
  std::vector<int> closes_;
  long placed_ = 0, traded_ = 0;
  int last_price_ = 0;
};

// All that the task owns.
struct Exchange {
  Book book;
  Latencies waits;
};

void run_gateway(corepost::Sender<Exchange> orders, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_int_distribution<int> price(9'990, 10'010), quantity(1, 100);
  for (int sent = 1; sent <= orders_each; sent++) {
    const Order order{random() % 2 == 0, price(random), quantity(random)};
    // It fits its slot, so the post allocates nothing. If the class is full, the post waits.
    const auto place = [order, posted = Clock::now()](Exchange &exchange) {
      exchange.book.place(order);
      exchange.waits.push_back(Clock::now() - posted);
    };
    orders.post(place).check();
    if (sent % burst == 0) std::this_thread::sleep_for(200us);
  }
}

void print_percentiles(const char *title, Latencies latencies) {
  std::sort(latencies.begin(), latencies.end());
  std::printf("%-22s", title);
  for (const double percent : {50.0, 99.0, 99.9}) {
    const auto rank = static_cast<std::size_t>(percent / 100 * (latencies.size() - 1));
    const std::chrono::duration<double, std::micro> latency = latencies[rank];
    std::printf("  p%g %.1f us", percent, latency.count());
  }
  std::printf("\n");
}

void print_counters(const corepost_mailbox_stats &stats) {
  for (std::size_t index = 0; index < stats.class_count; index++) {
    const unsigned long long run = stats.classes[index].run, refused = stats.classes[index].refused;
    std::printf("class %zu: %llu run, %llu refused\n", index, run, refused);
  }
  std::printf("busy %.1f ms, idle %.1f ms\n", stats.busy_ns / 1e6, stats.idle_ns / 1e6);
}

int main() try {
  Exchange exchange;
  exchange.waits.reserve(gateways * orders_each);

  // A flood of orders cannot take the room of the queries, which have a class of their own.
  const auto options = corepost::MailboxOptions().classes({{16, 32}, {4096, 32}});
  auto mailbox = corepost::Mailbox<Exchange>::over(exchange, options).value();
  const auto queries = mailbox.sender(COREPOST_URGENT).value();
  const auto close_bar = [](Exchange &exchange) { exchange.book.close_bar(); };
  mailbox.context().schedule(corepost::Timer::every(10ms), close_bar).value();

  const auto core = corepost::allowed_cores()->back();
  const auto task = mailbox.spawn(corepost::TaskOptions("order-book").core(core)).value();

  std::vector<std::future<void>> feeds;
  for (unsigned seed = 0; seed < gateways; seed++) {
    auto orders = queries.with_class(COREPOST_NORMAL).value();
    feeds.push_back(std::async(std::launch::async, run_gateway, std::move(orders), seed));
  }

  Latencies round_trips;
  for (auto &feed : feeds) {
    do {
      const auto asked = Clock::now();
      const Quote quote = queries.call([](Exchange &it) { return it.book.quote(); }).value();
      round_trips.push_back(Clock::now() - asked);
      if (quote.ask != 0 && quote.bid >= quote.ask) throw std::logic_error("the book is crossed");
    } while (feed.wait_for(500us) != std::future_status::ready);
    feed.get();
  }

  task.stop();  // Every accepted order is still placed.
  task.join().check();

  // After the join, the state is this thread's again.
  const Book &book = exchange.book;
  std::printf("%zu orders on core %d: %ld traded, %zu bars, the book %s\n", exchange.waits.size(),
              static_cast<int>(core), book.traded(), book.bars(),
              book.balances() ? "balances" : "is wrong");
  print_percentiles("order, post to placed", exchange.waits);
  print_percentiles("quote, round trip", round_trips);
  print_counters(queries.control().stats());
} catch (const std::exception &error) {
  std::fprintf(stderr, "order_book: %s\n", error.what());
  return 1;
}
