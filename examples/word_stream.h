/* From a file to lower-case words: the reader and the operators of the word count examples. */
#ifndef WORD_STREAM_H
#define WORD_STREAM_H

#include <corepost.h>
#include <err.h>

#include "word_table.h"

#define MILLISECOND UINT64_C(1000000)

/* Ends the program if a call has failed. */
static inline void must(corepost_status status) {
  if (status != COREPOST_OK) errx(1, "%s", corepost_last_error());
}

static inline bool in_word(unsigned char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= '0' && byte <= '9') || byte >= 0x80;
}

typedef struct {
  char *bytes;
  size_t capacity;
} buffer;

static inline bool reserve(buffer *buffer, size_t size) {
  if (size <= buffer->capacity) return true;
  char *larger = realloc(buffer->bytes, 2 * size);
  if (larger) buffer->bytes = larger, buffer->capacity = 2 * size;
  return larger;
}

/* Pushes the rest of a file, which stands at `offset`, in pieces that cut no word. Each carries the
 * offset of its end as its position. The push waits whenever the chain is behind. */
static inline void push_text(corepost_inlet *inlet, FILE *file, const char *path, uint64_t offset) {
  enum { PIECE = 64 * 1024 };
  buffer text = {0};
  size_t kept = 0; /* The start of a word, left over from the last read. */
  corepost_status status = COREPOST_OK;
  while (status == COREPOST_OK && !feof(file)) {
    if (!reserve(&text, kept + PIECE)) err(1, "%s", path);
    size_t size = kept + fread(text.bytes + kept, 1, PIECE, file), cut = size;
    if (ferror(file)) err(1, "%s", path);
    while (!feof(file) && cut > kept && in_word(text.bytes[cut - 1])) cut--;
    if (!feof(file) && cut == kept) {
      kept = size; /* The word goes on. */
      continue;
    }
    size_t mark = offset == 0 && cut >= 3 && memcmp(text.bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    offset += cut;
    status =
        corepost_inlet_push(inlet, text.bytes + mark, cut - mark, NULL, offset, COREPOST_FOREVER);
    kept = size - cut;
    memmove(text.bytes, text.bytes + cut, kept);
  }
  free(text.bytes);
  /* A closed inlet means that the chain has failed, and its join will say why. */
  if (status != COREPOST_CLOSED) must(status);
  must(corepost_inlet_end(inlet));
}

/* Emits each word of a piece of text. */
static inline corepost_status split(corepost_context *context, void *state,
                                    const corepost_record *piece) {
  (void)state;
  const char *next = piece->data, *end = next + piece->size;
  corepost_status status = COREPOST_OK;
  while (status == COREPOST_OK && next < end) {
    const char *start = next;
    while (next < end && in_word(*next)) next++;
    if (next > start)
      status = corepost_emit(context, start, next - start);
    else
      next++;
  }
  return status;
}

/* Emits a word in lower case. Its state is a buffer. */
static inline corepost_status lower_case(corepost_context *context, void *state,
                                         const corepost_record *word) {
  buffer *lowered = state;
  if (!reserve(lowered, word->size)) return COREPOST_OUT_OF_MEMORY;
  const char *text = word->data;
  for (size_t i = 0; i < word->size; i++)
    lowered->bytes[i] = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
  return corepost_emit(context, lowered->bytes, word->size);
}

static inline void free_buffer(void *state) { free(((buffer *)state)->bytes); }

/* Counts a word. Its state is a word_table. */
static inline corepost_status count(corepost_context *context, void *table,
                                    const corepost_record *word) {
  (void)context;
  return add_word(table, word->data, word->size, 1) ? COREPOST_OK : COREPOST_OUT_OF_MEMORY;
}

#endif
