/* The library leaves the host's signals, libm and event loop as the host expects them. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "../../c/check.h"

static corepost_status read_mask(corepost_context *context, void *state, void *mask, size_t size) {
  CHECK(pthread_sigmask(SIG_SETMASK, NULL, mask) == 0);
  return COREPOST_OK;
}

TEST(a_task_takes_none_of_the_hosts_signals_but_its_own_faults) {
  fixture f;
  corepost_task *task;
  sigset_t mine, theirs, user_signal;
  open_fixture(&f, NULL);
  OK(corepost_mailbox_spawn(f.mailbox, NULL, NULL, &task));
  OK(corepost_sender_call(f.sender, read_mask, &theirs, sizeof theirs, PATIENCE));
  CHECK(pthread_sigmask(SIG_SETMASK, NULL, &mine) == 0);

  int hosts[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGALRM, SIGUSR1, SIGWINCH, SIGRTMIN};
  for (size_t i = 0; i < COUNT(hosts); i++)
    CHECK(sigismember(&theirs, hosts[i]) && !sigismember(&mine, hosts[i]));
  int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  for (size_t i = 0; i < COUNT(faults); i++) CHECK(!sigismember(&theirs, faults[i]));

  /* Blocked here only now: a task that took it would end the process. */
  int taken;
  sigemptyset(&user_signal);
  sigaddset(&user_signal, SIGUSR1);
  CHECK(pthread_sigmask(SIG_BLOCK, &user_signal, NULL) == 0);
  CHECK(kill(getpid(), SIGUSR1) == 0);
  OK(corepost_control_flush(f.control, PATIENCE));
  CHECK(sigwait(&user_signal, &taken) == 0 && taken == SIGUSR1);
  CHECK(pthread_sigmask(SIG_SETMASK, &mine, NULL) == 0);

  OK(corepost_task_stop(task));
  join_and_free(task);
  OK(corepost_sender_free(f.sender));
}

TEST(no_signal_gets_a_handler) {
  int signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGUSR1};
  for (size_t i = 0; i < COUNT(signals); i++) {
    struct sigaction action;
    CHECK(sigaction(signals[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL);
  }
}

/* Rust's archive has an fmod of its own, which sets no errno. */
TEST(libm_is_still_the_hosts) {
  double (*volatile remainder_of)(double, double) = fmod;
  errno = 0;
  CHECK(isnan(remainder_of(1, 0)) && errno == EDOM);
}

enum { PRODUCERS = 3, MAILS = 3000 };
static long mails_run;

static corepost_status count(corepost_context *context, void *state, void *payload, size_t size) {
  mails_run++;
  return COREPOST_OK;
}

/* Waits for every few mails, so that the loop keeps going idle. */
static void *produce(void *argument) {
  fixture *f = argument;
  for (int n = 1; n <= MAILS; n++) {
    OK(post_empty(f->sender, count));
    if (n % 7 == 0) OK(corepost_control_flush(f->control, PATIENCE));
  }
  return NULL;
}

static int watch(fixture *f, uint32_t trigger) {
  int descriptor, epoll = epoll_create1(EPOLL_CLOEXEC);
  struct epoll_event event = {.events = EPOLLIN | trigger};
  OK(corepost_mailbox_descriptor(f->mailbox, &descriptor));
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) == 0);
  return epoll;
}

static bool is_woken(int epoll, int timeout_ms) {
  struct epoll_event event;
  return epoll_wait(epoll, &event, 1, timeout_ms) == 1;
}

static void serve_from_epoll(uint32_t trigger) {
  fixture f;
  pthread_t producers[PRODUCERS];
  corepost_mailbox_options options = options_with_capacity(4);
  open_fixture(&f, &options);
  int epoll = watch(&f, trigger);
  mails_run = 0;
  for (int i = 0; i < PRODUCERS; i++) CHECK(pthread_create(&producers[i], NULL, produce, &f) == 0);

  while (mails_run < PRODUCERS * MAILS) {
    CHECK(is_woken(epoll, PATIENCE / MILLISECOND));
    for (corepost_progress progress = COREPOST_PROGRESS_MORE; progress == COREPOST_PROGRESS_MORE;)
      OK(corepost_mailbox_step(f.mailbox, 3, COREPOST_FOREVER, &progress, NULL));
  }
  for (int i = 0; i < PRODUCERS; i++) CHECK(pthread_join(producers[i], NULL) == 0);
  CHECK(step(&f) == COREPOST_PROGRESS_IDLE && !is_woken(epoll, 0));
  close(epoll);
  close_fixture(&f);
}

TEST(level_triggered_epoll_loses_no_wake_up) { serve_from_epoll(0); }

TEST(edge_triggered_epoll_loses_no_wake_up) { serve_from_epoll(EPOLLET); }

/* Each write to the descriptor is an edge. */
TEST(only_the_first_post_to_an_idle_loop_writes_to_the_descriptor) {
  fixture f;
  open_fixture(&f, NULL);
  int epoll = watch(&f, EPOLLET);
  CHECK(step(&f) == COREPOST_PROGRESS_IDLE);
  OK(post_empty(f.sender, count));
  CHECK(is_woken(epoll, 0));
  for (int n = 0; n < 100; n++) {
    OK(post_empty(f.sender, count));
    OK(corepost_mailbox_step(f.mailbox, 1, COREPOST_FOREVER, NULL, NULL));
    CHECK(!is_woken(epoll, 0));
  }
  close(epoll);
  close_fixture(&f);
}
