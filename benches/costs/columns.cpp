// A window over Arrow batches from C++, on one thread.
#include "../../tests/c/producer.h"
#include "chains.hpp"

namespace {

struct AddAmount : Add {
  void add(Int &sum, Int amount) const { sum += amount; }
};

auto sums(std::size_t count) {
  auto pull = [count = Int(count), next = Int(0)](Output<ArrowBatch> &out) mutable {
    const Int rows = std::min(batch_rows, count - next);
    sales_table table = new_sales(rows, nullptr, nullptr);
    fill_columns(next, rows, table.items[SHOP_COLUMN], table.items[TIME_COLUMN],
                 table.items[AMOUNT_COLUMN]);
    out.emit(ArrowBatch::import(&table.array, &table.schema).value());
    if ((next += rows) == count) out.end_input();
  };
  return from_source<ArrowBatch>("sales", pull)
      .event_time(Watermarks(0ms), "time")
      .window<Int>("sums", WindowColumns<Int, Int>("shop", "time", "amount"), Windows::tumbling(1s),
                   AddAmount(), [](Int, Window, Int sum, auto &out) { out.emit(sum); });
}

const bool added = add_case("cpp-columns", summed(sums));

}  // namespace
