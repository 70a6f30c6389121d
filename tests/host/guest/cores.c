/* The cores of unpinned tasks. */
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../c/check.h"

static bool has_2048_cores;

/* Replaces libc's, so as to answer like a kernel with more cores than a cpu_set_t holds. */
int sched_getaffinity(pid_t thread, size_t size, cpu_set_t *cores) {
  CPU_ZERO_S(size, cores);
  if (!has_2048_cores) return syscall(SYS_sched_getaffinity, thread, size, cores) < 0 ? -1 : 0;
  if (size < CPU_ALLOC_SIZE(2048)) return errno = EINVAL, -1;
  CPU_SET_S(3, size, cores);
  CPU_SET_S(2047, size, cores);
  return 0;
}

TEST(cores_above_1023_are_listed) {
  int64_t cores[2];
  size_t count;
  has_2048_cores = true;
  OK(corepost_allowed_cores(cores, COUNT(cores), &count));
  has_2048_cores = false;
  CHECK(count == 2 && cores[0] == 3 && cores[1] == 2047);
}

static corepost_status read_cores(const corepost_task *task, void *cores, const void *argument,
                                  size_t size) {
  return sched_getaffinity(0, sizeof(cpu_set_t), cores);
}

static cpu_set_t cores_of_a_task(void) {
  cpu_set_t cores;
  corepost_task *task;
  OK(corepost_task_spawn(NULL, NULL, read_cores, &cores, NULL, &task));
  join_and_free(task);
  return cores;
}

TEST(unpinned_tasks_run_on_the_cores_that_the_host_states) {
  cpu_set_t at_first = cores_of_a_task(), cores;
  int64_t core = sched_getcpu(), listed;
  size_t count;
  corepost_task *task;

  OK(corepost_set_allowed_cores((int64_t[]){core, core}, 2));
  FAILS(corepost_set_allowed_cores((int64_t[]){0, -1}, 2), INVALID_ARGUMENT, "core");
  FAILS(corepost_set_allowed_cores((int64_t[]){1 << 20}, 1), INVALID_ARGUMENT, "core 1048576");
  OK(corepost_allowed_cores(&listed, 1, &count));
  cores = cores_of_a_task();
  CHECK(count == 1 && listed == core && CPU_COUNT(&cores) == 1 && CPU_ISSET(core, &cores));

  OK(corepost_set_allowed_cores((int64_t[]){8191}, 1));
  FAILS(corepost_task_spawn(NULL, NULL, read_cores, &cores, NULL, &task), INVALID_ARGUMENT, "8191");

  OK(corepost_set_allowed_cores(NULL, 0));
  cores = cores_of_a_task();
  CHECK(CPU_EQUAL(&cores, &at_first));
}
