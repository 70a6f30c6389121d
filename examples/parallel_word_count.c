/* Counts the words of a file as a job that survives being killed.
 *
 *   inlet --rebalance--> N x [ split -> lower_case -> key ] --by key--> N x [ count ]
 *
 * A checkpoint holds the counts by key group, and how far into the file they reach. Started again,
 * at any parallelism, the job restores the counts and reads on from there. */
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include "word_stream.h"

enum { MAX_PARALLELISM = 128, CHECKPOINTS_KEPT = 3 };

static const char usage[] =
    "usage: parallel_word_count [--parallelism N] [--checkpoint-dir DIR] [--checkpoint-every MS] "
    "FILE";

static struct {
  size_t parallelism;
  const char *dir;
  uint64_t every_ms;
  const char *path;
} settings = {.parallelism = 2, .every_ms = 1000};

/* It names the file's size and time, so that another file's checkpoint does not fit. */
static char inlet_name[80];
static buffer lowered[MAX_PARALLELISM];
static word_table tables[MAX_PARALLELISM];

static int32_t hash_word(void *state, const corepost_record *word) {
  (void)state;
  return corepost_hash_utf8(word->data, word->size);
}

/* A key group's state is its words, each as it lies in the table. */
static corepost_status save_counts(corepost_context *context, void *state,
                                   corepost_snapshot_writer *writer) {
  const word_table *table = state;
  corepost_status status = COREPOST_OK;
  for (size_t i = 0; i < table->capacity && status == COREPOST_OK; i++) {
    const word *saved = table->slots[i];
    if (!saved) continue;
    uint32_t group =
        corepost_context_key_group(context, corepost_hash_utf8(saved->text, saved->size));
    status =
        corepost_snapshot_writer_append_keyed(writer, group, saved, sizeof *saved + saved->size);
  }
  return status;
}

static corepost_status restore_counts(corepost_context *context, void *table, int32_t group,
                                      const void *data, size_t size) {
  (void)context, (void)group;
  for (const char *next = data, *end = next + size; next < end;) {
    word saved;
    size_t left = end - next;
    if (left >= sizeof saved) memcpy(&saved, next, sizeof saved);
    if (left < sizeof saved || saved.size > left - sizeof saved)
      return corepost_fail("damaged counts");
    if (!add_word(table, next + sizeof saved, saved.size, saved.count))
      return COREPOST_OUT_OF_MEMORY;
    next += sizeof saved + saved.size;
  }
  return COREPOST_OK;
}

/* How many bytes of the file have been counted. */
static uint64_t offset_at(uint64_t position) {
  return position == COREPOST_NO_POSITION ? 0 : position;
}

static corepost_status on_stored(void *user, corepost_status status,
                                 const corepost_pending_checkpoint *stored) {
  (void)user;
  if (status != COREPOST_OK)
    warnx("no checkpoint this time: %s", corepost_last_error());
  else
    fprintf(stderr, "stored checkpoint %" PRIu64 " at byte %" PRIu64 "\n",
            corepost_pending_checkpoint_id(stored),
            offset_at(corepost_pending_checkpoint_position(stored, inlet_name, 0)));
  return COREPOST_OK;
}

static corepost_job_builder *describe_job(corepost_inlet **inlet) {
  corepost_chain *reader, *splitters[MAX_PARALLELISM], *counters[MAX_PARALLELISM];
  must(corepost_chain_from_inlet(NULL, inlet_name, NULL, inlet, &reader));
  must(corepost_chain_add_outputs(reader));
  for (size_t i = 0; i < settings.parallelism; i++) {
    must(corepost_chain_from_input(NULL, &splitters[i]));
    must(corepost_chain_add_flat_map(splitters[i], split, NULL, NULL));
    must(corepost_chain_add_flat_map(splitters[i], lower_case, &lowered[i], free_buffer));
    must(corepost_chain_add_key_by(splitters[i], hash_word, NULL, NULL));
    must(corepost_chain_add_outputs(splitters[i]));

    corepost_operator counting = {.size = sizeof counting,
                                  .name = "count",
                                  .state = &tables[i],
                                  .process = count,
                                  .snapshot = save_counts,
                                  .restore_piece = restore_counts};
    must(corepost_chain_from_input(NULL, &counters[i]));
    must(corepost_chain_add_operator(counters[i], &counting));
  }

  corepost_job_options options;
  must(corepost_job_options_init(&options, sizeof options));
  options.max_parallelism = MAX_PARALLELISM;
  options.checkpoint_every_ns = settings.every_ms * MILLISECOND;
  corepost_job_builder *builder;
  size_t reading, splitting, counting;
  must(corepost_job_builder_new(&options, &builder));
  must(corepost_job_builder_add_chain(builder, "read", &reader, 1, &reading));
  must(corepost_job_builder_add_chain(builder, "split", splitters, settings.parallelism,
                                      &splitting));
  must(corepost_job_builder_add_chain(builder, "count", counters, settings.parallelism, &counting));
  must(corepost_job_builder_connect(builder, reading, splitting, COREPOST_EDGE_REBALANCE));
  must(corepost_job_builder_connect(builder, splitting, counting, COREPOST_EDGE_BY_KEY));
  return builder;
}

