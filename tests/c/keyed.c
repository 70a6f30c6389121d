/* Keyed state, operators' lists, event time, windows, joins and side outputs. A word's key is its
 * first letter, and its time is the number after that. */
#include "stream.h"

enum { COUNTS, TIMES, BY_TIME };

static const corepost_type number = {.size = sizeof number, .format = "i64", .value_size = 8};

static corepost_status first_letter(void *state, const corepost_record *word, corepost_key *key) {
  *key = (corepost_key){word->data, 1, corepost_hash_utf8(word->data, 1)};
  return COREPOST_OK;
}

static int64_t time_of(const corepost_record *word) {
  int64_t time = 0;
  for (size_t i = 1; i < word->size; i++) time = 10 * time + ((const char *)word->data)[i] - '0';
  return time;
}

static corepost_status find_time(void *state, const corepost_record *word, int64_t *time) {
  *time = time_of(word);
  return COREPOST_OK;
}

static corepost_status remember(corepost_context *context, void *state,
                                const corepost_record *word) {
  void *value;
  corepost_key key;
  const int64_t time = time_of(word);
  OK(corepost_value_change(context, COUNTS, true, &value));
  ++*(int64_t *)value;
  OK(corepost_list_push(context, TIMES, &time));
  OK(corepost_map_change(context, BY_TIME, word->data, word->size, &value));
  *(int64_t *)value += time;
  OK(corepost_context_key(context, &key));
  CHECK(key.hash == word->meta->key_hash);
  return corepost_context_register_timer(context, COREPOST_EVENT_TIME, 10, key.data, key.size,
                                         key.hash);
}

static bool is_not_three(void *user, void *time) { return *(int64_t *)time != 3; }

static corepost_status note_time(void *context, const void *time) {
  FAILS(corepost_state_clear(context, TIMES), WRONG_STATE, "being visited");
  note("%d", (int)*(const int64_t *)time);
  return COREPOST_OK;
}

static corepost_status note_field(void *user, const void *field, size_t size, const void *sum) {
  note("%.*s=%d", (int)size, (const char *)field, (int)*(const int64_t *)sum);
  return COREPOST_OK;
}

static corepost_status tell(corepost_context *context, void *state, void *user) {
  const void *value;
  OK(corepost_value_get(context, COUNTS, &value));
  note("count=%d", value ? (int)*(const int64_t *)value : 0);
  OK(corepost_list_retain(context, TIMES, is_not_three, NULL));
  OK(corepost_list_each(context, TIMES, note_time, context));
  OK(corepost_map_remove(context, BY_TIME, "a3", 2));
  OK(corepost_map_get(context, BY_TIME, "a3", 2, &value));
  CHECK(!value);
  OK(corepost_map_each(context, BY_TIME, note_field, NULL));
  FAILS(corepost_value_get(context, TIMES, &value), INVALID_ARGUMENT, "no Value state");
  FAILS(corepost_state_clear(context, 3), INVALID_ARGUMENT, "no state 3");
  return corepost_state_clear(context, COUNTS);
}

static corepost_status tell_at_timer(corepost_context *context, void *state,
                                     corepost_time_domain domain, int64_t time,
                                     const corepost_record *key) {
  return tell(context, state, NULL);
}

static corepost_status tell_of_a(corepost_context *context, void *state) {
  const corepost_key a = {"a", 1, 'a'};
  FAILS(corepost_state_clear(context, COUNTS), WRONG_STATE, "no current key");
  return corepost_context_with_key(context, &a, tell, NULL);
}

static corepost_status note_second(corepost_context *context, void *state,
                                   const corepost_record *word) {
  return note_record(context, "second:", word);
}

static corepost_status add_memory(corepost_chain *chain, const corepost_type *type) {
  const corepost_state_options states[] = {
      {.size = sizeof *states, .name = "counts", .kind = COREPOST_VALUE_STATE, .type = type},
      {.size = sizeof *states, .name = "times", .kind = COREPOST_LIST_STATE, .type = &number},
      {.size = sizeof *states,
       .name = "by time",
       .kind = COREPOST_MAP_STATE,
       .type = &number,
       .time_to_live_ns = 10 * PATIENCE}};
  const corepost_keyed_options options = {.size = sizeof options,
                                          .key = first_letter,
                                          .states = states,
                                          .state_count = COUNT(states),
                                          .process_second = note_second};
  corepost_operator memory = named_operator("memory", remember);
  memory.on_timer = tell_at_timer;
  memory.end_input = tell_of_a;
  return corepost_chain_add_keyed(chain, &memory, &options);
}

static corepost_chain *new_chain(void) {
  corepost_chain *chain;
  OK(corepost_chain_from_input(NULL, &chain));
  return chain;
}

static void push_from(corepost_chain *chain, const char *word, uint32_t input) {
  corepost_meta meta = COREPOST_META_NONE;
  meta.input = input;
  OK(corepost_chain_push(chain, word, strlen(word), &meta));
}

