// The queries of examples/nexmark, on the requests that src/nexmark.rs describes. The source and
// the sink do what those of ../nexmark do.
#include <atomic>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <span>

#include "../../../examples/nexmark/queries.hpp"
#include "harness.hpp"

using namespace nexmark;
namespace fs = std::filesystem;

namespace {

// The events between two watermarks.
constexpr size_t block = 1000;
// No query has more.
constexpr size_t chains = 4;

struct Details {
  std::string name, city, state;
};

// An event in the pool, which is as small as Rust's.
struct Pooled {
  char kind;
  Int time, id;
  union {
    const Details *details;
    Int rest[3];
  };

  Event in_lap(Int lap) const {
    const Int persons = lap * 20'000, auctions = lap * 60'000, later = lap * 100'000;
    if (kind == 'B') return Bid{time + later, id + auctions, rest[0] + persons, rest[1]};
    if (kind == 'A')
      return Auction{time + later, id + auctions, rest[0] + persons, rest[1], rest[2] + later};
    return Person{time + later, id + persons, details->name, details->city, details->state};
  }
};

// Reads what pool.py has written.
std::vector<Pooled> read_pool(const fs::path &path) {
  std::vector<Pooled> pool;
  std::ifstream file(path);
  for (std::string kind; file >> kind;) {
    Pooled &it = pool.emplace_back();
    it.kind = kind.front();
    file >> it.time >> it.id;
    if (it.kind == 'P') {
      auto *details = new Details;
      std::getline(file.ignore(), details->name, '\t');
      std::getline(file, details->city, '\t') >> details->state;
      it.details = details;
    } else {
      for (Int &field : std::span(it.rest, it.kind == 'A' ? 3 : 2)) file >> field;
    }
  }
  require(file.eof() && !pool.empty() && pool.size() % block == 0, "the pool is whole blocks");
  return pool;
}

// What the subtasks of one run share.
struct Run {
  std::span<const Pooled> pool;
  size_t laps;
  std::atomic<size_t> taken = 0;
  std::mutex lock{};
  Clock::time_point start{}, end{};
  uint64_t rows = 0, checksum = 0;

  void emit_block(Output<Event> &out) {
    // Relaxed: the count hands over no data.
    const size_t first = taken.fetch_add(block, std::memory_order_relaxed);
    if (first == 0) start = Clock::now();
    const size_t lap = first / pool.size();
    if (lap >= laps) return void(out.end_input());
    for (const Pooled &event : pool.subspan(first % pool.size(), block)) {
      if (!out.emit(event.in_lap(lap))) return;
    }
  }
};

template <class Row>
struct Sink : corepost::Operator<Row> {
  Run *run;
  uint64_t rows = 0, checksum = 0;

  static uint64_t sum(Int field) { return field; }
  static uint64_t sum(const std::string &field) { return field.size(); }

  void process(const Row &row, Output<void> &) {
    rows++;
    checksum += std::apply([](const auto &...field) { return (sum(field) + ...); }, row);
  }
  void finish(Output<void> &) {
    const std::lock_guard held(run->lock);
    run->end = Clock::now();
    run->rows += rows;
    run->checksum += checksum;
  }
};

struct Sum {
  using Accumulator = Int;

  void add(Int &sum, Pair pane) const { sum += pane.value; }
  void merge(Int &sum, Int later) const { sum += later; }
};

// Flink's plan for q5 counts in panes first. The example leaves that step out, as it needs none.
auto q5_in_panes(Events events, size_t parallelism) {
  auto count = [](Int auction, Window, Int bids, auto &out) { out.emit({auction, bids}); };
  return most_bids(of_bids(std::move(events), &Bid::auction)
                       .by_key(parallelism, [](Int auction) { return auction; })
                       .window<Pair>("panes", Windows::tumbling(2s), corepost::Count(), count)
                       .by_key(parallelism, [](Pair pane) { return pane.key; })
                       .window<Pair>("bids", Windows::sliding(10s, 2s), Sum(), count));
}

void run_job(const std::string &query, size_t parallelism, Run &run, const fs::path &checkpoints) {
  corepost::JobOptions options;
  options.checkpoint_every(1s);
  auto job = corepost::JobBuilder::create(options).value();
  // The job would resume from what the last run has left.
  fs::remove_all(checkpoints);
  job.store_in(checkpoints).check();

  auto events = corepost::flow(job, "events", parallelism, [&](size_t) {
    return corepost::from_source<Event>("events", [&](Output<Event> &out) { run.emit_block(out); })
        .event_time(
            corepost::Watermarks(3999ms).every(block, corepost::forever),
            [](const Event &event) { return std::visit([](auto &it) { return it.time; }, event); });
  });
  auto finish = [&]<class Row>(corepost::Flow<Row> rows) {
    return corepost::Status(std::move(rows).add("rows", Sink<Row>{{}, &run}).end().status());
  };
  (query == "q5" ? finish(q5_in_panes(std::move(events), parallelism))
                 : build(query, std::move(events), parallelism, finish))
      .check();
  const auto executor = corepost::Executor::create(chains * parallelism).value();
  job.submit(executor).value().join().check();
}

}  // namespace

int main(int, char **argv) {
  const fs::path folder = fs::path(argv[0]).parent_path();
  const std::vector<Pooled> pool = read_pool(folder / "nexmark.pool");
  std::string query;
  for (size_t parallelism, laps; std::cin >> query >> parallelism >> laps;) {
    Run run{pool, laps};
    run_job(query, parallelism, run, folder / "nexmark-checkpoints");
    std::cout << (run.end - run.start) / 1ns << ' ' << run.rows << ' ' << run.checksum << std::endl;
  }
}
