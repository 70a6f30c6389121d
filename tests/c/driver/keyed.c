/* Keyed operators, windows and joins, the types of their values, and moves on their states. */
#include <string.h>

#include "driver.h"

/* State i is of kind i % KINDS_OF_STATE. From FIRST_OWNING on, a value is a pointer from lend(). */
enum { KINDS_OF_STATE = 3, FIRST_OWNING = 3, STATES = 6 };

/* For a sanitizer to see. */
static void touch_bytes(const volatile void *bytes, size_t size) {
  if (size) (void)((const volatile char *)bytes)[size - 1];
}

static void touch_owning(const void *value) { touch(*(void *const *)value); }

/* A type's functions run for every value, so they would otherwise use up a round's moves. */
static corepost_status seldom_misbehave(void) { return ONE_IN(8) ? misbehave(NULL) : COREPOST_OK; }

static corepost_status create(void *value) {
  CHECK(!*(void **)value);
  corepost_status status = seldom_misbehave();
  if (!status) *(void **)value = lend();
  return status;
}

static corepost_status copy(void *to, const void *from) {
  corepost_status status = create(to);
  touch_owning(from);
  return status;
}

static void destroy(void *value) {
  seldom_misbehave();
  settle(*(void **)value, false);
}

static corepost_status encode(const void *value, corepost_encoder *encoder) {
  corepost_status status = seldom_misbehave();
  touch_owning(value);
  if (ONE_IN(16)) CALL(encoder_append, OR_NULL(encoder), OR_NULL(zeroes), byte_count());
  CALL(encoder_append, encoder, zeroes, 1);
  return status;
}

static corepost_status decode(void *value, corepost_bytes *bytes) {
  size_t size = ONE_IN(30) ? number(9) : 1;
  bytes->size -= size;
  touch_owning(value);
  return seldom_misbehave();
}

static corepost_status migrate(void *value, corepost_bytes *bytes, const char *format) {
  return strlen(format) == 1 ? decode(value, bytes) : COREPOST_NOT_FOUND;
}

static corepost_type plain_type(void) {
  return (corepost_type){sizeof(corepost_type), "plain", .value_size = 8};
}

static corepost_type owning_type(const char *format) {
  return (corepost_type){sizeof(corepost_type),
                         format,
                         sizeof(void *),
                         0,
                         create,
                         copy,
                         destroy,
                         encode,
                         decode,
                         migrate};
}

/* Perhaps makes a type wrong or strange, though never so that a value would leak. */
static const corepost_type *spoil(corepost_type *type) {
  if (!ONE_IN(16)) return type;
  type->format = name();
  type->alignment = number(2) << below(8);
  if (type->destroy) {
    if (type->alignment < sizeof(void *)) type->alignment = 0;
    if (ONE_IN(3)) type->copy = NULL;
    if (ONE_IN(3)) type->decode = NULL;
  } else {
    type->size = struct_size(sizeof *type);
    type->value_size = byte_count();
  }
  return OR_NULL(type);
}

static corepost_key any_key(void) {
  size_t size = ONE_IN(30) ? byte_count() : 8 * below(4);
  return (corepost_key){ONE_IN(200) ? NULL : zeroes, size, (int32_t)number(8)};
}

static corepost_status key_of(void *state, const corepost_record *record, corepost_key *key) {
  *key = any_key();
  touch(state);
  return seldom_misbehave();
}

static void touch_value(size_t state, const void *value) {
  if (value) state >= FIRST_OWNING ? touch_owning(value) : touch_bytes(value, 1);
}

/* A visit may make any move, and its value must outlast that. */
static corepost_status visit_value(void *state, const void *value) {
  corepost_status status = misbehave(NULL);
  touch_value(*(size_t *)state, value);
  return status;
}

static corepost_status visit_field(void *state, const void *field, size_t size, const void *value) {
  corepost_status status = visit_value(state, value);
  touch_bytes(field, size);
  return status;
}

static bool keep_value(void *state, void *value) { return !visit_value(state, value) && ONE_IN(2); }

static void use_state(corepost_context *context) {
  size_t kind = below(KINDS_OF_STATE), field = byte_count();
  size_t state = ONE_IN(12) ? number(STATES) : kind + FIRST_OWNING * below(2);
  const void *read = NULL;
  void *changed = NULL, *item = lend();
  const void *pushed = state >= FIRST_OWNING ? (const void *)&item : zeroes;
  if (ONE_IN(12)) CALL(state_clear, context, state);
  if (kind == COREPOST_VALUE_STATE) {
    CALL(value_change, context, state, !ONE_IN(4), OR_NULL(&changed));
    touch_value(state, changed);
    CALL(value_get, context, state, OR_NULL(&read));
  } else if (kind == COREPOST_LIST_STATE) {
    CALL(list_push, context, state, OR_NULL(pushed));
    if (ONE_IN(2)) CALL(list_each, context, state, OR_NULL(visit_value), &state);
    if (ONE_IN(4)) CALL(list_retain, context, state, OR_NULL(keep_value), &state);
  } else {
    CALL(map_change, context, state, OR_NULL(zeroes), field, OR_NULL(&changed));
    touch_value(state, changed);
    if (ONE_IN(2)) CALL(map_each, context, state, OR_NULL(visit_field), &state);
    if (ONE_IN(4)) CALL(map_remove, context, state, OR_NULL(zeroes), field);
    CALL(map_get, context, state, OR_NULL(zeroes), field, OR_NULL(&read));
  }
  touch_value(state, read);
  settle(item, false);
}

