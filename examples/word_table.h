/* A table of words and their counts, for the word count examples. It knows nothing of corepost. */
#ifndef WORD_TABLE_H
#define WORD_TABLE_H

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  uint64_t count;
  size_t size;
  char text[];
} word;

/* Open addressing: a slot is NULL or a word. A zeroed table is empty. */
typedef struct {
  word **slots;
  size_t capacity, words;
} word_table;

/* The slot that holds this word, or the empty one where it belongs. */
static inline word **find_slot(const word_table *table, const char *text, size_t size) {
  uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
  for (size_t i = 0; i < size; i++) hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3;
  for (hash ^= hash >> 32;; hash++) {
    word **slot = &table->slots[hash & (table->capacity - 1)];
    if (!*slot || ((*slot)->size == size && memcmp((*slot)->text, text, size) == 0)) return slot;
  }
}

static inline bool grow_table(word_table *table) {
  word_table larger = {NULL, table->capacity ? 2 * table->capacity : 1024, table->words};
  if (!(larger.slots = calloc(larger.capacity, sizeof *larger.slots))) return false;
  for (size_t i = 0; i < table->capacity; i++) {
    word *old = table->slots[i];
    if (old) *find_slot(&larger, old->text, old->size) = old;
  }
  free(table->slots);
  *table = larger;
  return true;
}

/* Adds `count` to a word's count. Returns false if memory has run out. */
static inline bool add_word(word_table *table, const char *text, size_t size, uint64_t count) {
  if (2 * table->words >= table->capacity && !grow_table(table)) return false;
  word **slot = find_slot(table, text, size);
  if (!*slot) {
    if (!(*slot = malloc(sizeof **slot + size))) return false;
    **slot = (word){.size = size};
    memcpy((*slot)->text, text, size);
    table->words++;
  }
  (*slot)->count += count;
  return true;
}

static inline int by_count_then_bytes(const void *left, const void *right) {
  const word *a = *(word *const *)left, *b = *(word *const *)right;
  if (a->count != b->count) return a->count > b->count ? -1 : 1;
  int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
  return order ? order : (a->size > b->size) - (a->size < b->size);
}

/* Prints the words of tables that share none, and frees the tables. On failure, see errno. */
static inline bool print_and_free(word_table *tables, size_t table_count) {
  size_t total = 0, count = 0;
  for (size_t t = 0; t < table_count; t++) total += tables[t].words;
  word **all = calloc(total + 1, sizeof *all);
  if (!all) return false;
  for (size_t t = 0; t < table_count; t++) {
    for (size_t i = 0; i < tables[t].capacity; i++)
      if (tables[t].slots[i]) all[count++] = tables[t].slots[i];
    free(tables[t].slots);
  }
  qsort(all, count, sizeof *all, by_count_then_bytes);
  for (size_t i = 0; i < count; i++) {
    printf("%" PRIu64 "\t", all[i]->count);
    fwrite(all[i]->text, 1, all[i]->size, stdout);
    putchar('\n');
    free(all[i]);
  }
  free(all);
  return fflush(stdout) == 0 && !ferror(stdout);
}

#endif
