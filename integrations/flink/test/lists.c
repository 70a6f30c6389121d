/* The chain of ListTest.java. Its argument is "split" or "union", a space, and a log file. Each
 * record is a letter, which becomes an item of its list. It logs what each subtask begins with. */
#include <corepost_flink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

typedef struct {
  FILE *log;
  corepost_sharing sharing;
  char letters[64];
} holder;

static corepost_status keep(void *state, const char *format, const void *data, size_t size) {
  holder *self = state;
  size_t count = strlen(self->letters);
  if (strcmp(format, "letter") || size != 1 || count + 1 == sizeof self->letters)
    return corepost_fail("that is not one of the letters");
  self->letters[count] = *(const char *)data;
  return COREPOST_OK;
}

static corepost_status process(corepost_context *context, void *state,
                               const corepost_record *record) {
  return keep(state, "letter", record->data, record->size);
}

static corepost_status save(corepost_context *context, void *state,
                            corepost_snapshot_writer *writer) {
  holder *self = state;
  corepost_status status = COREPOST_OK;
  for (const char *letter = self->letters; status == COREPOST_OK && *letter; letter++)
    status =
        corepost_snapshot_writer_add_item(writer, "letters", self->sharing, "letter", letter, 1);
  return status;
}

static corepost_status restore(corepost_context *context, void *state,
                               const corepost_snapshot *saved) {
  holder *self = state;
  bool is_union = self->sharing == COREPOST_SHARING_UNION;
  corepost_subtask own;
  corepost_status status = corepost_context_subtask(context, &own, sizeof own);
  if (status == COREPOST_OK && saved)
    status = corepost_snapshot_each_item(saved, "letters", keep, self);
  fprintf(self->log, "%s %d [%s]%s\n", is_union ? "union" : "split", (int)own.index,
          saved ? self->letters : "fresh", corepost_context_watermark(context) == 7 ? " at 7" : "");
  /* All have the items of a union, so only the last goes on saving them. */
  if (is_union && own.index + 1 < own.parallelism) memset(self->letters, 0, sizeof self->letters);
  return status;
}

static void release(void *state) {
  fclose(((holder *)state)->log);
  free(state);
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *argument) {
  holder *self = calloc(1, sizeof *self);
  if (!self || !(self->log = fopen(strchr(argument, ' ') + 1, "a"))) {
    free(self);
    return corepost_fail("cannot open the log");
  }
  setvbuf(self->log, NULL, _IOLBF, 0);
  self->sharing = argument[0] == 'u' ? COREPOST_SHARING_UNION : COREPOST_SHARING_SPLIT;
  corepost_operator holding = {.size = sizeof holding,
                               .name = "holder",
                               .state = self,
                               .release = release,
                               .process = process,
                               .snapshot = save,
                               .initialize = restore};
  corepost_status status = corepost_chain_add_operator(chain, &holding);
  if (status != COREPOST_OK) release(self);
  return status;
}
