/* Misuse of chains and of operators' contexts. */
#include "stream.h"

TEST(a_stage_that_is_refused_leaves_the_chain_and_its_state_alone) {
  corepost_operator a = named_operator("a", pass), blank = named_operator("blank", NULL);
  corepost_chain *chain = input_chain(&a), *other;
  a.release = blank.release = note_release;
  FAILS(corepost_chain_add_operator(chain, &a), INVALID_ARGUMENT, "used twice");
  FAILS(corepost_chain_add_operator(chain, &blank), INVALID_ARGUMENT, "process is null");
  FAILS(corepost_chain_add_operator(chain, NULL), INVALID_ARGUMENT, "null");
  FAILS(corepost_chain_add_map(chain, NULL, "map", note_release), INVALID_ARGUMENT, "map is null");
  corepost_mailbox_options options = options_with_capacity(0);
  FAILS(corepost_chain_from_source(&options, &a, &other), INVALID_ARGUMENT, "capacity");
  FAILS(push_word(chain, "early"), WRONG_STATE, "not started");

  for (int i = 2; i < COREPOST_MAX_OPERATORS; i++)
    OK(corepost_chain_add_flat_map(chain, pass, NULL, NULL));
  OK(corepost_chain_add_sink(chain, note_record, NULL, NULL));
  FAILS(corepost_chain_add_flat_map(chain, pass, "more", note_release), INVALID_ARGUMENT,
        "at most");
  FAILS(corepost_chain_add_outputs(chain), WRONG_STATE, "already ends");
  OK(corepost_chain_start(chain));
  FAILS(corepost_chain_add_flat_map(chain, pass, "late", note_release), WRONG_STATE, "built");
  OK(push_word(chain, "through"));
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "through ");
}

static struct {
  corepost_chain *chain;
  corepost_context *context;
} kept;

static void *intrude(void *unused) {
  FAILS(corepost_emit(kept.context, "x", 1), WRONG_THREAD, "another thread");
  FAILS(corepost_context_pause_input(kept.context), WRONG_THREAD, "another thread");
  FAILS(push_word(kept.chain, "x"), WRONG_THREAD, "another thread");
  FAILS(corepost_chain_free(kept.chain), WRONG_THREAD, "another thread");
  return NULL;
}

static corepost_status misbehave(corepost_context *context, void *state,
                                 const corepost_record *record) {
  corepost_object *object;
  kept.context = context;
  on_other_thread(intrude, NULL);
  FAILS(push_word(kept.chain, "x"), WRONG_STATE, "in use");
  FAILS(corepost_chain_free(kept.chain), WRONG_STATE, "in use");
  FAILS(corepost_emit(NULL, "x", 1), INVALID_ARGUMENT, "context is null");
  FAILS(corepost_emit(context, NULL, 1), INVALID_ARGUMENT, "data is null");
  FAILS(corepost_context_suspend(context), WRONG_STATE, "mailbox's");
  FAILS(corepost_context_end_input(context), WRONG_STATE, "no source");
  FAILS(corepost_context_register_timer(context, 2, 0, "k", 1, 0), INVALID_ARGUMENT, "domain");
  FAILS(corepost_record_retain(record, &object), INVALID_ARGUMENT, "not an object");
  return pass(context, state, record);
}

static void misbehave_on_release(void *state) {
  FAILS(corepost_emit(kept.context, "x", 1), WRONG_STATE, "callbacks");
  FAILS(corepost_chain_free(kept.chain), WRONG_STATE, "in use");
  note("released");
}

TEST(a_context_works_only_in_its_chains_callbacks) {
  corepost_operator a = named_operator("a", misbehave);
  a.release = misbehave_on_release;
  start_noting(kept.chain = input_chain(&a));
  OK(push_word(kept.chain, "fine"));
  FAILS(corepost_emit(kept.context, "stale", 5), WRONG_STATE, "callbacks");
  FAILS(corepost_context_emit_watermark(kept.context, 1), WRONG_STATE, "callbacks");
  OK(corepost_chain_free(kept.chain));
  CHECK_TEXT(take_notes(), "fine released ");

  fixture f;
  open_fixture(&f, NULL);
  FAILS(corepost_emit(f.context, "x", 1), WRONG_STATE, "operator's");
  close_fixture(&f);
}

static corepost_status try_to_emit(corepost_context *context, void *state) {
  FAILS(corepost_emit(context, "x", 1), CLOSED, "cannot emit");
  note("refused");
  return COREPOST_OK;
}

static corepost_status emit_in_snapshot(corepost_context *context, void *state,
                                        corepost_snapshot_writer *writer) {
  FAILS(corepost_snapshot_writer_free(writer), WRONG_STATE, "borrowed");
  return try_to_emit(context, state);
}

TEST(nothing_is_emitted_in_a_snapshot_after_finish_or_in_close) {
  corepost_operator a = named_operator("a", pass);
  a.snapshot = emit_in_snapshot;
  a.close = try_to_emit;
  corepost_chain *chain = input_chain(&a);
  corepost_sender *sender;
  start_noting(chain);
  OK(corepost_chain_sender(chain, "a", COREPOST_NORMAL, &sender));
  OK(corepost_checkpoint_free(take_checkpoint(chain, 1)));
  OK(push_word(chain, "between"));
  OK(corepost_chain_end_input(chain));
  FAILS(post_word(sender, "late"), CLOSED, "closed");
  OK(corepost_chain_close(chain));
  CHECK_TEXT(take_notes(), "refused between refused ");
  OK(corepost_chain_free(chain));
  OK(corepost_sender_free(sender));
}
