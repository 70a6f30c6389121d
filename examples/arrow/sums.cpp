// Sums each shop's sales by the minute, from any producer of Arrow batches. It is built as a shared
// library, so that sums.py can hand it the batches of a Parquet file.
#include <corepost.hpp>
#include <cstdio>
#include <mutex>

namespace {

using corepost::ArrowBatch, corepost::Output, corepost::Status, corepost::Window;
using namespace std::chrono_literals;

using Shop = std::optional<std::string>;
using Cents = std::optional<std::int64_t>;

// Takes one result. A null shop is a null pointer.
using Report = void (*)(const char *shop, std::size_t size, std::int64_t start, std::int64_t sales,
                        std::int64_t cents);

struct Total {
  std::int64_t sales = 0, cents = 0;
  static constexpr auto format = "total/1";
  auto fields() { return std::tie(sales, cents); }
};

struct Sum {
  using Accumulator = Total;
  void add(Total &total, Cents cents) const { total.sales++, total.cents += cents.value_or(0); }
  void merge(Total &total, const Total &more) const {
    total.sales += more.sales, total.cents += more.cents;
  }
};

ArrowBatch rows_with_a_time(const ArrowBatch &batch) {
  const auto times = batch.column<std::optional<std::int64_t>>("time").value();
  return batch.filter([&](std::size_t row) { return times[row].has_value(); }).value();
}

// Returns nothing at the end of the stream.
std::optional<ArrowBatch> next_batch(ArrowArrayStream &stream) {
  ArrowArray array{};
  ArrowSchema schema{};
  const bool has_failed =
      stream.get_next(&stream, &array) || (array.release && stream.get_schema(&stream, &schema));
  if (!has_failed && !array.release) return std::nullopt;
  auto batch = ArrowBatch::import(&array, &schema);
  if (!has_failed) return std::move(batch).value();
  const char *why = stream.get_last_error(&stream);
  throw std::runtime_error(why ? why : "the producer has failed");
}

void run(ArrowArrayStream &stream, std::size_t parallelism, Report report) {
  std::mutex lock;
  auto emit = [&](const Shop &shop, Window window, const Total &total, Output<void> &) {
    const std::lock_guard held(lock);
    report(shop ? shop->data() : nullptr, shop ? shop->size() : 0, window.start, total.sales,
           total.cents);
  };
  auto refuse = [](const ArrowBatch &late, Output<void> &) {
    return Status::failure(std::to_string(late.rows()) + " rows are more than 10 s out of order");
  };

  corepost::Inlet<ArrowBatch> inlet;
  auto builder = corepost::JobBuilder::create().value();
  corepost::flow(builder, "read", 1,
                 [&](std::size_t) { return corepost::from_inlet("sales", inlet); })
      .map(rows_with_a_time)
      .event_time(corepost::Watermarks(10s), "time")
      .by_key(parallelism, corepost::WindowColumns<Shop, Cents>("shop", "time", "cents"))
      .window<void>("sums", corepost::Windows::tumbling(1min), Sum(), emit, refuse)
      .end()
      .value();
  auto job = builder.submit(corepost::Executor::create(1 + parallelism).value()).value();

  // A push is refused if the job has failed, and the join then says why.
  while (auto batch = next_batch(stream)) {
    if (!inlet.push(std::move(*batch))) break;
  }
  inlet.end();
  job.join().check();
}

}  // namespace

// Reads the stream, which stays the caller's. If it fails, it says why in `error`.
extern "C" bool sum_sales(ArrowArrayStream *stream, std::size_t parallelism, Report report,
                          char *error, std::size_t room) {
  try {
    return run(*stream, parallelism, report), true;
  } catch (const std::exception &failure) {
    return std::snprintf(error, room, "%s", failure.what()), false;
  }
}
