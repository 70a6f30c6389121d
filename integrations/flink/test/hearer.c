/* The chain of NoticeTest.java. Each snapshot holds a timer that is due, so any step behind it
 * shows. It emits what happens to it, and passes records on. */
#include <corepost_flink.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static corepost_status say(corepost_context *context, const char *text) {
  return corepost_emit(context, text, strlen(text));
}

static corepost_status process(corepost_context *context, void *state,
                               const corepost_record *record) {
  return corepost_emit(context, record->data, record->size);
}

static corepost_status prepare(corepost_context *context, void *state, uint64_t checkpoint) {
  corepost_status status =
      corepost_context_register_timer(context, COREPOST_PROCESSING_TIME, 0, "", 0, 0);
  return status == COREPOST_OK ? say(context, "prepared") : status;
}

static corepost_status on_timer(corepost_context *context, void *state, corepost_time_domain domain,
                                int64_t time, const corepost_record *key) {
  return say(context, "timer");
}

static corepost_status complete(corepost_context *context, void *state, uint64_t checkpoint) {
  return say(context, "complete");
}

corepost_status corepost_flink_build(corepost_chain *chain, const char *argument) {
  corepost_operator hearing = {.size = sizeof hearing,
                               .name = "hearer",
                               .process = process,
                               .on_timer = on_timer,
                               .prepare_snapshot = prepare,
                               .checkpoint_complete = complete};
  return corepost_chain_add_operator(chain, &hearing);
}
