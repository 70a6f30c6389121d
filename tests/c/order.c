/* Operators that call each other directly keep the order of events too. */
#include "stream.h"

enum { TIMERS = 1000 };
static int fired;

static corepost_status emit_around_a_watermark(corepost_context *context, void *state,
                                               const corepost_record *record) {
  OK(corepost_emit(context, "0", 1));
  OK(corepost_context_emit_watermark(context, 50));
  return corepost_emit(context, "1", 1);
}

static corepost_status emit_twice(corepost_context *context, void *state,
                                  const corepost_record *record) {
  OK(corepost_emit(context, "0", 1));
  return corepost_emit(context, "1", 1);
}

static corepost_status set_timers(corepost_context *context, void *state,
                                  const corepost_record *record) {
  note("fired=%d", fired);
  for (int key = 0; key < TIMERS && *(const char *)record->data == '0'; key++)
    OK(corepost_context_register_timer(context, COREPOST_EVENT_TIME, 10, &key, sizeof key, key));
  return COREPOST_OK;
}

static corepost_status count_timer(corepost_context *context, void *state,
                                   corepost_time_domain domain, int64_t time,
                                   const corepost_record *key) {
  fired++;
  return COREPOST_OK;
}

static int64_t timestamp;

static corepost_status next_time(void *state, const corepost_record *record, int64_t *time) {
  *time = timestamp;
  return COREPOST_OK;
}

/* `first`, event time unless that emits its own watermarks, a plain stage, and the timers. */
static corepost_chain *with_timers(corepost_process_fn first) {
  const corepost_operator head = named_operator("head", first), plain = named_operator("plain", pass);
  corepost_operator timers = named_operator("timers", set_timers);
  corepost_watermark_options each;
  corepost_chain *chain = input_chain(&head);
  OK(corepost_watermark_options_init(&each, sizeof each));
  each.records = 1, timers.on_timer = count_timer, fired = 0, timestamp = 51;
  if (first != emit_around_a_watermark)
    OK(corepost_chain_add_event_time(chain, &each, next_time, NULL, NULL));
  OK(corepost_chain_add_operator(chain, &plain));
  OK(corepost_chain_add_operator(chain, &timers));
  return chain;
}

TEST(a_direct_emit_follows_the_timers_that_are_due) {
  const corepost_process_fn bursts[] = {emit_around_a_watermark, emit_twice};
  for (int i = 0; i < 2; i++) {
    corepost_chain *chain = with_timers(bursts[i]);
    OK(corepost_chain_start(chain));
    OK(push_word(chain, "go"));
    CHECK_TEXT(take_notes(), "fired=0 fired=1000 ");
    OK(corepost_chain_free(chain));
  }
}

TEST(a_restored_event_time_stage_refuses_a_leap_until_its_watermarks_are_reset) {
  corepost_chain *chain = with_timers(pass);
  OK(corepost_chain_start(chain));
  OK(push_word(chain, "1"));
  corepost_checkpoint *saved = take_checkpoint(chain, 1);
  for (int is_reset = 0; is_reset < 2; is_reset++) {
    OK(corepost_chain_free(chain));
    chain = with_timers(pass);
    if (is_reset) OK(corepost_checkpoint_reset_watermarks(saved));
    OK(corepost_chain_restore(chain, saved));
    OK(corepost_chain_start(chain));
    timestamp = 1700000000000000;
    if (is_reset) OK(push_word(chain, "1"));
    if (!is_reset) FAILS(push_word(chain, "1"), INVALID_ARGUMENT, "beyond 51");
  }
  CHECK_TEXT(take_notes(), "fired=0 fired=0 ");
  OK(corepost_chain_free(chain));
  OK(corepost_checkpoint_free(saved));
}
