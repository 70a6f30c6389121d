/* Operators, and moves on what their callbacks are given. */
#include "driver.h"

DISPOSAL(OBJECT, CALL(object_free, handle))
DISPOSAL(WRITER, CALL(snapshot_writer_free, handle))

static bool complete(corepost_completer *completer) {
  return ONE_IN(16) ? CALL(completer_fail, completer, name()) : CALL(completer_finish, completer);
}

DISPOSAL(COMPLETER, complete(handle))

int64_t event_time(void) { return (int64_t)number(20); }

const corepost_meta *meta(corepost_meta *meta) {
  *meta = (corepost_meta){event_time(), (int32_t)number(9), 0, COREPOST_ALL_OUTPUTS, 0, 0};
  if (ONE_IN(12)) meta->output = number(3), meta->subtask = number(3);
  return ONE_IN(2) ? meta : NULL;
}

static void inspect(const corepost_record *record) {
  corepost_object *object;
  corepost_record_is_object(OR_NULL(record));
  if (ONE_IN(4) && CALL(record_retain, OR_NULL(record), OR_NULL(&object))) keep(OBJECT, object);
}

static corepost_status process(corepost_context *context, void *state,
                               const corepost_record *record) {
  inspect(record);
  corepost_status status = callback(context, NULL, state);
  return status ? status : corepost_emit(context, record->data, record->size);
}

static corepost_status pull(corepost_context *context, void *state, const corepost_record *record) {
  if (ONE_IN(16)) CALL(context_end_input, context);
  if (ONE_IN(4)) CALL(context_pause_input, context);
  return process(context, state, record);
}

static corepost_status on_event(corepost_context *context, void *state) {
  return callback(context, NULL, state);
}

static corepost_status restore_piece(corepost_context *context, void *state, int32_t group,
                                     const void *data, size_t size) {
  return callback(context, NULL, state);
}

static corepost_status initialize(corepost_context *context, void *state,
                                  const corepost_snapshot *saved) {
  read_snapshot(saved);
  return on_event(context, state);
}

static corepost_status on_watermark(corepost_context *context, void *state, int64_t time) {
  return on_event(context, state);
}

static corepost_status on_idle(corepost_context *context, void *state, bool idle) {
  return on_event(context, state);
}

static corepost_status on_checkpoint(corepost_context *context, void *state, uint64_t checkpoint) {
  return on_event(context, state);
}

static corepost_status on_timer(corepost_context *context, void *state, corepost_time_domain domain,
                                int64_t time, const corepost_record *key) {
  return process(context, state, key);
}

static void write_snapshot(corepost_snapshot_writer *writer) {
  corepost_snapshot_writer *deferred;
  corepost_snapshot_writer_checkpoint(writer);
  if (ONE_IN(2)) CALL(snapshot_writer_append, writer, OR_NULL(zeroes), byte_count());
  CALL(snapshot_writer_append_keyed, writer, number(128), OR_NULL(zeroes), byte_count());
  if (ONE_IN(2)) {
    CALL(snapshot_writer_add_item, writer, name(), number(2), name(), OR_NULL(zeroes),
         byte_count());
  }
  if (ONE_IN(8) && CALL(snapshot_writer_defer, writer, OR_NULL(&deferred))) keep(WRITER, deferred);
  if (ONE_IN(3)) CALL(snapshot_writer_finish, writer);
  if (ONE_IN(12)) CALL(snapshot_writer_decline, writer, name());
}

static corepost_status snapshot(corepost_context *context, void *state,
                                corepost_snapshot_writer *writer) {
  write_snapshot(writer);
  CHECK(!CALL(snapshot_writer_free, writer));
  return on_event(context, state);
}

MOVE(write_deferred, 1) {
  corepost_snapshot_writer *writer = take(WRITER);
  write_snapshot(writer);
  keep(WRITER, writer);
}

corepost_operator new_operator(bool is_source) {
  corepost_operator stage = {.size = struct_size(sizeof stage), .name = name()};
  stage.process = OR_NULL(is_source ? pull : process);
  stage.state = lend();
  stage.release = release;
  /* A shorter struct would leave the release out. */
  if (stage.size < sizeof stage) stage.size %= sizeof(size_t);
  stage.initialize = initialize;
  if (ONE_IN(2)) stage.restore_piece = restore_piece;
  if (ONE_IN(8)) stage.process_broadcast = stage.process;
  stage.snapshot = snapshot;
  stage.on_timer = on_timer;
  if (ONE_IN(2)) stage.open = stage.end_input = stage.finish = stage.close = on_event;
  if (ONE_IN(2)) stage.on_watermark = on_watermark, stage.on_idle = on_idle;
  stage.prepare_snapshot = stage.checkpoint_complete = stage.checkpoint_aborted = on_checkpoint;
  return stage;
}