static corepost_status use_key(corepost_context *context, void *state, void *user) {
  corepost_key key;
  if (CALL(context_key, context, OR_NULL(&key)) && ONE_IN(2))
    CALL(context_register_timer, context, below(2), event_time(), key.data, key.size, key.hash);
  use_state(context);
  return COREPOST_OK;
}

MOVE(use_keyed_state, 4) {
  corepost_context *context = any_context();
  corepost_key key = any_key();
  if (ONE_IN(2)) CALL(context_with_key, context, OR_NULL(&key), OR_NULL(use_key), NULL);
  if (ONE_IN(4)) CALL(context_each_key, context, OR_NULL(use_key), NULL);
  use_key(context, NULL, NULL);
}

static corepost_status process(corepost_context *context, void *state,
                               const corepost_record *record) {
  use_key(context, state, NULL);
  if (ONE_IN(32)) CALL(context_emit_side, context, name(), record->data, record->size);
  corepost_status status = callback(context, NULL, state);
  return status ? status : corepost_emit(context, record->data, record->size);
}

static corepost_status on_timer(corepost_context *context, void *state, corepost_time_domain domain,
                                int64_t time, const corepost_record *key) {
  use_state(context);
  return callback(context, NULL, state);
}

/* Settles the stage's state. */
static void add_keyed(corepost_chain *chain, corepost_operator stage, const char *format) {
  static const char *const names[STATES] = {"0", "1", "2", "3", "4", "5"};
  corepost_type types[] = {plain_type(), owning_type(format)};
  const corepost_type *given[] = {spoil(&types[0]), spoil(&types[1])};
  corepost_state_options states[STATES];
  for (size_t i = 0; i < STATES; i++) {
    states[i] = (corepost_state_options){.size = sizeof *states, .name = names[i]};
    states[i].kind = i % KINDS_OF_STATE;
    states[i].type = given[i / FIRST_OWNING];
    if (ONE_IN(4)) states[i].time_to_live_ns = number(3000000);
    if (ONE_IN(100)) states[i].name = name(), states[i].kind = number(4);
    if (ONE_IN(100)) states[i].field_format = name();
  }
  states[STATES - 1].size = struct_size(sizeof *states);
  corepost_keyed_options options = {.size = struct_size(sizeof options), .key = OR_NULL(key_of)};
  options.states = OR_NULL(states);
  options.state_count = ONE_IN(16) ? below(STATES) : STATES;
  if (ONE_IN(16)) options.key_format = name();
  if (ONE_IN(2)) options.second_key = key_of, options.process_second = stage.process;
  stage.process = OR_NULL(process);
  stage.on_timer = on_timer;
  settle(stage.state, CALL(chain_add_keyed, chain, OR_NULL(&stage), OR_NULL(&options)));
}

static corepost_status add(void *state, void *accumulator, const corepost_record *record) {
  corepost_status status = callback(NULL, NULL, state);
  touch_owning(accumulator);
  return status;
}

static corepost_status merge(void *state, void *accumulator, const void *later) {
  corepost_status status = add(state, accumulator, NULL);
  touch_owning(later);
  return status;
}

static corepost_status emit_window(corepost_context *context, void *state,
                                   const corepost_window *window) {
  corepost_status status = callback(context, NULL, state);
  touch_bytes(window->key->data, window->key->size);
  CHECK(!window->accumulator != !window->record_count);
  if (window->accumulator) touch_owning(window->accumulator);
  return status ? status : corepost_emit(context, window->key->data, window->key->size);
}

static uint64_t milliseconds(void) { return ONE_IN(30) ? number(9) : 1000000 * (1 + number(9)); }

static bool add_window(corepost_chain *chain, void *state) {
  corepost_type type = owning_type("a");
  corepost_window_options it = {sizeof it, name(), state, release, .key = OR_NULL(key_of)};
  if (ONE_IN(3)) it.gap_ns = milliseconds();
  if (!it.gap_ns || ONE_IN(16)) it.length_ns = milliseconds(), it.offset_ms = number(1);
  if (it.length_ns && ONE_IN(2)) it.slide_ns = milliseconds();
  if (ONE_IN(3)) it.lateness_ns = milliseconds();
  if (ONE_IN(4)) it.domain = number(2);
  if (!ONE_IN(3)) it.accumulator = spoil(&type), it.add = OR_NULL(add), it.merge = OR_NULL(merge);
  it.emit = OR_NULL(emit_window);
  if (ONE_IN(2)) it.on_late = process;
  return CALL(chain_add_window, chain, OR_NULL(&it));
}

