/* Pushing many records into an inlet. */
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
