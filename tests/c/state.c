/* Event time, keyed timers, snapshots and the async operator, on a chain that the test drives. */
#include "stream.h"

TEST(keys_hash_and_map_as_in_flink) {
  CHECK(corepost_hash_utf8("hello", 5) == 99162322);
  CHECK(corepost_hash_bytes("\xff", 1) == 30);
  CHECK(corepost_hash_int64(INT64_C(1) << 32) == 1);
  CHECK(corepost_default_max_parallelism(100) == 256);
  CHECK(corepost_key_group(0, 128) == 94 && corepost_key_subtask(0, 128, 4) == 2);
}

static int32_t hash_word(void *state, const corepost_record *word) {
  return corepost_hash_utf8(word->data, word->size);
}

static corepost_status set_timer(corepost_context *context, void *state,
                                 const corepost_record *word) {
  const corepost_meta *meta = word->meta;
  bool deletes = meta->timestamp < 0;
  return (deletes ? corepost_context_delete_timer : corepost_context_register_timer)(
      context, COREPOST_EVENT_TIME, deletes ? -meta->timestamp : meta->timestamp, word->data,
      word->size, meta->key_hash);
}

static corepost_status fire(corepost_context *context, void *state, corepost_time_domain domain,
                            int64_t time, const corepost_record *key) {
  CHECK(domain == COREPOST_EVENT_TIME && key->meta->key_hash == hash_word(NULL, key));
  return pass(context, state, key);
}

static corepost_status note_stamped(corepost_context *context, void *state,
                                    const corepost_record *record) {
  note("%.*s@%d", TEXT(record), (int)record->meta->timestamp);
  return COREPOST_OK;
}

static corepost_status note_watermark(corepost_context *context, void *state, int64_t time) {
  CHECK(corepost_context_watermark(context) == time);
  note("<%d>", (int)time);
  return COREPOST_OK;
}

static corepost_status note_idle(corepost_context *context, void *state, bool idle) {
  note(idle ? "idle" : "active");
  return COREPOST_OK;
}

static corepost_chain *timer_chain(const corepost_checkpoint *restored) {
  corepost_operator timers = named_operator("timers", set_timer),
                    sink = named_operator(NULL, note_stamped);
  timers.on_timer = fire;
  sink.on_watermark = note_watermark;
  sink.on_idle = note_idle;
  corepost_chain *chain;
  OK(corepost_chain_from_input(NULL, &chain));
  OK(corepost_chain_add_key_by(chain, hash_word, NULL, NULL));
  OK(corepost_chain_add_operator(chain, &timers));
  OK(corepost_chain_add_operator(chain, &sink));
  if (restored) OK(corepost_chain_restore(chain, restored));
  OK(corepost_chain_start(chain));
  return chain;
}

static void push_at(corepost_chain *chain, const char *word, int64_t timestamp) {
  corepost_meta meta = COREPOST_META_NONE;
  meta.timestamp = timestamp;
  OK(corepost_chain_push(chain, word, strlen(word), &meta));
}

static corepost_status merge_part(void *user, int32_t key_group, const corepost_checkpoint *part) {
  corepost_checkpoint **merged = user;
  note("%d", key_group);
  FAILS(corepost_checkpoint_free((corepost_checkpoint *)part), WRONG_STATE, "borrowed");
  return *merged ? corepost_checkpoint_merge(*merged, part)
                 : corepost_checkpoint_clone(part, merged);
}

TEST(keyed_timers_fire_before_their_watermark_and_survive_a_checkpoint_by_key_group) {
  corepost_chain *chain = timer_chain(NULL);
  push_at(chain, "c", 30);
  push_at(chain, "a", 10);
  push_at(chain, "b", 20);
  push_at(chain, "gone", 5);
  push_at(chain, "gone", -5);
  OK(corepost_chain_push_watermark(chain, 15));
  OK(corepost_chain_push_idle(chain, true));
  CHECK_TEXT(take_notes(), "a@10 <15> idle ");

  corepost_checkpoint *whole = take_checkpoint(chain, 1), *merged = NULL;
  OK(corepost_chain_free(chain));
  OK(corepost_checkpoint_split(whole, merge_part, &merged));
  char groups[16];
  uint32_t b = corepost_key_group('b', 128), c = corepost_key_group('c', 128);
  snprintf(groups, sizeof groups, "%u %u ", b < c ? b : c, b < c ? c : b);
  CHECK_TEXT(take_notes(), groups);
  FAILS(corepost_checkpoint_merge(merged, merged), INVALID_ARGUMENT, "itself");

  chain = timer_chain(merged);
  OK(corepost_chain_push_watermark(chain, 40));
  CHECK_TEXT(take_notes(), "b@20 c@30 <40> ");
  OK(corepost_chain_free(chain));
  OK(corepost_checkpoint_free(whole));
  OK(corepost_checkpoint_free(merged));
}

static corepost_status defer(corepost_context *context, void *deferred,
                             corepost_snapshot_writer *writer) {
  corepost_subtask own;
  OK(corepost_context_subtask(context, &own, sizeof own));
  CHECK(own.index == 1 && own.parallelism == 2 && own.first_key_group == 4 &&
        own.end_key_group == 8);
  FAILS(corepost_snapshot_writer_append_keyed(writer, 3, "x", 1), INVALID_ARGUMENT, "key group 3");
  OK(corepost_snapshot_writer_append(writer, "pla", 3));
  OK(corepost_snapshot_writer_defer(writer, deferred));
  FAILS(corepost_snapshot_writer_append(writer, "x", 1), WRONG_STATE, "deferred");
  return COREPOST_OK;
}

