/* The chain of OperatorTest.java. It passes records on, obeys a few, and logs to the file that its
 * argument names. Its plain state is the number of records that it has seen. */
#include <corepost_flink.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

typedef struct {
  FILE *log;
  uint64_t seen;
  bool fail_close, defers, keys_by_size;
  corepost_snapshot_writer *deferred;
  corepost_completer *held;
} probe;

static corepost_status note(probe *self, const char *line) {
  fprintf(self->log, "%s\n", line);
  return COREPOST_OK;
}

static bool is(const corepost_record *record, const char *text) {
  return record->size == strlen(text) && memcmp(record->data, text, record->size) == 0;
}

static corepost_status process(corepost_context *context, void *state,
                               const corepost_record *record) {
  probe *self = state;
  self->seen++;
  self->defers |= is(record, "defer");
  self->keys_by_size |= is(record, "key by size");
  self->fail_close |= is(record, "fail close");
  if (is(record, "fail")) return corepost_fail("the probe objects \xF0\x9F\x99\x85");
  if (is(record, "alarm"))
    return corepost_context_register_timer(context, COREPOST_EVENT_TIME, record->meta->timestamp,
                                           "alarm", 5, 0);
  if (is(record, "soon"))
    return corepost_context_register_timer(context, COREPOST_PROCESSING_TIME,
                                           corepost_context_processing_time(context) + 50,
                                           "processing timer", 16, 0);
  if (is(record, "tomorrow"))
    return corepost_context_register_timer(context, COREPOST_PROCESSING_TIME,
                                           corepost_context_processing_time(context) + 86400000,
                                           "tomorrow", 8, 0);
  corepost_meta meta = *record->meta;
  if (self->keys_by_size) meta.key_hash = record->size;
  return corepost_context_emit(context, record->data, record->size, &meta);
}

static corepost_status on_timer(corepost_context *context, void *state, corepost_time_domain domain,
                                int64_t time, const corepost_record *key) {
  return corepost_emit(context, key->data, key->size);
}

static corepost_status initialize(corepost_context *context, void *state,
                                  const corepost_snapshot *saved) {
  probe *self = state;
  const void *data;
  size_t size;
  if (saved && corepost_snapshot_state(saved, &data, &size) == COREPOST_OK &&
      size == sizeof self->seen)
    memcpy(&self->seen, data, size);
  fprintf(self->log, "open %" PRIu64 "\n", self->seen);
  return COREPOST_OK;
}

static corepost_status hand_in(corepost_context *context, void *state, void *user) {
  return corepost_snapshot_writer_finish(((probe *)state)->deferred);
}

/* After the record "defer", a timer finishes the next snapshot, so the task must go on meanwhile.
 */
static corepost_status snapshot(corepost_context *context, void *state,
                                corepost_snapshot_writer *writer) {
  probe *self = state;
  corepost_status status = corepost_snapshot_writer_append(writer, &self->seen, sizeof self->seen);
  if (status != COREPOST_OK || !self->defers) return status;
  self->defers = false;
  status = corepost_snapshot_writer_defer(writer, &self->deferred);
  corepost_timer soon = {
      .size = sizeof soon, .time_ns = 50000000, .floor = corepost_context_floor(context)};
  return status == COREPOST_OK
             ? corepost_context_schedule(context, &soon, hand_in, NULL, NULL, NULL)
             : status;
}

static corepost_status complete(corepost_context *context, void *state, uint64_t checkpoint) {
  return note(state, "complete");
}

static corepost_status finish(corepost_context *context, void *state) {
  return corepost_emit(context, "finish", 6);
}

static corepost_status close_probe(corepost_context *context, void *state) {
  note(state, "close");
  return ((probe *)state)->fail_close ? corepost_fail("the probe cannot close") : COREPOST_OK;
}

static void release(void *state) {
  if (((probe *)state)->held) corepost_completer_finish(((probe *)state)->held);
  corepost_snapshot_writer_free(((probe *)state)->deferred);
  note(state, "release");
  fclose(((probe *)state)->log);
  free(state);
}

/* Before the probe, a record is split at each "+", and each piece takes a turn through another
 * thread, one at a time. The request for "hang" is held until the chain is freed. */

static corepost_status split(corepost_context *context, void *state,
                             const corepost_record *record) {
  const char *plus = memchr(record->data, '+', record->size), *text = record->data;
  if (!plus) return corepost_emit(context, text, record->size);
  corepost_status status = corepost_emit(context, text, plus - text);
  corepost_record rest = {plus + 1, record->size - (plus + 1 - text), record->meta};
  return status == COREPOST_OK ? split(context, state, &rest) : status;
}

static void *finish_request(void *completer) {
  corepost_completer_finish(completer);
  return NULL;
}

static corepost_status request(void *state, const corepost_record *record,
                               corepost_completer *completer) {
  if (is(record, "hang")) {
    ((probe *)state)->held = completer;
    return note(state, "hanging");
  }
  pthread_t thread;
  if (corepost_completer_push(completer, record->data, record->size) != COREPOST_OK ||
      pthread_create(&thread, NULL, finish_request, completer) != 0)
    return corepost_completer_fail(completer, "cannot start a request");
  pthread_detach(thread);
  return COREPOST_OK;
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *log) {
  probe *self = calloc(1, sizeof *self);
  if (!self || !(self->log = fopen(log, "a"))) {
    free(self);
    return corepost_fail("cannot open the log");
  }
  setvbuf(self->log, NULL, _IOLBF, 0);
  corepost_async_options one_at_a_time;
  corepost_async_options_init(&one_at_a_time, sizeof one_at_a_time);
  one_at_a_time.capacity = 1;
  corepost_operator probing = {.size = sizeof probing,
                               .name = "probe",
                               .state = self,
                               .release = release,
                               .process = process,
                               .on_timer = on_timer,
                               .initialize = initialize,
                               .snapshot = snapshot,
                               .checkpoint_complete = complete,
                               .finish = finish,
                               .close = close_probe};
  corepost_status status = corepost_chain_add_flat_map(chain, split, NULL, NULL);
  if (status == COREPOST_OK)
    status = corepost_chain_add_async(chain, &one_at_a_time, request, self, NULL);
  if (status == COREPOST_OK) status = corepost_chain_add_operator(chain, &probing);
  if (status != COREPOST_OK) release(self);
  return status;
}
