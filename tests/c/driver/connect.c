/* Partitioned sources and exactly-once sinks. */
#include "driver.h"

static corepost_status list(void *state, corepost_names *names) {
  for (uint64_t count = below(4); count--;) CALL(names_add, OR_NULL(names), name());
  return callback(NULL, NULL, state);
}

static corepost_status open_one(void *state, const char *partition, uint64_t *offset,
                                void **reader) {
  const corepost_status status = callback(NULL, NULL, state);
  if (!status) *reader = lend();
  return status;
}

static corepost_status read_one(corepost_context *context, void *reader, uint64_t *offset) {
  touch(reader);
  if (ONE_IN(8)) CALL(context_end_input, context);
  if (ONE_IN(3)) CALL(context_pause_input, context);
  return ++*offset, corepost_emit(context, zeroes, below(9));
}

bool from_partitions(const corepost_mailbox_options *options, corepost_chain **chain) {
  corepost_partitions it = {sizeof it,
                            name(),
                            lend(),
                            release,
                            below(2) * 100000,
                            OR_NULL(list),
                            OR_NULL(open_one),
                            OR_NULL(read_one),
                            release};
  return settle(it.state, CALL(chain_from_partitions, options, OR_NULL(&it), chain));
}

static corepost_status on_name(void *state, const char *transaction) {
  return callback(NULL, NULL, state);
}

static corepost_status on_record(void *state, const corepost_record *record) {
  return callback(NULL, NULL, state);
}

static corepost_status fill(void *state, corepost_bytes *bytes) {
  *bytes = (corepost_bytes){OR_NULL(zeroes), below(300)};
  return callback(NULL, NULL, state);
}

static corepost_status prepare(void *state, const char *transaction, corepost_bytes *receipt) {
  return fill(state, receipt);
}

static corepost_status commit(void *state, const char *transaction, const corepost_bytes *receipt) {
  return callback(NULL, NULL, state);
}

static corepost_status encode(void *state, const corepost_record *record, corepost_bytes *bytes) {
  return fill(state, bytes);
}

static corepost_status deliver(void *state, const corepost_delivery *delivery) {
  CHECK(delivery->count > 0);
  return callback(NULL, NULL, state);
}

void add_exactly_once_sink(corepost_chain *chain) {
  void *state = lend();
  corepost_two_phase_sink two_phase = {
      sizeof two_phase,   name(),           state,           release,          OR_NULL(on_name),
      OR_NULL(on_record), OR_NULL(prepare), OR_NULL(commit), OR_NULL(on_name), OR_NULL(list)};
  corepost_write_ahead_sink write_ahead = {
      sizeof write_ahead,        name(),           state,           release, number(1000), name(),
      ONE_IN(2) ? encode : NULL, OR_NULL(deliver), OR_NULL(deliver)};
  settle(state, ONE_IN(2) ? CALL(chain_add_two_phase_sink, chain, OR_NULL(&two_phase))
                          : CALL(chain_add_write_ahead_sink, chain, OR_NULL(&write_ahead)));
}
