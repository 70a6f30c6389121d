/* What the direct calls between C operators must not get round. */
#include "stream.h"

static corepost_status emit_carelessly(corepost_context *context, void *is_inline,
                                       const corepost_record *record) {
  FAILS(is_inline ? corepost_emit(context, "x", 1) : corepost_context_emit(context, "x", 1, NULL),
        FAILED, "the disk is full");
  return COREPOST_OK;
}

static corepost_status fail_to_write(corepost_context *context, void *state,
                                     const corepost_record *record) {
  return corepost_fail("the disk is full");
}

TEST(a_later_operators_failure_cannot_be_ignored) {
  for (int is_inline = 0; is_inline < 2; is_inline++) {
    corepost_operator first = named_operator("first", pass);
    corepost_chain *chain = input_chain(&first);
    OK(corepost_chain_add_flat_map(chain, emit_carelessly, is_inline ? chain : NULL, NULL));
    OK(corepost_chain_add_sink(chain, fail_to_write, NULL, NULL));
    OK(corepost_chain_start(chain));
    FAILS(push_word(chain, "a"), FAILED, "the disk is full");
    OK(corepost_chain_free(chain));
  }
}

static corepost_status go_idle_and_emit(corepost_context *context, void *state,
                                        const corepost_record *record) {
  OK(corepost_context_emit_idle(context, true));
  OK(corepost_emit(context, "a", 1));
  OK(corepost_emit(context, "b", 1));
  return corepost_context_end_input(context);
}

static corepost_status note_idle(corepost_context *context, void *state, bool idle) {
  note(idle ? "idle" : "active");
  return COREPOST_OK;
}

TEST(an_inline_emit_makes_an_idle_source_active) {
  corepost_chain *chain;
  corepost_operator source = named_operator("source", go_idle_and_emit);
  corepost_operator sink = {.size = sizeof sink, .process = note_record, .on_idle = note_idle};
  OK(corepost_chain_from_source(NULL, &source, &chain));
  OK(corepost_chain_add_operator(chain, &sink));
  OK(corepost_chain_run(chain));
  CHECK_TEXT(take_notes(), "idle active a b ");
  OK(corepost_chain_free(chain));
}

static corepost_status complete_at_once(void *state, const corepost_record *record,
                                        corepost_completer *completer) {
  OK(corepost_completer_push(completer, record->data, record->size));
  note("asked@%d", (int)record->meta->timestamp);
  return corepost_completer_finish(completer);
}

static corepost_status note_floor(corepost_context *context, void *state,
                                  const corepost_record *record) {
  note("%.*s@floor%u", TEXT(record), corepost_context_floor(context));
  return COREPOST_OK;
}

TEST(a_push_of_many_stops_where_an_async_operator_pauses) {
  corepost_chain *chain;
  corepost_async_options options;
  corepost_bytes records[] = {{"a", 1}, {"b", 1}, {"c", 1}};
  corepost_meta metas[] = {COREPOST_META_NONE, COREPOST_META_NONE, COREPOST_META_NONE};
  size_t accepted;
  metas[0].timestamp = 5, metas[1].timestamp = 6;
  OK(corepost_async_options_init(&options, sizeof options));
  options.capacity = 2;
  OK(corepost_chain_from_input(NULL, &chain));
  OK(corepost_chain_add_async(chain, &options, complete_at_once, NULL, NULL));
  OK(corepost_chain_add_sink(chain, note_floor, NULL, NULL));
  OK(corepost_chain_start(chain));
  FAILS(corepost_chain_push_many(chain, records, metas, 3, &accepted), WOULD_BLOCK, "");
  CHECK(accepted == 2);
  step_chain(chain);
  CHECK_TEXT(take_notes(), "asked@5 asked@6 a@floor2 b@floor2 ");
  OK(corepost_chain_free(chain));
}

static corepost_context *kept_context;

static corepost_status keep_context(corepost_context *context, void *state) {
  kept_context = context;
  return COREPOST_OK;
}

static void emit_on_release(void *state) {
  FAILS(corepost_emit(kept_context, "x", 1), WRONG_STATE, "callbacks");
  note("released");
}

TEST(the_last_operators_release_may_call_its_context) {
  corepost_operator only = named_operator("only", pass);
  only.open = keep_context, only.release = emit_on_release;
  corepost_chain *chain = input_chain(&only);
  OK(corepost_chain_start(chain));
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "released ");
}

static corepost_status emit_a_word(corepost_context *context, void *state, uint64_t checkpoint) {
  return corepost_emit(context, "last", 4);
}

TEST(a_finished_operator_may_emit_when_its_last_checkpoint_is_complete) {
  corepost_operator first = named_operator("first", pass);
  first.checkpoint_complete = emit_a_word;
  corepost_chain *chain = input_chain(&first);
  OK(corepost_chain_add_flat_map(chain, pass, NULL, NULL));
  OK(corepost_chain_start(chain));
  OK(corepost_chain_end_input(chain));
  OK(corepost_checkpoint_free(take_checkpoint(chain, 1)));
  OK(corepost_chain_checkpoint_complete(chain, 1));
  OK(corepost_chain_free(chain));
}
