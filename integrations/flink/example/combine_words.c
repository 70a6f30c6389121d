/* The chain before the shuffle, in the block form of WordCount.java. It splits pieces of text into
 * words and counts them for a while. It emits each count, in 8 bytes, followed by its word. */
#include <corepost_flink.h>

#include "word_sums.h"
#include "words.h"

/* The text is read this many bytes at a time, with vector instructions. */
enum { STRETCH = 64 };
typedef unsigned char sixteen __attribute__((vector_size(16)));

typedef struct {
  word_sums table;
  buffer lowered, edges;
} combiner;

static corepost_status emit_all(corepost_context *context, word_sums *table) {
  for (size_t at = 0; at < table->used; at += room_for(sum_at(table, at)->size)) {
    sum *next = sum_at(table, at);
    table->slots[next->slot] = 0;
    corepost_meta meta = COREPOST_META_NONE;
    meta.key_hash = java_hash(next->text, next->size);
    corepost_status status =
        corepost_context_emit(context, &next->count, sizeof next->count + next->size, &meta);
    if (status != COREPOST_OK) return status;
  }
  table->used = table->words = 0;
  return COREPOST_OK;
}

/* Makes 8 bits of 8 bytes that are each 0 or 0xFF. */
static uint64_t bit_per_byte(uint64_t bytes) {
  return (bytes & 0x8040201008040201) * 0x0101010101010101 >> 56;
}

/* Puts a stretch of text in lower case. Returns a bit for each byte, set if it is part of a word.
 */
static uint64_t lower_stretch(char *text) {
  uint64_t bits = 0;
  for (size_t at = 0; at < STRETCH; at += 16) {
    sixteen bytes;
    memcpy(&bytes, text + at, sizeof bytes);
    sixteen letters = (sixteen)((bytes | 0x20) - 'a' < 26);
    sixteen in_words = letters | (sixteen)((bytes - '0' < 10) | (bytes >= 0x80));
    bytes |= letters & 0x20;
    memcpy(text + at, &bytes, sizeof bytes);
    uint64_t halves[2];
    memcpy(halves, &in_words, sizeof halves);
    bits |= (bit_per_byte(halves[0]) | bit_per_byte(halves[1]) << 8) << at;
  }
  return bits;
}

/* Lowers a text that a stretch of zeros follows, and notes where each word starts and ends. Returns
 * the end of those notes. */
static uint32_t *find_words(char *text, size_t size, uint32_t *edge) {
  uint64_t before = 0;
  for (size_t at = 0; at <= size; at += STRETCH) {
    uint64_t bits = lower_stretch(text + at);
    for (uint64_t edges = bits ^ (bits << 1 | before); edges; edges &= edges - 1)
      *edge++ = at + __builtin_ctzll(edges);
    before = bits >> (STRETCH - 1);
  }
  return edge;
}

static corepost_status combine(corepost_context *context, void *state,
                               const corepost_record *piece) {
  combiner *self = state;
  if (piece->size == 0) return COREPOST_OK;
  if (!reserve(&self->lowered, piece->size + STRETCH) ||
      !reserve(&self->edges, (piece->size + 1) * sizeof(uint32_t)))
    return COREPOST_OUT_OF_MEMORY;
  char *text = memcpy(self->lowered.bytes, piece->data, piece->size);
  memset(text + piece->size, 0, STRETCH);
  uint32_t *edge = (uint32_t *)self->edges.bytes;
  for (uint32_t *end = find_words(text, piece->size, edge); edge < end; edge += 2) {
    corepost_status status = is_full(&self->table) ? emit_all(context, &self->table) : COREPOST_OK;
    if (status != COREPOST_OK) return status;
    if (!count_once(&self->table, text + edge[0], edge[1] - edge[0])) return COREPOST_OUT_OF_MEMORY;
  }
  return COREPOST_OK;
}

/* No count stays behind a barrier or a watermark, so the chain has no state and rescales freely. */

static corepost_status before_barrier(corepost_context *context, void *self, uint64_t checkpoint) {
  (void)checkpoint;
  return emit_all(context, &((combiner *)self)->table);
}

static corepost_status before_watermark(corepost_context *context, void *self, int64_t time) {
  corepost_status status = emit_all(context, &((combiner *)self)->table);
  return status == COREPOST_OK ? corepost_context_emit_watermark(context, time) : status;
}

static void release(void *state) {
  combiner *self = state;
  free(self->table.entries.bytes);
  free(self->lowered.bytes);
  free(self->edges.bytes);
  free(self);
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *argument) {
  (void)argument;
  combiner *self = calloc(1, sizeof *self);
  if (!self) return COREPOST_OUT_OF_MEMORY;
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
