/* Moves on an operator's own metrics, and on what a host asks of a running job. */
#include "driver.h"

MOVE(use_own_metrics, 1) {
  corepost_counter *counter = NULL;
  corepost_gauge *gauge = NULL;
  CALL(context_counter, any_context(), name(), OR_NULL(&counter));
  CALL(context_gauge, any_context(), name(), OR_NULL(&gauge));
  CALL(counter_add, counter, number(4));
  CALL(gauge_set, gauge, 1.0 / number(4));
  CHECK(CALL(counter_free, counter) && CALL(gauge_free, gauge));
}

static corepost_status key_of(void *state, const corepost_record *record, corepost_key *key) {
  return COREPOST_OK;
}

static corepost_status ignore(corepost_context *context, void *state,
                              const corepost_record *record) {
  return COREPOST_OK;
}

static corepost_status answer(corepost_context *context, void *state, void *payload, size_t size) {
  return misbehave(context);
}

static corepost_status write_graph(void *user, const void *data, size_t size) {
  return misbehave(NULL);
}

/* The random jobs seldom have a keyed operator that is still running, so this one has nothing else.
 */
static corepost_job *start_keyed_job(corepost_inlet **inlet) {
  corepost_operator stage = {.size = sizeof stage, .name = "asked", .process = ignore};
  corepost_keyed_options keyed = {.size = sizeof keyed, .key = key_of};
  corepost_chain *chain = NULL;
  corepost_job_builder *builder = NULL;
  corepost_executor *executor = NULL;
  corepost_job *job = NULL;
  if (!CALL(chain_from_inlet, NULL, "in", NULL, inlet, &chain) ||
      !CALL(chain_add_keyed, chain, &stage, &keyed) || !CALL(job_builder_new, NULL, &builder) ||
      !CALL(job_builder_add_chain, builder, "keyed", &chain, 1, NULL)) {
    CHECK(CALL(chain_free, chain));
  }
  if (!CALL(executor_new, NULL, 1, &executor) || !CALL(job_builder_submit, builder, executor, &job))
    CHECK(CALL(job_builder_free, builder));
  CHECK(CALL(executor_free, executor));
  return job;
}

MOVE(ask_job, 1) {
  corepost_inlet *inlet = NULL;
  corepost_job *own = ONE_IN(8) && may_start_tasks() ? start_keyed_job(&inlet) : NULL;
  const corepost_job *job = own ? own : borrow(JOB);
  const corepost_key key = {OR_NULL(zeroes), ONE_IN(8) ? byte_count() : 1, (int32_t)number(4)};
  corepost_sender *sender;
  uint64_t payload;
  CALL(job_query, job, own ? "asked" : name(), OR_NULL(&key), OR_NULL(answer), OR_NULL(&payload),
       ONE_IN(12) ? SIZE_MAX : sizeof payload, own ? 10000000 : timeout());
  if (CALL(job_sender, job, own ? "asked" : name(), key.hash, OR_NULL(&sender)))
    keep(SENDER, sender);
  if (ONE_IN(4)) CALL(job_graphviz, job, OR_NULL(write_graph), NULL);
  if (own) end_later(end_job, own);
  keep(INLET, inlet);
}
