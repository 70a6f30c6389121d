/* What the example's two libraries share. */
#ifndef WORDS_H
#define WORDS_H

#include "word_stream.h"

/* The job's key is a Java string with one char for each byte. This is its hashCode. */
static inline int32_t java_hash(const word *key) {
  uint32_t hash = 0;
  for (size_t i = 0; i < key->size; i++) hash = 31 * hash + (unsigned char)key->text[i];
  return hash;
}

static inline void free_words(word_table *table) {
  for (size_t i = 0; i < table->capacity; i++) free(table->slots[i]);
  free(table->slots);
}

#endif
