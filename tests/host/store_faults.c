/* Kills a job, or fails its call, at each step of storing. No confirmed checkpoint may be lost.
 *
 * The linker sends the library's calls of openat64, write, fsync, renameat and unlinkat here. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../c/check.h"

enum { CHECKPOINTS = 3, STATE_SIZE = 100000 };

typedef enum { KILL_BEFORE, KILL_AFTER, FAIL_ONCE, FAIL_FROM_THEN_ON, FAULTS } fault;

/* What a run has done, which outlives it. */
static struct {
  /* A letter for each step, and C for each confirmation. */
  char trace[256];
  int steps;
  uint64_t confirmed, aborted;
} * run;

static char directory[64];
static fault planned;
static int faulty_step = -1, unfinished = -1;
static bool is_watching, is_read_only;
static sem_t answered;

static void trace(char letter) {
  size_t length = strlen(run->trace);
  if (length + 1 < sizeof run->trace) run->trace[length] = letter;
}

/* Says whether this step fails. */
static bool begin_step(char letter) {
  if (!is_watching) return false;
  trace(letter);
  int step = run->steps++;
  if (step == faulty_step && planned == KILL_BEFORE) raise(SIGKILL);
  errno = planned == FAIL_ONCE ? EIO : ENOSPC;
  return planned == FAIL_ONCE ? step == faulty_step
                              : planned == FAIL_FROM_THEN_ON && step >= faulty_step;
}

static bool is_last_step(void) {
  return is_watching && planned == KILL_AFTER && run->steps - 1 == faulty_step;
}

static long end_step(long result) {
  if (is_last_step()) raise(SIGKILL);
  return result;
}

int __real_openat64(int at, const char *path, int flags, ...);
ssize_t __real_write(int descriptor, const void *data, size_t size);
int __real_fsync(int descriptor);
int __real_renameat(int at, const char *from, int to_at, const char *to);
int __real_unlinkat(int at, const char *path, int flags);

int __wrap_openat64(int at, const char *path, int flags, ...) {
  if (is_read_only && flags & O_CREAT) return errno = EROFS, -1;
  if (!(flags & O_CREAT) || !is_watching) return __real_openat64(at, path, flags, 0666);
  return unfinished = begin_step('o') ? -1 : end_step(__real_openat64(at, path, flags, 0666));
}

/* One that fails or is killed gets half of its bytes out first. */
ssize_t __wrap_write(int descriptor, const void *data, size_t size) {
  if (descriptor != unfinished) return __real_write(descriptor, data, size);
  bool fails = begin_step('w');
  ssize_t written = __real_write(descriptor, data, fails || is_last_step() ? size / 2 : size);
  return fails ? -1 : end_step(written);
}

/* The trace shows where the syncs are. To wait for the disk would show no more. */
int __wrap_fsync(int descriptor) {
  return begin_step(descriptor == unfinished ? 'f' : 'd') ? -1 : end_step(0);
}

int __wrap_renameat(int at, const char *from, int to_at, const char *to) {
  return begin_step('r') ? -1 : end_step(__real_renameat(at, from, to_at, to));
}

int __wrap_unlinkat(int at, const char *path, int flags) {
  return begin_step('u') ? -1 : end_step(__real_unlinkat(at, path, flags));
}

/* The state is the checkpoint's id, over and over. */
static corepost_status save(corepost_context *context, void *state,
                            corepost_snapshot_writer *writer) {
  static char bytes[STATE_SIZE];
  memset(bytes, (int)corepost_snapshot_writer_checkpoint(writer), sizeof bytes);
  /* A size that cannot be real is refused before any of it is read. */
  FAILS(corepost_snapshot_writer_append(writer, bytes, SIZE_MAX / 2), OUT_OF_MEMORY, "memory");
  FAILS(corepost_snapshot_writer_append_keyed(writer, 0, bytes, SIZE_MAX / 2), OUT_OF_MEMORY,
        "memory");
  return corepost_snapshot_writer_append(writer, bytes, sizeof bytes);
}

