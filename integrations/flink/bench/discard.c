/* The chain of Crossing.java, which does nothing with a record. */
#include <corepost_flink.h>

static corepost_status discard(corepost_context *context, void *state,
                               const corepost_record *record) {
  (void)context, (void)state, (void)record;
  return COREPOST_OK;
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *argument) {
  (void)argument;
  return corepost_chain_add_flat_map(chain, discard, NULL, NULL);
}
