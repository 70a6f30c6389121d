/* What the tests of chains and jobs share. Records are words. */
#ifndef STREAM_H
#define STREAM_H

#include "check.h"

/* The arguments of "%.*s" for a record. */
#define TEXT(record) (int)(record)->size, (const char *)(record)->data

corepost_status pass(corepost_context *context, void *state, const corepost_record *record);
/* Notes the record, after the state if that is a string. */
corepost_status note_record(corepost_context *context, void *prefix, const corepost_record *record);

/* An operator whose state is its name. */
corepost_operator named_operator(const char *name, corepost_process_fn process);
/* A chain that takes input, and has this one operator. */
corepost_chain *input_chain(const corepost_operator *first);
/* Ends a chain in a sink that notes each record, and starts it on this thread. */
void start_noting(corepost_chain *chain);
corepost_status push_word(corepost_chain *chain, const char *word);
corepost_progress step_chain(corepost_chain *chain);
/* Takes a checkpoint of a started chain, and passes it through its bytes. */
corepost_checkpoint *take_checkpoint(corepost_chain *chain, uint64_t id);

#endif