static corepost_status on_complete(corepost_context *context, void *state, uint64_t id) {
  trace('C');
  run->confirmed = id;
  sem_post(&answered);
  return COREPOST_OK;
}

static corepost_status on_aborted(corepost_context *context, void *state, uint64_t id) {
  run->aborted = id;
  sem_post(&answered);
  return COREPOST_OK;
}

static corepost_status rest(corepost_context *context, void *state, const corepost_record *none) {
  return corepost_context_pause_input(context);
}

static corepost_status check_cause(void *user, corepost_status status,
                                   const corepost_pending_checkpoint *stored) {
  const char *cause = strerror(planned == FAIL_ONCE ? EIO : ENOSPC);
  if (!stored) FAILS(status, SYSTEM, cause);
  if (!stored) FAILS(status, SYSTEM, directory);
  return COREPOST_OK;
}

static void store_checkpoints(size_t keep) {
  corepost_operator source = {.size = sizeof source,
                              .name = "source",
                              .process = rest,
                              .snapshot = save,
                              .checkpoint_complete = on_complete,
                              .checkpoint_aborted = on_aborted};
  corepost_chain *chain;
  corepost_job_builder *builder;
  corepost_executor *executor;
  corepost_job *job;
  alarm(60);
  sem_init(&answered, 0, 0);
  OK(corepost_chain_from_source(NULL, &source, &chain));
  OK(corepost_job_builder_new(NULL, &builder));
  OK(corepost_job_builder_add_chain(builder, "source", &chain, 1, NULL));
  OK(corepost_job_builder_store_in(builder, directory, keep));
  OK(corepost_job_builder_on_stored(builder, check_cause, NULL, NULL));
  OK(corepost_executor_new(NULL, 1, &executor));
  is_watching = true;
  OK(corepost_job_builder_submit(builder, executor, &job));
  for (int i = 0; i < CHECKPOINTS; i++) {
    OK(corepost_coordinator_trigger(corepost_job_coordinator(job)));
    sem_wait(&answered);
  }
  _exit(0);
}

/* The id of the newest checkpoint, which must be whole, or 0. */
static uint64_t check_newest(void) {
  corepost_store *store;
  corepost_checkpoint *newest = NULL;
  const corepost_snapshot *snapshot;
  const void *data;
  size_t size;
  OK(corepost_store_open(directory, 1, &store));
  corepost_status status = corepost_store_load(store, &newest);
  uint64_t id = corepost_checkpoint_id(newest);
  if (status != COREPOST_NOT_FOUND) {
    OK(status);
    OK(corepost_checkpoint_snapshot(newest, "source", 0, &snapshot));
    OK(corepost_snapshot_state(snapshot, &data, &size));
    CHECK(size == STATE_SIZE && ((const char *)data)[size - 1] == (char)id);
  }
  OK(corepost_checkpoint_free(newest));
  OK(corepost_store_free(store));
  return id;
}

/* Returns how many files it had, other than the lock. */
static size_t remove_directory(void) {
  char pattern[80];
  glob_t found = {0};
  snprintf(pattern, sizeof pattern, "%s/*", directory);
  glob(pattern, 0, NULL, &found);
  size_t count = found.gl_pathc;
  for (size_t i = 0; i < count; i++) CHECK(!strstr(found.gl_pathv[i], "/next"));
  for (size_t i = 0; i < count; i++) CHECK(unlink(found.gl_pathv[i]) == 0);
  globfree(&found);
  snprintf(pattern, sizeof pattern, "%s/.corepost-lock", directory);
  CHECK(unlink(pattern) == 0 && rmdir(directory) == 0);
  return count;
}

