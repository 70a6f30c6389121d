/* Arrow batches, and objects that a stage has to itself. */
#include "producer.h"
#include "stream.h"

static const corepost_column shop = {"shop", COREPOST_CELL_INT64 | COREPOST_CELL_OR_NULL};
static const corepost_column amount = {"amount", COREPOST_CELL_DOUBLE};

/* Four rows of the shops 5, null, 5 and 5, from `time` on. Its release notes "~name". */
static corepost_object *four_sales(int64_t time, const char *name) {
  static const uint8_t second_is_null = 0xFD;
  sales_table table = new_sales(4, note_release, (void *)name);
  corepost_object *batch;
  for (int row = 0; row < 4; row++) {
    table.items[SHOP_COLUMN][row] = 5;
    table.items[TIME_COLUMN][row] = time + 4 * row;
    table.items[AMOUNT_COLUMN][row] = 1 << row;
  }
  set_nulls(&table, SHOP_COLUMN, &second_is_null);
  OK(corepost_arrow_import(&table.array, &table.schema, &batch));
  CHECK(!table.array.release && !table.schema.release);
  FAILS(corepost_arrow_import(&table.array, &table.schema, &batch), INVALID_ARGUMENT, "released");
  return batch;
}

TEST(a_batch_is_read_filtered_and_exported_and_then_released_once) {
  corepost_object *whole = four_sales(0, "a"), *part;
  const uint8_t keep[] = {0, 1, 0, 9};
  OK(corepost_arrow_filter(corepost_object_arrow(whole), keep, 4, &part));
  CHECK(!corepost_arrow_selection(corepost_object_arrow(whole)));
  OK(corepost_object_free(whole));

  const corepost_arrow *batch = corepost_object_arrow(part);
  corepost_cell cells[2];
  CHECK(corepost_arrow_rows(batch) == 2 && corepost_arrow_selection(batch)[1] == 3);
  OK(corepost_arrow_read(batch, shop, cells, 2));
  CHECK(cells[0].is_null && !cells[1].is_null && cells[1].value.integer == 5);
  OK(corepost_arrow_read(batch, amount, cells, 2));
  CHECK(cells[0].value.real == 2 && cells[1].value.real == 8);
  FAILS(corepost_arrow_read(batch, shop, cells, 1), INVALID_ARGUMENT, "has 2 rows");
  FAILS(corepost_arrow_read(batch, ((corepost_column){"shop", COREPOST_CELL_INT64}), cells, 2),
        INVALID_ARGUMENT, "it is null");
  FAILS(corepost_arrow_read(batch, ((corepost_column){"shop", 0}), cells, 2), INVALID_ARGUMENT,
        "no type of cell");
  FAILS(corepost_arrow_read(batch, ((corepost_column){"x", COREPOST_CELL_TEXT}), cells, 2),
        NOT_FOUND, "\"x\"");

  struct ArrowArray array;
  struct ArrowSchema schema;
  OK(corepost_arrow_export(batch, &array, &schema));
  OK(corepost_object_free(part));
  CHECK(array.length == 4 && !strcmp(schema.children[TIME_COLUMN]->name, "time"));
  schema.release(&schema);
  CHECK_TEXT(take_notes(), "");
  array.release(&array);
  CHECK_TEXT(take_notes(), "~a ");
}

static corepost_status add_amount(void *state, void *sum, const corepost_record *row) {
  CHECK(row->size == sizeof(corepost_cell));
  *(double *)sum += ((const corepost_cell *)row->data)->value.real;
  return COREPOST_OK;
}

static corepost_status note_sum(corepost_context *context, void *state, const corepost_window *it) {
  corepost_cell key;
  FAILS(corepost_key_cell(it->key, COREPOST_CELL_INT64, &key), INVALID_ARGUMENT,
        "not of that type");
  OK(corepost_key_cell(it->key, shop.cell_type, &key));
  if (key.is_null)
    CHECK(*(const double *)it->accumulator == 2);
  else
    note("%d@%d=%g", (int)key.value.integer, (int)it->start, *(const double *)it->accumulator);
  return COREPOST_OK;
}

static corepost_status note_late(corepost_context *context, void *state,
                                 const corepost_record *it) {
  note("late:%zu", corepost_arrow_rows(corepost_record_arrow(it)));
  return COREPOST_OK;
}

TEST(windows_take_the_columns_of_batches) {
  const corepost_type sum = {sizeof sum, "sum", .value_size = sizeof(double)};
  const corepost_window_options windows = {
      sizeof windows,    "sums",           .length_ns = 10 * MILLISECOND, .accumulator = &sum,
      .add = add_amount, .emit = note_sum, .on_late = note_late};
  corepost_watermark_options rule;
  corepost_chain *chain;
  OK(corepost_watermark_options_init(&rule, sizeof rule));
  rule.records = 4, rule.period_ns = COREPOST_FOREVER;
  OK(corepost_chain_from_input(NULL, &chain));
  OK(corepost_chain_add_column_time(chain, &rule, "time"));
  FAILS(corepost_chain_add_split(chain, amount, 2), INVALID_ARGUMENT, "cannot be a double");
  OK(corepost_chain_add_split(chain, shop, 2));
  OK(corepost_chain_add_column_window(chain, &windows, shop, "time", &amount, 1));
  OK(corepost_chain_start(chain));

  corepost_object *first = four_sales(0, "a"), *second = four_sales(7, "b");
  OK(corepost_chain_push_object(chain, first, NULL));
  OK(corepost_object_free(first));
  CHECK_TEXT(take_notes(), "5@0=5 ~a ");
  OK(corepost_chain_push_object(chain, second, NULL));
  OK(corepost_object_free(second));
  OK(corepost_chain_push_watermark(chain, INT64_MAX));
  CHECK_TEXT(take_notes(), "late:1 ~b 5@10=20 ");
  FAILS(push_word(chain, "bytes"), INVALID_ARGUMENT, "takes Arrow batches");
  OK(corepost_chain_free(chain));
}

static corepost_status note_exclusive(corepost_context *context, void *state,
                                      const corepost_record *record) {
  CHECK(!corepost_record_arrow(record));
  note("%d", corepost_record_is_exclusive(record));
  OK(corepost_record_share(record));
  note("%d", corepost_record_is_exclusive(record));
  return COREPOST_OK;
}

TEST(an_object_of_unknown_size_counts_as_4_kib_and_is_exclusive_until_it_is_shared) {
  corepost_inlet *inlet;
  corepost_chain *chain;
  corepost_object *object;
  int pushed = 0;
  OK(corepost_chain_from_inlet(NULL, "in", NULL, &inlet, &chain));
  OK(corepost_object_new("a", 0, NULL, &object));
  while (!corepost_inlet_push_object(inlet, object, NULL, 0, COREPOST_NO_WAIT)) pushed++;
  CHECK(pushed == 256);
  OK(corepost_chain_free(chain));
  OK(corepost_inlet_free(inlet));

  OK(corepost_chain_from_input(NULL, &chain));
  OK(corepost_chain_add_sink(chain, note_exclusive, NULL, NULL));
  OK(corepost_chain_start(chain));
  OK(corepost_chain_push_object(chain, object, NULL));
  OK(push_word(chain, "bytes"));
  CHECK_TEXT(take_notes(), "1 0 0 0 ");
  OK(corepost_chain_free(chain));
  OK(corepost_object_free(object));
}
