/* Starting tasks with too little memory gives OUT_OF_MEMORY, and the executor is still of use. */
#include <sys/resource.h>
#include <unistd.h>

#include "../c/check.h"

enum { MIB = 1 << 20 };

/* Lets the address space grow by only that much more, or as far as it may if `spare` is 0. */
static void limit_memory(size_t spare) {
  struct rlimit limit;
  size_t pages;
  FILE *sizes = fopen("/proc/self/statm", "r");
  CHECK(sizes && fscanf(sizes, "%zu", &pages) == 1 && fclose(sizes) == 0);
  CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
  limit.rlim_cur = spare ? pages * sysconf(_SC_PAGESIZE) + spare : limit.rlim_max;
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static corepost_status do_nothing(const corepost_task *task, void *user, const void *argument,
                                  size_t size) {
  return COREPOST_OK;
}

static void check_and_free(corepost_executor *executor) {
  corepost_task *task;
  limit_memory(0);
  CHECK(corepost_executor_free_slots(executor) == corepost_executor_slots(executor));
  OK(corepost_task_spawn(executor, NULL, do_nothing, NULL, NULL, &task));
  join_and_free(task);
  OK(corepost_executor_free(executor));
}

TEST(many_tasks_at_once) {
  static corepost_submission submissions[COREPOST_MAX_SLOTS];
  static corepost_task *tasks[COREPOST_MAX_SLOTS];
  corepost_task_options options;
  corepost_executor *executor;
  OK(corepost_task_options_init(&options, sizeof options));
  options.stack_size = 64 << 10;
  for (size_t i = 0; i < COUNT(submissions); i++)
    submissions[i] = (corepost_submission){.options = &options, .invoke = do_nothing};
  OK(corepost_executor_new(NULL, COREPOST_MAX_SLOTS, &executor));

  /* With the most, their records do not fit; with fewer, their threads do not. */
  for (size_t count = COREPOST_MAX_SLOTS; count >= 1024; count /= 8)
    for (size_t spare = MIB / 4; spare < 40 * MIB; spare += spare / 2) {
      limit_memory(spare);
      FAILS(corepost_executor_submit_all(executor, submissions, count, tasks), OUT_OF_MEMORY, "");
      limit_memory(0);
    }
  check_and_free(executor);
}

TEST(a_huge_name_argument_or_stack) {
  enum { HUGE = 100 * MIB };
  char *text = calloc(HUGE + 1, 1);
  corepost_task_options options;
  corepost_executor *executor;
  corepost_task *task;
  memset(text, 'x', HUGE);
  OK(corepost_executor_new(NULL, 1, &executor));
  OK(corepost_executor_register(executor, "work", do_nothing, NULL, NULL));
  OK(corepost_task_options_init(&options, sizeof options));

  limit_memory(20 * MIB);
  FAILS(corepost_executor_register(executor, text, do_nothing, NULL, NULL), OUT_OF_MEMORY, "");
  FAILS(corepost_executor_submit(executor, NULL, text, NULL, 0, &task), NOT_FOUND, "xxx");
  FAILS(corepost_executor_submit(executor, NULL, "work", text, HUGE, &task), OUT_OF_MEMORY, "");
  options.stack_size = HUGE;
  FAILS(corepost_executor_submit(executor, &options, "work", NULL, 0, &task), OUT_OF_MEMORY, "");
  options.stack_size = MIB;
  options.name = text;
  FAILS(corepost_executor_submit(executor, &options, "work", NULL, 0, &task), OUT_OF_MEMORY, "");

  /* One copy of the name is all that a task needs. */
  limit_memory(HUGE + 20 * MIB);
  OK(corepost_executor_submit(executor, &options, "work", NULL, 0, &task));
  join_and_free(task);
  check_and_free(executor);
  free(text);
}