/* Runs a job in a process of its own, checks what it leaves, and returns how many files that is. */
static size_t run_with(size_t keep, fault fault, int step) {
  int ended;
  if (!run)
    run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  memset(run, 0, sizeof *run);
  CHECK(mkdtemp(strcpy(directory, "/tmp/corepost-faults-XXXXXX")));
  planned = fault, faulty_step = step;
  pid_t child = fork();
  if (child == 0) store_checkpoints(keep);
  CHECK(waitpid(child, &ended, 0) == child);

  uint64_t newest = check_newest();
  CHECK(newest >= run->confirmed);
  if (step >= 0 && fault <= KILL_AFTER) {
    CHECK(WIFSIGNALED(ended) && WTERMSIG(ended) == SIGKILL);
  } else {
    CHECK(ended == 0);
    /* An aborted one stays only if the disk refuses to remove it too. */
    CHECK(newest == run->confirmed || fault == FAIL_FROM_THEN_ON);
  }
  return remove_directory();
}

TEST(a_checkpoint_is_synced_and_named_before_it_is_confirmed_and_older_ones_go) {
  CHECK(run_with(2, KILL_BEFORE, -1) == 2);
  CHECK_TEXT(run->trace, "owwwfrdCowwwfrdCowwwfrduC");
}

TEST(no_fault_at_any_step_loses_a_confirmed_checkpoint) {
  for (size_t keep = 1; keep <= 2; keep++) {
    char steps[sizeof run->trace] = "";
    run_with(keep, KILL_BEFORE, -1);
    for (char *from = run->trace, *to = steps; *from; from++) {
      if (*from != 'C') *to++ = *from;
    }
    for (int step = 0; steps[step]; step++) {
      for (fault fault = 0; fault < FAULTS; fault++) {
        run_with(keep, fault, step);
        /* Only the checkpoint that met the fault is aborted, and a failed removal aborts none. */
        if (fault != FAIL_ONCE) continue;
        CHECK((run->aborted != 0) == (steps[step] != 'u'));
        CHECK(run->confirmed == CHECKPOINTS - (run->aborted == CHECKPOINTS));
      }
    }
  }
}

TEST(a_disk_that_takes_no_lock_file_is_read_and_is_written_only_once_it_does) {
  corepost_store *store, *second;
  corepost_checkpoint *newest;
  char lock[80], stored[80];
  run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(mkdtemp(strcpy(directory, "/tmp/corepost-faults-XXXXXX")));
  planned = KILL_BEFORE, faulty_step = -1;
  pid_t child = fork();
  if (child == 0) store_checkpoints(1);
  CHECK(waitpid(child, NULL, 0) == child);
  snprintf(lock, sizeof lock, "%s/.corepost-lock", directory);
  snprintf(stored, sizeof stored, "%s/checkpoint-%d", directory, CHECKPOINTS);
  CHECK(unlink(lock) == 0);

  is_read_only = true;
  OK(corepost_store_open(directory, 1, &store));
  FAILS(corepost_store_open(directory, 1, &second), WOULD_BLOCK, "locked");
  OK(corepost_store_load(store, &newest));
  CHECK(corepost_checkpoint_id(newest) == CHECKPOINTS && unlink(stored) == 0);
  FAILS(corepost_store_save(store, newest), SYSTEM, strerror(EROFS));
  is_read_only = false;
  OK(corepost_store_save(store, newest));
  OK(corepost_checkpoint_free(newest));
  OK(corepost_store_free(store));
  CHECK(remove_directory() == 1);
}

TEST(a_forked_child_neither_keeps_the_lock_nor_ends_it) {
  corepost_store *store, *second;
  int ends[2];
  char byte;
  CHECK(mkdtemp(strcpy(directory, "/tmp/corepost-faults-XXXXXX")) && pipe(ends) == 0);
  OK(corepost_store_open(directory, 1, &store));
  pid_t child = fork();
  if (child == 0) _exit(corepost_store_free(store));
  CHECK(waitpid(child, NULL, 0) == child);
  FAILS(corepost_store_open(directory, 1, &second), WOULD_BLOCK, "locked");

  if ((child = fork()) == 0) _exit(close(ends[1]) || read(ends[0], &byte, 1));
  OK(corepost_store_free(store));
  OK(corepost_store_open(directory, 1, &second));
  OK(corepost_store_free(second));
  CHECK(close(ends[1]) == 0 && waitpid(child, NULL, 0) == child && close(ends[0]) == 0);
  remove_directory();
}