/* Has the job store checkpoints, and start from the last. Returns where to read from. */
static uint64_t resume(corepost_job_builder *builder, FILE *file) {
  corepost_status status;
  for (bool is_first = true;; is_first = false) {
    status = corepost_job_builder_store_in(builder, settings.dir, CHECKPOINTS_KEPT);
    if (status != COREPOST_WOULD_BLOCK) break;
    if (is_first) warnx("waiting for another run to leave %s", settings.dir);
    usleep(20000);
  }
  must(status);
  must(corepost_job_builder_on_stored(builder, on_stored, NULL, NULL));

  uint64_t id = corepost_job_builder_restored_id(builder);
  const corepost_snapshot *inlet;
  if (id == 0) return 0;
  if (corepost_job_builder_restored(builder, inlet_name, 0, &inlet) != COREPOST_OK)
    errx(1, "the checkpoint in %s is not of %s as it is now", settings.dir, settings.path);
  uint64_t offset = offset_at(corepost_snapshot_position(inlet));
  if (fseeko(file, offset, SEEK_SET) != 0) err(1, "%s", settings.path);
  fprintf(stderr, "resuming from checkpoint %" PRIu64 " at byte %" PRIu64 "\n", id, offset);
  return offset;
}

static uint64_t number(const char *option, long long most) {
  char *end;
  long long value = strtoll(optarg, &end, 10);
  if (*end || value < 1 || value > most) errx(2, "%s takes a number from 1 to %lld", option, most);
  return value;
}

static void read_settings(int argc, char **argv) {
  static const struct option options[] = {{"parallelism", required_argument, NULL, 'p'},
                                          {"checkpoint-dir", required_argument, NULL, 'd'},
                                          {"checkpoint-every", required_argument, NULL, 'e'},
                                          {0}};
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
    if (option == 'p')
      settings.parallelism = number("--parallelism", MAX_PARALLELISM);
    else if (option == 'd')
      settings.dir = optarg;
    else if (option == 'e')
      settings.every_ms = number("--checkpoint-every", INT32_MAX);
    else
      errx(2, "%s", usage);
  }
  if (optind != argc - 1) errx(2, "%s", usage);
  settings.path = argv[optind];
}

int main(int argc, char **argv) {
  read_settings(argc, argv);
  FILE *file = strcmp(settings.path, "-") == 0 ? stdin : fopen(settings.path, "rb");
  struct stat info;
  if (!file || fstat(fileno(file), &info) != 0) err(1, "%s", settings.path);
  if (settings.dir && !S_ISREG(info.st_mode))
    errx(1, "%s: checkpoints need a regular file, which can be read again", settings.path);
  snprintf(inlet_name, sizeof inlet_name, "%jd bytes from %jd.%09ld", (intmax_t)info.st_size,
           (intmax_t)info.st_mtim.tv_sec, info.st_mtim.tv_nsec);

  corepost_inlet *inlet;
  corepost_job_builder *builder = describe_job(&inlet);
  uint64_t offset = settings.dir ? resume(builder, file) : 0;

  corepost_executor *executor;
  corepost_job *job;
  must(corepost_executor_new(NULL, 1 + 2 * settings.parallelism, &executor));
  must(corepost_job_builder_submit(builder, executor, &job));
  push_text(inlet, file, settings.path, offset);
  must(corepost_job_join(job, COREPOST_FOREVER));
  if (!print_and_free(tables, settings.parallelism)) err(1, "cannot print the counts");

  corepost_job_free(job);
  corepost_executor_free(executor);
  corepost_inlet_free(inlet);
  fclose(file);
  return 0;
}
