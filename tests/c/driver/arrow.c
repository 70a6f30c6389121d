/* Arrow batches, and the stages that take their columns. */
#include "../producer.h"
#include "driver.h"

enum { MOST_ROWS = 8 };

static corepost_column any_column(void) {
  static const char *const names[] = {"shop", "time", "amount"};
  corepost_cell_type type = ONE_IN(8) ? number(7) : COREPOST_CELL_INT64;
  return (corepost_column){ONE_IN(16) ? name() : names[below(COUNT(names))],
                           ONE_IN(2) ? type : type | COREPOST_CELL_OR_NULL};
}

static corepost_object *any_batch(void) {
  static const uint8_t some_are_null = 0x55;
  size_t rows = below(MOST_ROWS);
  sales_table table = new_sales(rows, release, lend());
  corepost_object *batch = NULL;
  for (size_t at = 0; at < SALE_COLUMNS * rows; at++)
    table.items[0][at] = ONE_IN(8) ? event_time() : (int64_t)below(20);
  if (ONE_IN(8)) set_nulls(&table, below(SALE_COLUMNS), &some_are_null);
  if (ONE_IN(16)) table.array.offset = number(2);
  if (ONE_IN(16)) table.array.n_children--;
  if (!CALL(arrow_import, OR_NULL(&table.array), OR_NULL(&table.schema), OR_NULL(&batch))) {
    table.array.release(&table.array);
    table.schema.release(&table.schema);
  }
  return batch;
}

static void use_batch(const corepost_arrow *batch) {
  static const uint8_t kept[MOST_ROWS] = {1, 0, 1, 1};
  size_t rows = ONE_IN(16) ? below(MOST_ROWS) : corepost_arrow_rows(batch);
  corepost_cell cells[MOST_ROWS];
  corepost_object *part;
  struct ArrowArray array;
  struct ArrowSchema schema;
  corepost_arrow_selection(batch);
  CALL(arrow_read, batch, any_column(), OR_NULL(cells), rows);
  if (ONE_IN(4) && CALL(arrow_filter, batch, OR_NULL(kept), rows, OR_NULL(&part)))
    CALL(object_free, part);
  if (CALL(arrow_export, batch, OR_NULL(&array), OR_NULL(&schema)))
    array.release(&array), schema.release(&schema);
}

static corepost_status add(void *state, void *sum, const corepost_record *row) {
  if (row->size) *(uint64_t *)sum += ((const corepost_cell *)row->data)->value.natural;
  return ONE_IN(4) ? callback(NULL, NULL, state) : COREPOST_OK;
}

static corepost_status emit(corepost_context *context, void *state, const corepost_window *window) {
  corepost_cell key;
  CALL(key_cell, OR_NULL(window->key), any_column().cell_type, OR_NULL(&key));
  return callback(context, NULL, state);
}

static corepost_status on_late(corepost_context *context, void *state,
                               const corepost_record *part) {
  use_batch(corepost_record_arrow(OR_NULL(part)));
  corepost_record_is_exclusive(OR_NULL(part));
  CALL(record_share, OR_NULL(part));
  return callback(context, NULL, state);
}

MOVE(window_some_batches, 1) {
  if (!here.is_main || here.depth > 1) return;
  const corepost_type sum = {sizeof sum, "sum", .value_size = 8};
  corepost_window_options it = {sizeof it, "a", lend(), release, .length_ns = 4000000};
  const corepost_column value = any_column();
  corepost_chain *chain = NULL;
  it.accumulator = OR_NULL(&sum), it.add = OR_NULL(add), it.emit = OR_NULL(emit),
  it.on_late = on_late;
  CALL(chain_from_input, NULL, &chain);
  CALL(chain_add_split, OR_NULL(chain), any_column(), 1 + number(3));
  if (ONE_IN(4)) CALL(chain_add_column_time, OR_NULL(chain), NULL, any_column().name);
  settle(it.state, CALL(chain_add_column_window, OR_NULL(chain), OR_NULL(&it), any_column(),
                        any_column().name, OR_NULL(&value), below(2)));
  CALL(chain_start, chain);
  for (uint64_t batches = below(4); batches--;) {
    corepost_object *batch = any_batch();
    use_batch(corepost_object_arrow(batch));
    CALL(chain_push_object, chain, batch, NULL);
    CALL(object_free, batch);
    CALL(chain_push_watermark, chain, below(20));
  }
  keep(CHAIN, chain);
}