static corepost_status emit_pair(corepost_context *context, void *state, const void *first,
                                 const void *second) {
  corepost_status status = callback(context, NULL, state);
  CHECK(first || second);
  if (first) touch_owning(first);
  if (second) touch_owning(second);
  return status ? status : corepost_emit(context, zeroes, 1);
}

static bool add_join(corepost_chain *chain, void *state) {
  corepost_type types[] = {owning_type("a"), owning_type("b")};
  corepost_join_options it = {sizeof it, name(), state, release, .upper_ms = event_time()};
  it.lower_ms = ONE_IN(4) ? event_time() : ~event_time();
  it.first_key = it.second_key = OR_NULL(key_of);
  it.first_type = spoil(&types[0]), it.second_type = spoil(&types[1]);
  it.keep_first = it.keep_second = OR_NULL(add);
  it.emit = OR_NULL(emit_pair);
  if (ONE_IN(2)) it.on_late = emit_pair;
  return CALL(chain_add_interval_join, chain, OR_NULL(&it));
}

static corepost_status timestamp(void *state, const corepost_record *record, int64_t *time) {
  *time = event_time();
  return callback(NULL, NULL, state);
}

static bool add_event_time(corepost_chain *chain, void *state) {
  corepost_watermark_options it;
  CHECK(CALL(watermark_options_init, &it, sizeof it));
  it.disorder_ns = milliseconds();
  it.records = number(4);
  if (ONE_IN(2)) it.period_ns = milliseconds();
  if (ONE_IN(4)) it.idle_timeout_ns = milliseconds();
  return CALL(chain_add_event_time, chain, OR_NULL(&it), OR_NULL(timestamp), state, release);
}

static corepost_status consume(void *state, const corepost_record *record) {
  corepost_record_is_object(record);
  return callback(NULL, NULL, state);
}

static bool add_side_sink(corepost_chain *chain, void *state) {
  return CALL(chain_add_side_sink, chain, name(), OR_NULL(consume), state, release);
}

/* A side record that nothing takes fails its task, so most calls here have no name. */
MOVE(emit_aside, 1) {
  const char *side = ONE_IN(3) ? name() : NULL;
  CALL(context_emit_side, any_context(), side, OR_NULL(zeroes), byte_count());
}

void add_stateful_stage(corepost_chain *chain) {
  static bool (*const others[])(corepost_chain *, void *) = {add_window, add_join, add_event_time,
                                                             add_side_sink};
  corepost_operator stage = new_operator(false);
  if (ONE_IN(3)) {
    add_keyed(chain, stage, "a");
  } else {
    settle(stage.state, others[below(COUNT(others))](chain, stage.state));
  }
}

static void push_some(corepost_chain *chain) {
  for (uint64_t records = below(12); records--;) {
    corepost_meta meta = COREPOST_META_NONE;
    meta.timestamp = event_time();
    meta.input = below(2);
    CALL(chain_push, chain, zeroes, below(9), &meta);
    if (ONE_IN(8)) CALL(chain_push_watermark, chain, below(20));
  }
}

/* Chance alone seldom changes state that a checkpoint has on loan, or restores it. */
MOVE(save_and_restore_state, 1) {
  if (!here.is_main || here.depth > 1) return;
  corepost_checkpoint *checkpoint = NULL;
  uint64_t kind = below(4);
  for (int run = 0; run < 2; run++) {
    corepost_chain *chain = NULL;
    corepost_pending_checkpoint *pending = NULL;
    corepost_operator stage = {sizeof stage, "a", lend(), .release = release};
    void *aside = lend();
    CALL(chain_from_input, NULL, &chain);
    settle(aside, add_side_sink(chain, aside));
    if (kind < 2) {
      add_keyed(chain, stage, ONE_IN(4) ? name() : "a");
    } else {
      settle(stage.state, (kind == 2 ? add_window : add_join)(chain, stage.state));
    }
    if (checkpoint) CALL(chain_restore, chain, checkpoint);
    keep(CHECKPOINT, checkpoint);
    CALL(chain_start, chain);
    push_some(chain);
    CALL(chain_snapshot, chain, 1, &pending);
    push_some(chain);
    if (!CALL(pending_checkpoint_wait, pending, COREPOST_NO_WAIT, &checkpoint)) checkpoint = NULL;
    keep(PENDING, pending);
    keep(CHAIN, chain);
  }
  keep(CHECKPOINT, checkpoint);
}
