/* Which signals reach a task: a profiler's by default, and otherwise those that the host chooses.
 */
#include <pthread.h>
#include <signal.h>

#include "../../c/check.h"

static corepost_status read_mask(const corepost_task *task, void *mask, const void *argument,
                                 size_t size) {
  return pthread_sigmask(SIG_SETMASK, NULL, mask);
}

static bool task_blocks(const corepost_task_options *options, int signal) {
  sigset_t mask;
  corepost_task *task;
  OK(corepost_task_spawn(NULL, options, read_mask, &mask, NULL, &task));
  join_and_free(task);
  return sigismember(&mask, signal);
}

TEST(a_task_takes_a_profilers_signals_unless_its_starter_blocks_them) {
  sigset_t profiling, before;
  CHECK(!task_blocks(NULL, SIGPROF) && !task_blocks(NULL, SIGVTALRM));
  sigemptyset(&profiling);
  sigaddset(&profiling, SIGPROF);
  CHECK(pthread_sigmask(SIG_BLOCK, &profiling, &before) == 0);
  CHECK(task_blocks(NULL, SIGPROF));
  CHECK(pthread_sigmask(SIG_SETMASK, &before, NULL) == 0);
}

TEST(a_task_blocks_exactly_the_signals_that_the_host_lists) {
  corepost_task_options options;
  corepost_task *task;
  OK(corepost_task_options_init(&options, sizeof options));
  options.blocked_signals = (int[]){SIGPROF, -1};
  CHECK(!task_blocks(&options, SIGPROF) && !task_blocks(&options, SIGTERM));
  options.blocked_signal_count = 1;
  CHECK(task_blocks(&options, SIGPROF) && !task_blocks(&options, SIGTERM));
  options.blocked_signal_count = 2;
  FAILS(corepost_task_spawn(NULL, &options, read_mask, NULL, NULL, &task), INVALID_ARGUMENT,
        "signal -1");
}
