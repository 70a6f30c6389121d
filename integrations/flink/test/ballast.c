/* The chain of StateTest.java. Its state is as many MiB as its argument says, spread over the key
 * groups. After a restore it checks every byte, and at the end it emits how many MiB came back. */
#include <corepost_flink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { MIB = 1 << 20 };

typedef struct {
  size_t saves, restored;
  unsigned char piece[MIB];
} ballast;

static const unsigned char *piece_of(ballast *self, uint32_t group) {
  for (size_t i = 0; i < MIB; i++) self->piece[i] = group + i + (i >> 10);
  return self->piece;
}

static corepost_status ignore(corepost_context *context, void *state,
                              const corepost_record *record) {
  return COREPOST_OK;
}

static corepost_status save(corepost_context *context, void *state,
                            corepost_snapshot_writer *writer) {
  ballast *self = state;
  corepost_subtask own;
  corepost_status status = corepost_context_subtask(context, &own, sizeof own);
  for (size_t i = 0; status == COREPOST_OK && i < self->saves; i++) {
    uint32_t group = i % own.max_parallelism;
    if (group >= own.first_key_group && group < own.end_key_group)
      status = corepost_snapshot_writer_append_keyed(writer, group, piece_of(self, group), MIB);
  }
  return status;
}

static corepost_status check(void *state, uint32_t group, const void *data, size_t size) {
  ballast *self = state;
  const unsigned char *piece = piece_of(self, group);
  for (size_t at = 0; at < size; at += MIB, self->restored++)
    if (size % MIB || memcmp((const char *)data + at, piece, MIB))
      return corepost_fail("the state has changed");
  return COREPOST_OK;
}

static corepost_status restore(corepost_context *context, void *state,
                               const corepost_snapshot *saved) {
  return saved ? corepost_snapshot_each_key_group(saved, check, state) : COREPOST_OK;
}

static corepost_status report(corepost_context *context, void *state) {
  char line[32];
  return corepost_emit(context, line, sprintf(line, "%zu\tMiB", ((ballast *)state)->restored));
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *mebibytes) {
  ballast *self = calloc(1, sizeof *self);
  if (!self) return COREPOST_OUT_OF_MEMORY;
  self->saves = atoi(mebibytes);
  corepost_operator holding = {.size = sizeof holding,
                               .name = "ballast",
                               .state = self,
                               .release = free,
                               .process = ignore,
                               .snapshot = save,
                               .initialize = restore,
                               .finish = report};
  corepost_status status = corepost_chain_add_operator(chain, &holding);
  if (status != COREPOST_OK) free(self);
  return status;
}
