/* A bounded table of words and their counts, for combine_words.c. Its entries lie end to end, and
 * it compares a word's first 16 bytes at once, so most words cost no allocation and no loop. */
#ifndef WORD_SUMS_H
#define WORD_SUMS_H

#include "word_stream.h"

enum { SLOT_BITS = 18, SLOTS = 1 << SLOT_BITS, MOST_WORDS = SLOTS / 2, MOST_BYTES = 16 << 20 };

/* A word's first bytes, filled up with zeros. */
typedef struct {
  uint64_t low, high;
} head;

typedef struct {
  uint32_t slot, size;
  uint64_t count;
  char text[];
} sum;

/* A zeroed table is empty. */
typedef struct {
  buffer entries;
  size_t used, words;
  /* Open addressing: 0, or 1 more than where an entry starts. */
  uint32_t slots[SLOTS];
} word_sums;

static inline sum *sum_at(word_sums *table, size_t at) {
  return (sum *)(table->entries.bytes + at);
}

/* The bytes that a word's entry takes. */
static inline size_t room_for(size_t size) {
  return sizeof(sum) + (size + sizeof(head) - 1) / sizeof(head) * sizeof(head);
}

static inline bool is_full(const word_sums *table) {
  return table->words >= MOST_WORDS || table->used >= MOST_BYTES;
}

static inline head head_of(const char *text, size_t size) {
  static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
  head bytes, mask;
  memcpy(&bytes, text, sizeof bytes);
  memcpy(&mask, (const char *)ones_then_zeros + (size < sizeof mask ? sizeof mask - size : 0),
         sizeof mask);
  return (head){bytes.low & mask.low, bytes.high & mask.high};
}

static inline uint32_t first_slot(head first, const char *text, size_t size) {
  const uint64_t odd = 0x9E3779B97F4A7C15;
  uint64_t hash = first.low * odd;
  hash = (hash ^ hash >> 32 ^ first.high) * odd;
  for (size_t i = sizeof first; i < size; i++) hash = (hash ^ (unsigned char)text[i]) * odd;
  return hash >> (64 - SLOT_BITS);
}

static inline bool add_sum(word_sums *table, uint32_t slot, const char *text, size_t size) {
  if (!reserve(&table->entries, table->used + room_for(size))) return false;
  sum *added = memset(sum_at(table, table->used), 0, room_for(size));
  *added = (sum){slot, size, 1};
  memcpy(added->text, text, size);
  table->slots[slot] = table->used + 1;
  table->used += room_for(size), table->words++;
  return true;
}

/* Counts a word that is not empty, in a table that is not full. It reads 16 bytes of `text` even if
 * the word is shorter. Returns false if memory has run out. */
static inline bool count_once(word_sums *table, const char *text, size_t size) {
  head first = head_of(text, size);
  uint32_t slot = first_slot(first, text, size);
  for (; table->slots[slot]; slot = (slot + 1) % SLOTS) {
    sum *known = sum_at(table, table->slots[slot] - 1);
    if (known->size != size || memcmp(known->text, &first, sizeof first) != 0) continue;
    if (size > sizeof first && memcmp(known->text, text, size) != 0) continue;
    known->count++;
    return true;
  }
  return add_sum(table, slot, text, size);
}

#endif
