/* The native half of WordCount.java. It counts the words of a keyed stream, and emits a line
 * "count<TAB>word" for each when the last watermark comes. Its state is such lines, by key group.
 * With the argument "sums", its records are those of combine_words.c. */
#include <corepost_flink.h>

#include "words.h"

typedef struct {
  word_table table;
  buffer line;
} counter;

/* Writes a word's line and a newline. Returns the size without that, or 0 if memory has run out. */
static size_t write_line(buffer *line, const word *counted) {
  if (!reserve(line, sizeof "18446744073709551615\t" + counted->size)) return 0;
  size_t start = sprintf(line->bytes, "%" PRIu64 "\t", counted->count);
  memcpy(line->bytes + start, counted->text, counted->size);
  line->bytes[start + counted->size] = '\n';
  return start + counted->size;
}

static corepost_status add(corepost_context *context, word_table *table, const char *text,
                           size_t size, uint64_t count, int32_t key_hash) {
  size_t known = table->words;
  if (!add_word(table, text, size, count)) return COREPOST_OUT_OF_MEMORY;
  if (table->words == known) return COREPOST_OK;
  return corepost_context_register_timer(context, COREPOST_EVENT_TIME, INT64_MAX, text, size,
                                         key_hash);
}

static corepost_status count_word(corepost_context *context, void *state,
                                  const corepost_record *text) {
  return add(context, &((counter *)state)->table, text->data, text->size, 1, text->meta->key_hash);
}

static corepost_status add_sum(corepost_context *context, void *state, const corepost_record *sum) {
  uint64_t count;
  if (sum->size < sizeof count) return corepost_fail("a sum lacks its count");
  memcpy(&count, sum->data, sizeof count);
  const char *text = (const char *)sum->data + sizeof count;
  return add(context, &((counter *)state)->table, text, sum->size - sizeof count, count,
             sum->meta->key_hash);
}

static corepost_status report(corepost_context *context, void *state, corepost_time_domain domain,
                              int64_t time, const corepost_record *key) {
  (void)domain, (void)time;
  counter *self = state;
  word *counted = *find_slot(&self->table, key->data, key->size);
  size_t size = write_line(&self->line, counted);
  counted->count = 0;
  return size ? corepost_emit(context, self->line.bytes, size) : COREPOST_OUT_OF_MEMORY;
}

static corepost_status save(corepost_context *context, void *state,
                            corepost_snapshot_writer *writer) {
  counter *self = state;
  for (word **slot = self->table.slots, **end = slot + self->table.capacity; slot != end; slot++) {
    if (!*slot || (*slot)->count == 0) continue;
    size_t size = write_line(&self->line, *slot);
    if (!size) return COREPOST_OUT_OF_MEMORY;
    uint32_t group = corepost_context_key_group(context, java_hash((*slot)->text, (*slot)->size));
    corepost_status status =
        corepost_snapshot_writer_append_keyed(writer, group, self->line.bytes, size + 1);
    if (status != COREPOST_OK) return status;
  }
  return COREPOST_OK;
}

static corepost_status read_lines(void *table, uint32_t group, const void *data, size_t size) {
  (void)group;
  for (const char *line = data, *end = line + size, *newline; line < end; line = newline + 1) {
    newline = memchr(line, '\n', end - line);
    const char *tab = newline ? memchr(line, '\t', newline - line) : NULL;
    if (!tab) return corepost_fail("the saved counts are damaged");
    if (!add_word(table, tab + 1, newline - tab - 1, strtoull(line, NULL, 10)))
      return COREPOST_OUT_OF_MEMORY;
  }
  return COREPOST_OK;
}

static corepost_status restore(corepost_context *context, void *state,
                               const corepost_snapshot *saved) {
  (void)context;
  word_table *table = &((counter *)state)->table;
  if (!grow_table(table)) return COREPOST_OUT_OF_MEMORY;
  return saved ? corepost_snapshot_each_key_group(saved, read_lines, table) : COREPOST_OK;
}

static void release(void *state) {
  counter *self = state;
  for (size_t i = 0; i < self->table.capacity; i++) free(self->table.slots[i]);
  free(self->table.slots);
  free(self->line.bytes);
  free(self);
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *argument) {
  counter *self = calloc(1, sizeof *self);
  if (!self) return COREPOST_OUT_OF_MEMORY;
  corepost_operator counting = {.size = sizeof counting,
                                .name = "count",
                                .state = self,
                                .release = release,
                                .process = strcmp(argument, "sums") == 0 ? add_sum : count_word,
                                .on_timer = report,
                                .snapshot = save,
                                .initialize = restore};
  corepost_status status = corepost_chain_add_operator(chain, &counting);
  if (status != COREPOST_OK) release(self);
  return status;
}