static corepost_status map(void *state, const corepost_record *record, const void **data,
                           size_t *size) {
  if (ONE_IN(2)) *data = OR_NULL(zeroes), *size = byte_count();
  return on_event(NULL, state);
}

static bool filter(void *state, const corepost_record *record) { return !on_event(NULL, state); }

static int32_t key(void *state, const corepost_record *record) { return on_event(NULL, state); }

static corepost_status request(void *state, const corepost_record *record,
                               corepost_completer *completer) {
  inspect(record);
  if (ONE_IN(2) || !complete(completer)) keep(COMPLETER, completer);
  return on_event(NULL, state);
}

static bool add_async(corepost_chain *chain, void *state) {
  corepost_async_options options;
  CHECK(CALL(async_options_init, &options, sizeof options));
  options.capacity = 1 + number(3);
  options.timeout_ns = ONE_IN(2) ? 100000 : number(1000000);
  options.ordered = number(2);
  options.skip_timed_out = number(2);
  return CALL(chain_add_async, chain, OR_NULL(&options), OR_NULL(request), state, release);
}

void add_stage(corepost_chain *chain) {
  if (ONE_IN(4)) {
    add_stateful_stage(chain);
    return;
  }
  corepost_operator stage = new_operator(false);
  void *state = stage.state;
  uint64_t kind = below(12);
  settle(state, kind == 0   ? CALL(chain_add_map, chain, OR_NULL(map), state, release)
                : kind == 1 ? CALL(chain_add_filter, chain, OR_NULL(filter), state, release)
                : kind == 2 ? CALL(chain_add_key_by, chain, OR_NULL(key), state, release)
                : kind == 3 ? CALL(chain_add_sink, chain, stage.process, state, release)
                : kind == 4 ? add_async(chain, state)
                : kind < 7  ? CALL(chain_add_flat_map, chain, stage.process, state, release)
                            : CALL(chain_add_operator, chain, OR_NULL(&stage)));
}

MOVE(emit, 8) {
  corepost_context *context = any_context();
  corepost_meta storage;
  switch (below(6)) {
    case 0:
      CALL(context_emit_object, context, borrow(OBJECT), meta(&storage));
      break;
    case 1:
      CALL(context_emit_watermark, context, event_time());
      break;
    case 2:
      CALL(context_emit_idle, context, ONE_IN(2));
      break;
    case 3:
      CALL(emit, context, OR_NULL(zeroes), byte_count());
      break;
    default:
      CALL(context_emit, context, OR_NULL(zeroes), byte_count(), meta(&storage));
  }
}

MOVE(keyed_timer, 3) {
  corepost_context *context = any_context();
  int32_t hash = (int32_t)number(3);
  CALL(context_register_timer, context, number(2), event_time(), OR_NULL(zeroes), byte_count(),
       hash);
  CALL(context_delete_timer, context, number(2), event_time(), OR_NULL(zeroes), byte_count(), hash);
}

MOVE(steer_operator, 3) {
  corepost_context *context = any_context();
  corepost_subtask subtask;
  corepost_stream *stream;
  corepost_context_meta(context);
  corepost_context_watermark(context);
  corepost_context_processing_time(context);
  corepost_context_floor(context);
  corepost_context_key_group(context, (int32_t)number(9));
  CALL(context_subtask, context, OR_NULL(&subtask), struct_size(sizeof subtask));
  if (ONE_IN(4)) CALL(context_pause_input, context);
  if (ONE_IN(2)) CALL(context_resume_input, context);
  if (ONE_IN(8)) CALL(context_end_input, context);
  if (ONE_IN(4) && CALL(context_stream, context, OR_NULL(&stream))) keep(STREAM, stream);
}

MOVE(new_object, 2) {
  void *pointer = lend();
  corepost_object *object;
  if (settle(pointer, CALL(object_new, pointer, number(100), release, OR_NULL(&object)))) {
    CHECK(corepost_object_pointer(object) == pointer);
    keep(OBJECT, object);
  }
}

MOVE(push_result, 2) {
  corepost_completer *completer = take(COMPLETER);
  CALL(completer_push, completer, OR_NULL(zeroes), byte_count());
  CALL(completer_push_object, completer, borrow(OBJECT));
  if (ONE_IN(2) || !complete(completer)) keep(COMPLETER, completer);
}

MOVE(place_key, 1) {
  int32_t hash = corepost_hash_utf8(OR_NULL("\xff\xc3 key"), below(7));
  hash ^= corepost_hash_bytes(OR_NULL(zeroes), below(9)) ^ corepost_hash_int64(event_time());
  corepost_key_group(hash, number(200));
  corepost_key_subtask(hash, number(200), number(9));
  corepost_default_max_parallelism(number(9));
}
