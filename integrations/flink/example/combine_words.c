/* The chain before the shuffle, in the block form of WordCount.java. It splits pieces of text into
 * words and counts them for a while. It emits each count, in 8 bytes, followed by its word. */
#include <corepost_flink.h>

#include "words.h"

/* It emits its counts before it holds more words than this. */
enum { MOST_WORDS = 1 << 17 };

typedef struct {
  word_table table;
  buffer scratch;
  /* Each byte in lower case, or 0 if it is no part of a word. */
  unsigned char lower[256];
} combiner;

static corepost_status emit_count(corepost_context *context, buffer *record, const word *counted) {
  size_t size = sizeof counted->count + counted->size;
  if (!reserve(record, size)) return COREPOST_OUT_OF_MEMORY;
  memcpy(record->bytes, &counted->count, sizeof counted->count);
  memcpy(record->bytes + sizeof counted->count, counted->text, counted->size);
  corepost_meta meta = COREPOST_META_NONE;
  meta.key_hash = java_hash(counted);
  return corepost_context_emit(context, record->bytes, size, &meta);
}

static corepost_status emit_all(corepost_context *context, combiner *self) {
  for (word **slot = self->table.slots; self->table.words > 0; slot++) {
    if (!*slot) continue;
    corepost_status status = emit_count(context, &self->scratch, *slot);
    if (status != COREPOST_OK) return status;
    free(*slot);
    *slot = NULL, self->table.words--;
  }
  return COREPOST_OK;
}

static corepost_status combine(corepost_context *context, void *state,
                               const corepost_record *piece) {
  combiner *self = state;
  if (!reserve(&self->scratch, piece->size + 1)) return COREPOST_OUT_OF_MEMORY;
  const unsigned char *text = piece->data;
  char *lowered = self->scratch.bytes, *end = lowered + piece->size;
  for (size_t i = 0; i < piece->size; i++) lowered[i] = self->lower[text[i]];
  *end = 0;
  for (char *next = lowered; next < end; next++) {
    if (!*next) continue;
    size_t size = strlen(next);
    if (!add_word(&self->table, next, size, 1)) return COREPOST_OUT_OF_MEMORY;
    next += size;
  }
  return self->table.words > MOST_WORDS ? emit_all(context, self) : COREPOST_OK;
}

/* No count stays behind a barrier or a watermark, so the chain has no state, and rescales freely.
 */

static corepost_status before_barrier(corepost_context *context, void *self, uint64_t checkpoint) {
  (void)checkpoint;
  return emit_all(context, self);
}

static corepost_status before_watermark(corepost_context *context, void *self, int64_t time) {
  corepost_status status = emit_all(context, self);
  return status == COREPOST_OK ? corepost_context_emit_watermark(context, time) : status;
}

static void release(void *state) {
  combiner *self = state;
  free_words(&self->table);
  free(self->scratch.bytes);
  free(self);
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *argument) {
  (void)argument;
  combiner *self = calloc(1, sizeof *self);
  if (!self) return COREPOST_OUT_OF_MEMORY;
  for (int byte = 0; byte < 256; byte++)
    self->lower[byte] = byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : in_word(byte) ? byte : 0;
  corepost_operator combining = {.size = sizeof combining,
                                 .name = "combine",
                                 .state = self,
                                 .release = release,
                                 .process = combine,
                                 .prepare_snapshot = before_barrier,
                                 .on_watermark = before_watermark};
  corepost_status status = corepost_chain_add_operator(chain, &combining);
  if (status != COREPOST_OK) release(self);
  return status;
}