static void *finish_snapshot(void *writer) {
  OK(corepost_snapshot_writer_append(writer, "in", 2));
  OK(corepost_snapshot_writer_append_keyed(writer, 5, "keyed", 5));
  OK(corepost_snapshot_writer_finish(writer));
  OK(corepost_snapshot_writer_free(writer));
  return NULL;
}

static corepost_status note_group(void *user, uint32_t group, const void *data, size_t size) {
  note("%u=%.*s", group, (int)size, (const char *)data);
  return COREPOST_OK;
}

static corepost_status note_saved(corepost_context *context, void *state,
                                  const corepost_snapshot *saved) {
  const void *data;
  size_t size;
  if (!saved) return COREPOST_OK;
  OK(corepost_snapshot_state(saved, &data, &size));
  note("%.*s", (int)size, (const char *)data);
  return corepost_snapshot_each_key_group(saved, note_group, NULL);
}

static corepost_chain *saving_chain(const char *name, corepost_snapshot_writer **deferred) {
  corepost_operator saver = named_operator(name, pass);
  saver.state = deferred, saver.snapshot = defer, saver.initialize = note_saved;
  corepost_chain *chain = input_chain(&saver);
  OK(corepost_chain_set_subtask(chain, 1, 2, 8));
  return chain;
}

static void note_operator(void *user, const char *name, size_t parallelism) {
  note("%s*%zu", name, parallelism);
}

TEST(a_snapshot_can_be_finished_or_declined_later_and_is_restored_by_name) {
  corepost_snapshot_writer *writer;
  corepost_pending_checkpoint *first, *second;
  corepost_checkpoint *checkpoint;
  corepost_chain *chain = saving_chain("saver", &writer);
  OK(corepost_chain_start(chain));
  OK(corepost_chain_snapshot(chain, 1, &first));
  OK(corepost_snapshot_writer_decline(writer, "disk full"));
  OK(corepost_snapshot_writer_free(writer));
  FAILS(corepost_pending_checkpoint_wait(first, 0, &checkpoint), DECLINED, "disk full");

  OK(corepost_chain_snapshot(chain, 2, &second));
  CHECK(corepost_snapshot_writer_checkpoint(writer) == 2);
  FAILS(corepost_pending_checkpoint_wait(second, 0, &checkpoint), TIMED_OUT, "");
  on_other_thread(finish_snapshot, writer);
  OK(corepost_pending_checkpoint_wait(second, 0, &checkpoint));
  OK(corepost_checkpoint_each_operator(checkpoint, note_operator, NULL));
  OK(corepost_chain_free(chain));

  chain = saving_chain("saver", &writer);
  OK(corepost_chain_restore(chain, checkpoint));
  OK(corepost_chain_start(chain));
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "saver*1 plain 5=keyed ");

  chain = saving_chain("renamed", &writer);
  FAILS(corepost_chain_restore(chain, checkpoint), BAD_CHECKPOINT, "saver");
  OK(corepost_checkpoint_remove(checkpoint, "saver"));
  OK(corepost_chain_restore(chain, checkpoint));
  OK(corepost_chain_free(chain));
  OK(corepost_checkpoint_free(checkpoint));
  OK(corepost_pending_checkpoint_free(first));
  OK(corepost_pending_checkpoint_free(second));
}

static corepost_status keep_completer(void *completers, const corepost_record *record,
                                      corepost_completer *completer) {
  ((corepost_completer **)completers)[record->meta->timestamp] = completer;
  return corepost_completer_push(completer, record->data, record->size);
}

static void *complete(void *completer) {
  OK(corepost_completer_finish(completer));
  return NULL;
}

TEST(async_results_leave_in_order_or_as_they_complete) {
  for (uint32_t ordered = 0; ordered <= 1; ordered++) {
    corepost_completer *completers[3];
    corepost_async_options options;
    corepost_chain *chain;
    OK(corepost_async_options_init(&options, sizeof options));
    options.capacity = 2, options.ordered = ordered;
    OK(corepost_chain_from_input(NULL, &chain));
    OK(corepost_chain_add_async(chain, &options, keep_completer, completers, NULL));
    OK(corepost_chain_add_sink(chain, note_stamped, NULL, NULL));
    OK(corepost_chain_start(chain));
    push_at(chain, "slow", 0);
    push_at(chain, "quick", 1);
    FAILS(push_word(chain, "third"), WOULD_BLOCK, "");
    for (int i = 1; i >= 0; i--) {
      on_other_thread(complete, completers[i]);
      step_chain(chain);
    }
    CHECK_TEXT(take_notes(), ordered ? "slow@0 quick@1 " : "quick@1 slow@0 ");

    push_at(chain, "third", 2);
    OK(corepost_completer_fail(completers[2], "no route"));
    FAILS(corepost_chain_step(chain, 9, COREPOST_FOREVER, NULL, NULL), FAILED, "no route");
    OK(corepost_chain_free(chain));
  }
}
