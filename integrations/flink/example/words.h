/* What the example's two libraries share. */
#ifndef WORDS_H
#define WORDS_H

#include "word_stream.h"

/* The job's key is a Java string with one char for each byte. This is its hashCode. */
static inline int32_t java_hash(const char *text, size_t size) {
  uint32_t hash = 0;
  for (size_t i = 0; i < size; i++) hash = 31 * hash + (unsigned char)text[i];
  return hash;
}

#endif
