#include "stream.h"

corepost_status pass(corepost_context *context, void *state, const corepost_record *record) {
  return corepost_emit(context, record->data, record->size);
}

corepost_status note_record(corepost_context *context, void *prefix,
                            const corepost_record *record) {
  note("%s%.*s", prefix ? (char *)prefix : "", TEXT(record));
  return COREPOST_OK;
}

corepost_operator named_operator(const char *name, corepost_process_fn process) {
  return (corepost_operator){
      .size = sizeof(corepost_operator), .name = name, .state = (void *)name, .process = process};
}

corepost_chain *input_chain(const corepost_operator *first) {
  corepost_chain *chain;
  OK(corepost_chain_from_input(NULL, &chain));
  OK(corepost_chain_add_operator(chain, first));
  return chain;
}

void start_noting(corepost_chain *chain) {
  OK(corepost_chain_add_sink(chain, note_record, NULL, NULL));
  OK(corepost_chain_start(chain));
}

corepost_status push_word(corepost_chain *chain, const char *word) {
  return corepost_chain_push(chain, word, strlen(word), NULL);
}

corepost_progress step_chain(corepost_chain *chain) {
  corepost_progress progress;
  OK(corepost_chain_step(chain, COREPOST_FOREVER, COREPOST_FOREVER, &progress, NULL));
  return progress;
}

corepost_checkpoint *take_checkpoint(corepost_chain *chain, uint64_t id) {
  corepost_pending_checkpoint *pending;
  corepost_checkpoint *taken, *read;
  const void *bytes;
  size_t size;
  OK(corepost_chain_snapshot(chain, id, &pending));
  OK(corepost_pending_checkpoint_wait(pending, 0, &taken));
  OK(corepost_checkpoint_bytes(taken, &bytes, &size));
  FAILS(corepost_checkpoint_from_bytes(bytes, size - 1, &read), BAD_CHECKPOINT, "truncated");
  OK(corepost_checkpoint_from_bytes(bytes, size, &read));
  CHECK(corepost_checkpoint_id(read) == id);
  OK(corepost_checkpoint_free(taken));
  OK(corepost_pending_checkpoint_free(pending));
  return read;
}