TEST(keyed_state_is_saved_and_serves_records_timers_and_any_key) {
  corepost_chain *first = new_chain(), *second = new_chain(), *third = new_chain();
  OK(add_memory(first, &number));
  start_noting(first);
  OK(push_word(first, "a1"));
  OK(push_word(first, "a3"));
  corepost_checkpoint *saved = take_checkpoint(first, 1);

  OK(add_memory(second, &number));
  OK(corepost_chain_restore(second, saved));
  OK(corepost_chain_start(second));
  OK(push_word(second, "a1"));
  push_from(second, "b2", 1);
  OK(corepost_chain_push_watermark(second, 10));
  CHECK_TEXT(take_notes(), "second:b2 count=3 1 1 a1=2 ");
  OK(corepost_chain_end_input(second));
  CHECK_TEXT(take_notes(), "count=0 1 1 a1=2 ");

  const corepost_type other = {.size = sizeof other, .format = "count/2", .value_size = 100};
  OK(add_memory(third, &other));
  OK(corepost_chain_restore(third, saved));
  FAILS(corepost_chain_start(third), BAD_CHECKPOINT, "\"i64\", which \"count/2\" cannot read");
  OK(corepost_checkpoint_free(saved));
  OK(corepost_chain_free(first));
  OK(corepost_chain_free(second));
  OK(corepost_chain_free(third));
}

/* The key is in a buffer that the next call writes over. */
static corepost_status copied_letter(void *state, const corepost_record *word, corepost_key *key) {
  static char letter;
  letter = *(const char *)word->data;
  *key = (corepost_key){&letter, 1, corepost_hash_utf8(&letter, 1)};
  return COREPOST_OK;
}

static corepost_status emit_rest_and_note_key(corepost_context *context, void *state,
                                              const corepost_record *word) {
  corepost_key key;
  OK(corepost_emit(context, (const char *)word->data + 1, word->size - 1));
  OK(corepost_context_key(context, &key));
  note("key=%.*s", TEXT(&key));
  return COREPOST_OK;
}

TEST(the_current_key_outlasts_the_next_call_of_its_function) {
  corepost_chain *chain = new_chain();
  const corepost_keyed_options options = {.size = sizeof options, .key = copied_letter};
  const corepost_operator first = named_operator("first", emit_rest_and_note_key),
                          second = named_operator("second", emit_rest_and_note_key);
  OK(corepost_chain_add_keyed(chain, &first, &options));
  OK(corepost_chain_add_keyed(chain, &second, &options));
  start_noting(chain);
  OK(push_word(chain, "abc"));
  CHECK_TEXT(take_notes(), "c key=b key=a ");
  OK(corepost_chain_free(chain));
}

TEST(a_type_that_could_not_be_saved_is_refused) {
  corepost_chain *chain = new_chain();
  corepost_type type = number;
  type.destroy = free;
  FAILS(add_memory(chain, &type), INVALID_ARGUMENT, "needs copy, encode and decode");
  type = number, type.alignment = 3;
  FAILS(add_memory(chain, &type), INVALID_ARGUMENT, "alignment out of range");
  FAILS(add_memory(chain, NULL), INVALID_ARGUMENT, "type is null");
  OK(corepost_chain_free(chain));
}

static corepost_status save_items(corepost_context *context, void *state,
                                  corepost_snapshot_writer *writer) {
  OK(corepost_snapshot_writer_add_item(writer, "split", COREPOST_SHARING_SPLIT, "text", "x", 1));
  FAILS(corepost_snapshot_writer_add_item(writer, "split", COREPOST_SHARING_SPLIT, "other", "y", 1),
        INVALID_ARGUMENT, "another format");
  return corepost_snapshot_writer_add_item(writer, "split", COREPOST_SHARING_SPLIT, "text", "z", 1);
}

static corepost_status note_item(void *user, const char *format, const void *data, size_t size) {
  note("%s:%.*s", format, (int)size, (const char *)data);
  return COREPOST_OK;
}

TEST(an_operators_list_is_saved) {
  corepost_operator lister = named_operator("lister", pass);
  lister.snapshot = save_items;
  corepost_chain *chain = input_chain(&lister);
  start_noting(chain);
  corepost_checkpoint *saved = take_checkpoint(chain, 1);
  const corepost_snapshot *snapshot;
  OK(corepost_checkpoint_snapshot(saved, "lister", 0, &snapshot));
  OK(corepost_snapshot_each_item(snapshot, "split", note_item, NULL));
  OK(corepost_snapshot_each_item(snapshot, "absent", note_item, NULL));
  CHECK_TEXT(take_notes(), "text:x text:z ");
  OK(corepost_checkpoint_free(saved));
  OK(corepost_chain_free(chain));
}

/* A chain whose watermark follows each word's time. */
static corepost_chain *timed_chain(void) {
  corepost_chain *chain = new_chain();
  corepost_watermark_options rule;
  OK(corepost_watermark_options_init(&rule, sizeof rule));
  rule.records = 1;
  OK(corepost_chain_add_event_time(chain, &rule, find_time, NULL, NULL));
  return chain;
}

