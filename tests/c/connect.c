/* Partitioned sources and exactly-once sinks. */
#include "stream.h"

/* A partition is a word, whose letters are its records and their times. */
static corepost_status list_words(void *state, corepost_names *names) {
  FAILS(corepost_names_add(names, "\xff"), INVALID_ARGUMENT, "UTF-8");
  OK(corepost_names_add(names, "xyz"));
  return corepost_names_add(names, "ab");
}

static corepost_status open_word(void *state, const char *word, uint64_t *offset, void **reader) {
  note("%s@%d", word, (int)*offset);
  return *reader = strdup(word), COREPOST_OK;
}

static corepost_status read_letter(corepost_context *context, void *reader, uint64_t *offset) {
  const char *letter = (const char *)reader + *offset;
  if (!*letter) return corepost_context_end_input(context);
  return ++*offset, corepost_emit(context, letter, 1);
}

static corepost_status time_of(void *state, const corepost_record *letter, int64_t *time) {
  return *time = *(const char *)letter->data, COREPOST_OK;
}

static corepost_status check_on_time(corepost_context *context, void *count,
                                     const corepost_record *letter) {
  CHECK(letter->meta->timestamp > corepost_context_watermark(context));
  return ++*(int *)count, COREPOST_OK;
}

static corepost_chain *words(int *count) {
  corepost_partitions source = {.size = sizeof source, .name = "words", .state = "source"};
  source.list = list_words, source.open = open_word, source.release = note_release;
  corepost_chain *chain;
  FAILS(corepost_chain_from_partitions(NULL, &source, &chain), INVALID_ARGUMENT, "read is null");
  source.read = read_letter, source.release_reader = free;
  OK(corepost_chain_from_partitions(NULL, &source, &chain));
  corepost_watermark_options rule;
  OK(corepost_watermark_options_init(&rule, sizeof rule));
  rule.records = 1, rule.period_ns = COREPOST_FOREVER;
  OK(corepost_chain_add_event_time(chain, &rule, time_of, NULL, NULL));
  OK(corepost_chain_add_sink(chain, check_on_time, count, NULL));
  return chain;
}

TEST(partitions_are_read_on_from_a_checkpoint_and_none_is_late) {
  int count = 0;
  corepost_chain *chain = words(&count);
  corepost_sender *sender;
  FAILS(corepost_chain_sender(chain, "words", COREPOST_NORMAL, &sender), NOT_FOUND, "no mail");
  OK(corepost_chain_start(chain));
  corepost_progress progress;
  OK(corepost_chain_step(chain, 1, COREPOST_FOREVER, &progress, NULL));
  corepost_checkpoint *saved = take_checkpoint(chain, 1);
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "xyz@0 ab@0 ~source ");

  chain = words(&count);
  OK(corepost_chain_restore_and_free(chain, saved));
  OK(corepost_chain_run(chain));
  OK(corepost_chain_free(chain));
  CHECK(strstr(take_notes(), "xyz@1 ") && count == 5);
}

/* The number at the end of a transaction's name. */
static const char *number_of(const char *transaction) { return strrchr(transaction, '-') + 1; }

static char last_begun[64];

static corepost_status begin(void *state, const char *transaction) {
  strcpy(last_begun, transaction);
  return note("begin%s", number_of(transaction)), COREPOST_OK;
}

static corepost_status write_word(void *state, const corepost_record *word) {
  return note("%.*s", TEXT(word)), COREPOST_OK;
}

static corepost_status prepare(void *state, const char *transaction, corepost_bytes *receipt) {
  *receipt = (corepost_bytes){"paid", 4};
  return note("prepare%s", number_of(transaction)), COREPOST_OK;
}

static corepost_status commit(void *state, const char *transaction, const corepost_bytes *receipt) {
  return note("commit%s:%.*s", number_of(transaction), TEXT(receipt)), COREPOST_OK;
}

static corepost_status drop(void *state, const char *transaction) {
  return note("abort%s", number_of(transaction)), COREPOST_OK;
}

static corepost_status unfinished(void *state, corepost_names *names) {
  OK(corepost_names_add(names, "0-not-ours-1"));
  return corepost_names_add(names, last_begun);
}

static corepost_chain *two_phase(void) {
  corepost_two_phase_sink sink = {sizeof sink, NULL,    "sink", note_release, begin,
                                  write_word,  prepare, commit, drop,         unfinished};
  corepost_chain *chain;
  OK(corepost_chain_from_input(NULL, &chain));
  FAILS(corepost_chain_add_two_phase_sink(chain, &sink), INVALID_ARGUMENT, "name is null");
  sink.name = "out";
  OK(corepost_chain_add_two_phase_sink(chain, &sink));
  FAILS(corepost_chain_add_two_phase_sink(chain, &sink), INVALID_ARGUMENT, "used twice");
  return chain;
}

