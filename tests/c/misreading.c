/* Keyed state is refused to a key of another subtask and to another type, and holds still during a
 * callback. A record is its own key. */
#include "stream.h"

enum { VALUE, LIST, MAP };

static const int64_t one = 1;
static uint64_t clock_now;

static uint64_t read_clock(void *user) { return clock_now; }

static corepost_status whole_record(void *state, const corepost_record *word, corepost_key *key) {
  *key = (corepost_key){word->data, word->size, corepost_hash_utf8(word->data, word->size)};
  return COREPOST_OK;
}

/* Its states live for a second. */
static corepost_chain *keyed_chain(corepost_operator stage, const char *key_format, size_t size) {
  const corepost_type type = {.size = sizeof type, .format = "number/1", .value_size = size};
  corepost_state_options states[] = {{.name = "value", .kind = COREPOST_VALUE_STATE},
                                     {.name = "list", .kind = COREPOST_LIST_STATE},
                                     {.name = "map", .kind = COREPOST_MAP_STATE}};
  for (corepost_state_options *it = states; it < states + COUNT(states); it++)
    it->size = sizeof *it, it->type = &type, it->time_to_live_ns = 1000 * MILLISECOND;
  const corepost_keyed_options keyed = {.size = sizeof keyed,
                                        .key = whole_record,
                                        .key_format = key_format,
                                        .states = states,
                                        .state_count = COUNT(states)};
  corepost_mailbox_options options = options_with_capacity(16);
  corepost_chain *chain;
  options.clock = read_clock;
  OK(corepost_chain_from_input(&options, &chain));
  OK(corepost_chain_add_keyed(chain, &stage, &keyed));
  return chain;
}

static corepost_status count_item(void *count, const void *value) {
  return ++*(int *)count, COREPOST_OK;
}

static corepost_status count_field(void *count, const void *field, size_t size, const void *value) {
  return count_item(count, value);
}

static bool keep_item(void *user, void *value) { return true; }

static corepost_status set_timer(corepost_context *context, void *state,
                                 const corepost_record *word) {
  return corepost_context_register_timer(context, COREPOST_EVENT_TIME, 10, word->data, word->size,
                                         word->meta->key_hash);
}

/* Notes how many of its calls were refused. */
static corepost_status use_everything(corepost_context *context, void *state,
                                      const corepost_record *word) {
  const void *found;
  void *changed;
  int count = 0, refused = 0;
#define USE(call) refused += (call) && strstr(corepost_last_error(), "has come to subtask")
  USE(corepost_value_get(context, VALUE, &found));
  USE(corepost_value_change(context, VALUE, false, &changed));
  USE(corepost_list_each(context, LIST, count_item, &count));
  USE(corepost_list_retain(context, LIST, keep_item, NULL));
  USE(corepost_map_get(context, MAP, "f", 1, &found));
  USE(corepost_map_each(context, MAP, count_field, &count));
  USE(corepost_map_remove(context, MAP, "f", 1));
  for (size_t each = VALUE; each <= MAP; each++) USE(corepost_state_clear(context, each));
  USE(corepost_value_change(context, VALUE, true, &changed));
  USE(corepost_list_push(context, LIST, &one));
  USE(corepost_map_change(context, MAP, "f", 1, &changed));
  USE(set_timer(context, state, word));
  USE(corepost_context_delete_timer(context, COREPOST_EVENT_TIME, 10, word->data, word->size,
                                    word->meta->key_hash));
  note("%d", refused);
  return COREPOST_OK;
}

TEST(only_the_subtask_that_owns_a_key_can_use_its_state_and_timers) {
  for (size_t index = 0; index < 2; index++) {
    corepost_chain *chain = keyed_chain(named_operator("keyed", use_everything), NULL, 8);
    OK(corepost_chain_set_subtask(chain, index, 2, 128));
    OK(corepost_chain_start(chain));
    OK(push_word(chain, "a"));
    corepost_chain_free(chain);
  }
  CHECK_TEXT(take_notes(), "15 0 ");
}

