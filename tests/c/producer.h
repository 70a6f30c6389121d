/* A small producer of Arrow batches, for C and C++. */
#ifndef PRODUCER_H
#define PRODUCER_H

#include <corepost.h>
#include <stdlib.h>
#include <string.h>

enum { SHOP_COLUMN, TIME_COLUMN, AMOUNT_COLUMN, SALE_COLUMNS };

/* A table of the 64-bit integers "shop", "time" and "amount", which the caller fills in. */
typedef struct {
  struct ArrowArray array;
  struct ArrowSchema schema;
  int64_t *items[SALE_COLUMNS];
} sales_table;

/* The items follow it. */
typedef struct {
  struct ArrowArray columns[SALE_COLUMNS], *pointers[SALE_COLUMNS];
  const void *buffers[SALE_COLUMNS][2], *no_nulls;
  void (*on_release)(void *user);
  void *user;
} sales_data;

typedef struct {
  struct ArrowSchema columns[SALE_COLUMNS], *pointers[SALE_COLUMNS];
} sales_schema;

/* The library moves no column out, so a table's one allocation serves them all. */
static inline void release_column(struct ArrowArray *column) { column->release = NULL; }
static inline void release_column_type(struct ArrowSchema *type) { type->release = NULL; }

static inline void release_sales(struct ArrowArray *array) {
  sales_data *data = (sales_data *)array->private_data;
  if (data->on_release) data->on_release(data->user);
  free(data);
  array->release = NULL;
}

static inline void release_sales_schema(struct ArrowSchema *schema) {
  free(schema->private_data);
  schema->release = NULL;
}

/* `on_release` may be NULL. */
static inline sales_table new_sales(size_t rows, void (*on_release)(void *user), void *user) {
  static const char *const names[SALE_COLUMNS] = {"shop", "time", "amount"};
  sales_data *data = (sales_data *)malloc(sizeof *data + SALE_COLUMNS * rows * sizeof(int64_t));
  sales_schema *types = (sales_schema *)malloc(sizeof *types);
  if (!data || !types) abort();
  const int64_t length = (int64_t)rows;
  sales_table table = {
      {length, 0, 0, 1, SALE_COLUMNS, &data->no_nulls, data->pointers, NULL, release_sales, data},
      {"+s", "", NULL, 0, SALE_COLUMNS, types->pointers, NULL, release_sales_schema, types},
      {NULL}};
  data->no_nulls = NULL, data->on_release = on_release, data->user = user;
  for (size_t at = 0; at < SALE_COLUMNS; at++) {
    const struct ArrowArray column = {length,         0,   0, 2, 0, data->buffers[at], NULL, NULL,
                                      release_column, NULL};
    const struct ArrowSchema type = {"l",  names[at],           NULL, ARROW_FLAG_NULLABLE, 0, NULL,
                                     NULL, release_column_type, NULL};
    table.items[at] = (int64_t *)(void *)(data + 1) + at * rows;
    data->buffers[at][0] = NULL, data->buffers[at][1] = table.items[at];
    *(data->pointers[at] = &data->columns[at]) = column;
    *(types->pointers[at] = &types->columns[at]) = type;
  }
  return table;
}

/* Makes each item of a column null whose bit in `bitmap` is 0. That must outlast the table. */
static inline void set_nulls(sales_table *table, size_t column, const uint8_t *bitmap) {
  table->array.children[column]->buffers[0] = bitmap;
  table->array.children[column]->null_count = -1;
}

#endif
