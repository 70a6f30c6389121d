/* Pushing into an inlet: many records at once, and records of every short length. */
#include "stream.h"

static corepost_status note_with_time(corepost_context *context, void *state,
                                      const corepost_record *record) {
  note("%.*s@%d", TEXT(record), (int)record->meta->timestamp);
  return COREPOST_OK;
}

TEST(a_push_of_many_says_how_many_an_inlet_has_taken) {
  corepost_inlet_options options;
  OK(corepost_inlet_options_init(&options, sizeof options));
  options.capacity = 2;
  corepost_inlet *inlet;
  corepost_chain *chain;
  OK(corepost_chain_from_inlet(NULL, "in", &options, &inlet, &chain));
  OK(corepost_chain_add_sink(chain, note_with_time, NULL, NULL));

  const corepost_bytes records[] = {{"a", 1}, {"", 0}, {"ccc", 3}}, bad[] = {{"a", 1}, {NULL, 1}};
  corepost_meta metas[] = {COREPOST_META_NONE, COREPOST_META_NONE, COREPOST_META_NONE};
  for (int at = 0; at < 3; at++) metas[at].timestamp = at + 1;
  size_t accepted = 9;
  FAILS(corepost_inlet_push_many(inlet, bad, NULL, NULL, 2, COREPOST_NO_WAIT, &accepted),
        INVALID_ARGUMENT, "data");
  CHECK(accepted == 0);
  FAILS(corepost_inlet_push_many(inlet, records, metas, NULL, 3, COREPOST_NO_WAIT, &accepted), FULL,
        "");
  CHECK(accepted == 2);
  corepost_inlet_end(inlet);
  FAILS(corepost_inlet_push_many(inlet, records, NULL, NULL, 3, PATIENCE, &accepted), CLOSED, "");
  CHECK(accepted == 0);
  OK(corepost_chain_run(chain));
  CHECK_TEXT(take_notes(), "a@1 @2 ");
  OK(corepost_chain_free(chain));
  OK(corepost_inlet_free(inlet));
}

enum { LONGEST = 130 };

/* The record of each length is made of that number, and has it for its time and key hash too. */
static corepost_status check_length(corepost_context *context, void *state,
                                    const corepost_record *record) {
  const size_t length = (*(size_t *)state)++ % LONGEST;
  CHECK(record->size == length && record->meta->timestamp == (int64_t)length);
  CHECK(record->meta->key_hash == -(int32_t)length);
  for (size_t at = 0; at < length; at++)
    CHECK(((const uint8_t *)record->data)[at] == (uint8_t)(length + at));
  return COREPOST_OK;
}

TEST(records_in_a_slot_and_outside_it_keep_their_order_among_watermarks) {
  corepost_inlet *inlet;
  corepost_chain *chain;
  size_t seen = 0;
  OK(corepost_chain_from_inlet(NULL, "in", NULL, &inlet, &chain));
  OK(corepost_chain_add_sink(chain, check_length, &seen, NULL));
  for (size_t count = 0; count < 5 * LONGEST; count++) {
    const size_t length = count % LONGEST;
    uint8_t bytes[LONGEST];
    for (size_t at = 0; at < length; at++) bytes[at] = (uint8_t)(length + at);
    corepost_meta meta = COREPOST_META_NONE;
    meta.timestamp = (int64_t)length, meta.key_hash = -(int32_t)length;
    OK(corepost_inlet_push(inlet, bytes, length, &meta, count, COREPOST_NO_WAIT));
    if (count % 7 == 0) OK(corepost_inlet_push_watermark(inlet, -1, COREPOST_NO_WAIT));
  }
  OK(corepost_inlet_free(inlet));
  OK(corepost_chain_run(chain));
  CHECK(seen == 5 * LONGEST);
  OK(corepost_chain_free(chain));
}
