/* Counts the words of a file, or of standard input for "-".
 *
 *   reader thread -> inlet -> [ split -> lower_case -> count ]   one pinned task
 *   main thread   -> urgent mail ----------------------^
 *
 * The table belongs to the task while it runs, so nothing takes a lock. */
#include <pthread.h>

#include "word_stream.h"

typedef struct {
  const char *path;
  FILE *file;
  corepost_inlet *inlet;
} reader;

static void *read_text(void *argument) {
  reader *input = argument;
  push_text(input->inlet, input->file, input->path, 0);
  return NULL;
}

/* Mail for the counting operator. It runs between records, and replies in its payload. */
static corepost_status ask_progress(corepost_context *context, void *table, void *reply,
                                    size_t size) {
  (void)context, (void)size;
  *(size_t *)reply = ((word_table *)table)->words;
  return COREPOST_OK;
}

/* Shows progress until the task ends, and returns how it ended. */
static corepost_status watch(const corepost_task *task, const corepost_sender *counter) {
  corepost_status status;
  do {
    size_t words = 0;
    if (corepost_sender_call(counter, ask_progress, &words, sizeof words, COREPOST_FOREVER) ==
        COREPOST_OK)
      fprintf(stderr, "progress: %zu different words\n", words);
    status = corepost_task_join(task, 250 * MILLISECOND);
  } while (status == COREPOST_TIMED_OUT);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 2) errx(2, "usage: word_count FILE");
  reader input = {argv[1], strcmp(argv[1], "-") == 0 ? stdin : fopen(argv[1], "rb"), NULL};
  if (!input.file) err(1, "%s", input.path);

  buffer lowered = {0};
  word_table table = {0};
  corepost_operator counting = {
      .size = sizeof counting, .name = "count", .process = count, .state = &table};
  corepost_chain *chain;
  corepost_sender *counter;
  must(corepost_chain_from_inlet(NULL, "text", NULL, &input.inlet, &chain));
  must(corepost_chain_add_flat_map(chain, split, NULL, NULL));
  must(corepost_chain_add_flat_map(chain, lower_case, &lowered, free_buffer));
  must(corepost_chain_add_operator(chain, &counting));
  must(corepost_chain_sender(chain, "count", COREPOST_URGENT, &counter));

  corepost_task_options options;
  corepost_task *task;
  size_t cores;
  must(corepost_task_options_init(&options, sizeof options));
  options.name = "word-count";
  must(corepost_allowed_cores(&options.core, 1, &cores)); /* Pin it to the first that we may use. */
  must(corepost_chain_spawn(chain, NULL, &options, &task));

  pthread_t thread;
  if (pthread_create(&thread, NULL, read_text, &input) != 0) errx(1, "cannot start the reader");
  must(watch(task, counter));
  pthread_join(thread, NULL);
  if (!print_and_free(&table, 1)) err(1, "cannot print the counts");

  corepost_task_free(task);
  corepost_sender_free(counter);
  corepost_inlet_free(input.inlet);
  fclose(input.file);
  return 0;
}