static corepost_status fill(corepost_context *context, void *state, const corepost_record *word) {
  void *value;
  OK(corepost_value_change(context, VALUE, true, &value));
  OK(corepost_map_change(context, MAP, "f", 1, &value));
  return corepost_list_push(context, LIST, &one);
}

/* Notes how many states hold something, before and after a second has passed. */
static corepost_status look_twice(corepost_context *context, void *state, void *user) {
  for (int look = 0; look < 2; look++) {
    const void *value, *field;
    int count = 0;
    clock_now += look * 1000 * MILLISECOND;
    OK(corepost_value_get(context, VALUE, &value));
    OK(corepost_map_get(context, MAP, "f", 1, &field));
    OK(corepost_list_each(context, LIST, count_item, &count));
    note("%d", count + !!value + !!field);
  }
  return COREPOST_OK;
}

static corepost_status fill_and_look(corepost_context *context, void *state,
                                     const corepost_record *word) {
  OK(fill(context, state, word));
  return word->size == 1 ? set_timer(context, state, word) : look_twice(context, state, NULL);
}

static corepost_status look_at_timer(corepost_context *context, void *state,
                                     corepost_time_domain domain, int64_t time,
                                     const corepost_record *key) {
  return look_twice(context, state, NULL);
}

static corepost_status look_with_key(corepost_context *context, void *state) {
  const corepost_key key = {"b", 1, corepost_hash_utf8("b", 1)};
  OK(corepost_context_with_key(context, &key, look_twice, NULL));
  return corepost_context_with_key(context, &key, look_twice, NULL);
}

TEST(nothing_expires_during_a_record_a_timer_or_with_key) {
  corepost_operator stage = named_operator("keyed", fill_and_look);
  stage.on_timer = look_at_timer;
  stage.end_input = look_with_key;
  corepost_chain *chain = keyed_chain(stage, NULL, 8);
  OK(corepost_chain_start(chain));
  OK(push_word(chain, "record"));
  CHECK_TEXT(take_notes(), "3 3 ");
  OK(push_word(chain, "a"));
  OK(corepost_chain_push_watermark(chain, 10));
  CHECK_TEXT(take_notes(), "3 3 ");
  corepost_chain_free(chain);

  stage.process = fill;
  chain = keyed_chain(stage, NULL, 8);
  OK(corepost_chain_start(chain));
  OK(push_word(chain, "b"));
  OK(corepost_chain_end_input(chain));
  CHECK_TEXT(take_notes(), "3 3 0 0 ");
  corepost_chain_free(chain);
}

/* Starts a chain of this key format and size from what one of "word/1" and 8 has saved. */
static corepost_status restore_as(corepost_process_fn process, const char *format, size_t size) {
  corepost_chain *before = keyed_chain(named_operator("keyed", process), "word/1", 8);
  corepost_chain *now = keyed_chain(named_operator("keyed", process), format, size);
  OK(corepost_chain_start(before));
  OK(push_word(before, "a"));
  corepost_checkpoint *saved = take_checkpoint(before, 1);
  OK(corepost_chain_restore(now, saved));
  OK(corepost_checkpoint_free(saved));
  corepost_chain_free(before);
  const corepost_status status = corepost_chain_start(now);
  corepost_chain_free(now);
  return status;
}

TEST(timers_of_another_key_format_and_plain_values_of_another_size_are_refused) {
  OK(restore_as(set_timer, "word/1", 8));
  FAILS(restore_as(set_timer, "word/2", 8), BAD_CHECKPOINT, "but as \"bytes<word/1>\"");
  OK(restore_as(fill, "word/1", 8));
  FAILS(restore_as(fill, "word/1", 4), BAD_CHECKPOINT, "is stored as 8 bytes, but is now 4 bytes");
}