TEST(a_restore_commits_what_was_prepared_and_aborts_the_rest) {
  last_begun[0] = 0;
  corepost_chain *chain = two_phase();
  OK(corepost_chain_start(chain));
  OK(push_word(chain, "a"));
  corepost_checkpoint *saved = take_checkpoint(chain, 1);
  OK(push_word(chain, "b"));
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "begin0 a prepare0 begin1 b abort1 ~sink ");

  chain = two_phase();
  OK(corepost_chain_restore_and_free(chain, saved));
  OK(corepost_chain_start(chain));
  OK(push_word(chain, "b"));
  OK(corepost_chain_end_input(chain));
  OK(corepost_chain_close(chain));
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "commit0:paid abort1 begin0 b prepare0 commit0:paid ~sink ");
}

TEST(the_stages_of_the_library_take_no_mail) {
  corepost_chain *chains[] = {NULL, NULL, two_phase()};
  corepost_sender *sender;
  FAILS(corepost_chain_sender(chains[2], "out", COREPOST_NORMAL, &sender), NOT_FOUND, "no mail");
  corepost_partitions source = {.size = sizeof source, .name = "words", .list = list_words};
  source.open = open_word, source.read = read_letter, source.release_reader = free;
  OK(corepost_chain_from_partitions(NULL, &source, &chains[0]));
  OK(corepost_chain_from_input(NULL, &chains[1]));
  OK(corepost_chain_add_event_time(chains[1], NULL, time_of, NULL, NULL));
  OK(corepost_chain_add_outputs(chains[0]) || corepost_chain_add_outputs(chains[1]));
  corepost_job_builder *builder;
  OK(corepost_job_builder_new(NULL, &builder));
  const char *names[] = {"read", "stamp", "write"}, *own[] = {"words", "stamp/event time", "out"};
  for (size_t i = 0; i < 3; i++) {
    OK(corepost_job_builder_add_chain(builder, names[i], &chains[i], 1, NULL));
    if (i) OK(corepost_job_builder_connect(builder, i - 1, i, COREPOST_EDGE_FORWARD));
  }
  corepost_executor *executor;
  corepost_job *job;
  OK(corepost_executor_new(NULL, 3, &executor));
  OK(corepost_job_builder_submit(builder, executor, &job));
  OK(corepost_job_join(job, PATIENCE));
  for (size_t i = 0; i < 3; i++)
    FAILS(corepost_job_sender(job, own[i], 0, &sender), INVALID_ARGUMENT, "takes no mail");
  OK(corepost_job_free(job) || corepost_executor_free(executor));
  CHECK(strstr(take_notes(), "commit0:paid"));
}

static corepost_status send_words(void *state, const corepost_delivery *it) {
  if (it->is_repeat) note("again:%s", it->format ? it->format : "");
  for (size_t at = 0; at < it->count; at++)
    note("%d=%.*s", (int)(it->first + at), TEXT(&it->records[at]));
  return COREPOST_OK;
}

static corepost_chain *write_ahead(const char *format, corepost_send_fn older,
                                   const corepost_checkpoint *saved) {
  corepost_write_ahead_sink sink = {.size = sizeof sink, .name = "out", .format = format};
  sink.send = send_words, sink.send_older = older;
  corepost_chain *chain;
  OK(corepost_chain_from_input(NULL, &chain));
  OK(corepost_chain_add_write_ahead_sink(chain, &sink));
  if (saved) OK(corepost_chain_restore(chain, saved));
  return chain;
}

TEST(a_write_ahead_sink_sends_after_its_checkpoint_and_again_after_a_restore) {
  corepost_chain *chain = write_ahead("word/1", NULL, NULL);
  OK(corepost_chain_start(chain));
  OK(push_word(chain, "a"));
  OK(push_word(chain, ""));
  corepost_checkpoint *saved = take_checkpoint(chain, 1);
  OK(push_word(chain, "later"));
  CHECK_TEXT(take_notes(), "");
  OK(corepost_chain_checkpoint_complete(chain, 1));
  corepost_object *object;
  OK(corepost_object_new("pointer", 1, NULL, &object));
  FAILS(corepost_chain_push_object(chain, object, NULL), INVALID_ARGUMENT, "needs encode");
  OK(corepost_object_free(object));
  OK(corepost_chain_free(chain));
  CHECK_TEXT(take_notes(), "0=a 1= ");

  corepost_chain *same = write_ahead("word/1", NULL, saved);
  corepost_chain *migrating = write_ahead("word/2", send_words, saved);
  corepost_chain *other = write_ahead("word/2", NULL, saved);
  OK(corepost_chain_start(same));
  OK(corepost_chain_start(migrating));
  FAILS(corepost_chain_start(other), BAD_CHECKPOINT, "word/1");
  CHECK_TEXT(take_notes(), "again: 0=a 1= again:word/1 0=a 1= ");
  OK(corepost_chain_free(same) || corepost_chain_free(migrating) || corepost_chain_free(other));
  OK(corepost_checkpoint_free(saved));
}