static corepost_status add_time(void *state, void *sum, const corepost_record *word) {
  *(int64_t *)sum += word->meta->timestamp;
  return COREPOST_OK;
}

static corepost_status emit_window(corepost_context *context, void *state,
                                   const corepost_window *window) {
  note("%d..%d", (int)window->start, (int)window->end);
  if (window->accumulator) note("%d", (int)*(const int64_t *)window->accumulator);
  for (size_t i = 0; i < window->record_count; i++) note("%.*s", TEXT(&window->records[i]));
  return corepost_emit(context, window->key->data, window->key->size);
}

static corepost_status emit_late(corepost_context *context, void *state,
                                 const corepost_record *word) {
  return corepost_context_emit_side(context, "late", word->data, word->size);
}

static corepost_status note_late(void *state, const corepost_record *word) {
  note("late:%.*s@%d", TEXT(word), (int)word->meta->timestamp);
  return COREPOST_OK;
}

static const corepost_window_options tens = {.size = sizeof tens,
                                             .name = "tens",
                                             .key = first_letter,
                                             .length_ns = 10 * MILLISECOND,
                                             .emit = emit_window,
                                             .on_late = emit_late};

TEST(windows_keep_an_accumulator_or_their_records) {
  for (int sums = 0; sums < 2; sums++) {
    corepost_chain *chain = timed_chain();
    corepost_window_options options = tens;
    if (sums) options.accumulator = &number, options.add = add_time;
    OK(corepost_chain_add_window(chain, &options));
    OK(corepost_chain_add_side_sink(chain, "late", note_late, NULL, NULL));
    start_noting(chain);
    const char *words[] = {"a2", "a5", "b11", "a7"};
    for (size_t i = 0; i < COUNT(words); i++) OK(push_word(chain, words[i]));
    OK(corepost_chain_end_input(chain));
    CHECK_TEXT(take_notes(),
               sums ? "0..10 7 a late:a7@7 10..20 11 b " : "0..10 a2 a5 a late:a7@7 10..20 b11 b ");
    OK(corepost_chain_free(chain));
  }
}

static corepost_status refuse_the_second(void *value) {
  static int made;
  return ++made == 2 ? corepost_fail("no second one") : COREPOST_OK;
}

TEST(an_accumulator_that_cannot_be_made_fails_its_own_record) {
  corepost_chain *chain = timed_chain();
  corepost_type type = number;
  corepost_window_options options = tens;
  type.create = refuse_the_second;
  options.accumulator = &type, options.add = add_time;
  OK(corepost_chain_add_window(chain, &options));
  start_noting(chain);
  OK(push_word(chain, "a2"));
  FAILS(push_word(chain, "b3"), FAILED, "no second one");
  OK(corepost_chain_free(chain));
}

TEST(windows_that_make_no_sense_are_refused_and_keep_their_state) {
  corepost_chain *chain = new_chain();
  corepost_window_options options = tens;
  options.state = "state", options.release = note_release;
  options.gap_ns = MILLISECOND;
  FAILS(corepost_chain_add_window(chain, &options), INVALID_ARGUMENT, "or a gap");
  options.length_ns = 0, options.accumulator = &number, options.add = add_time;
  FAILS(corepost_chain_add_window(chain, &options), INVALID_ARGUMENT, "merge is null");
  options.gap_ns = 0, options.length_ns = 1;
  FAILS(corepost_chain_add_window(chain, &options), INVALID_ARGUMENT,
        "whole number of milliseconds");
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "");
}

static corepost_status keep_time(void *state, void *value, const corepost_record *word) {
  return find_time(state, word, value);
}

static corepost_status note_pair(corepost_context *context, void *state, const void *first,
                                 const void *second) {
  note("%d&%d", first ? (int)*(const int64_t *)first : -1,
       second ? (int)*(const int64_t *)second : -1);
  return COREPOST_OK;
}

TEST(an_interval_join_pairs_the_records_of_two_inputs) {
  corepost_chain *chain = timed_chain();
  corepost_join_options options = {.size = sizeof options,
                                   .name = "join",
                                   .lower_ms = 4,
                                   .upper_ms = 3,
                                   .first_key = first_letter,
                                   .first_type = &number,
                                   .keep_first = keep_time,
                                   .second_key = first_letter,
                                   .second_type = &number,
                                   .keep_second = keep_time,
                                   .emit = note_pair,
                                   .on_late = note_pair};
  FAILS(corepost_chain_add_interval_join(chain, &options), INVALID_ARGUMENT, "lower bound");
  options.lower_ms = 0;
  OK(corepost_chain_add_interval_join(chain, &options));
  start_noting(chain);
  push_from(chain, "a1", 0);
  push_from(chain, "b2", 1);
  push_from(chain, "a4", 1);
  push_from(chain, "a5", 1);
  push_from(chain, "a2", 0);
  CHECK_TEXT(take_notes(), "1&4 2&-1 ");
  OK(corepost_chain_free(chain));
}
