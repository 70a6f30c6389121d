/* When the library calls membarrier(), and what it does if that is refused. The linker sends the
 * library's system calls here, so the tests run on one thread and need no real barrier. */
#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "../c/check.h"

static int barriers;
static bool refusing;

long __real_syscall(long number, ...);

long __wrap_syscall(long number, ...) {
  if (number == SYS_membarrier) return barriers++, refusing ? errno = EPERM, -1 : 0;
  long a[6];
  va_list list;
  va_start(list, number);
  for (size_t i = 0; i < COUNT(a); i++) a[i] = va_arg(list, long);
  va_end(list);
  return __real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static corepost_status nothing(corepost_context *context, void *state, void *payload, size_t size) {
  return COREPOST_OK;
}

static corepost_status count_values(corepost_context *context, void *state, void *total,
                                    const void *values, size_t count) {
  *(size_t *)total += count;
  return COREPOST_OK;
}

/* Three bursts of mail, and of `values` in a feed. The owner prepares to sleep after each.
 * Returns the calls that they cause. */
static int barriers_for(bool forbid, size_t values, bool refuse) {
  fixture f;
  corepost_feed *feed;
  size_t total = 0;
  corepost_mailbox_options options = options_with_capacity(1024);
  options.forbid_membarrier = forbid;
  open_fixture(&f, &options);
  OK(corepost_sender_feed(f.sender, 1, 4096, count_values, &total, NULL, &feed));
  const int before = barriers;
  refusing = refuse;
  for (size_t burst = 1; burst <= 3; burst++) {
    for (int i = 0; i < 1000; i++) OK(post_empty(f.sender, nothing));
    for (size_t i = 0; i < values; i++) OK(corepost_feed_push(feed, "x", 1, COREPOST_NO_WAIT));
    step(&f);
    CHECK(total == burst * values);
  }
  OK(corepost_feed_free(feed));
  close_fixture(&f);
  return barriers - before;
}

/* One test, as the process registers once and a refusal is for good. */
TEST(the_barrier_is_rare_and_can_be_forbidden_or_withdrawn) {
  barriers_for(true, 4000, false);
  CHECK(barriers == 0);
  CHECK(barriers_for(false, 100, false) == 0);
  CHECK(barriers_for(false, 4000, false) == 3);
  CHECK(barriers_for(false, 4000, true) == 1);
  CHECK(barriers_for(false, 4000, false) == 0);
}
