/* Moves that leave a callback with a loop: waits, hooks and watches. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

static corepost_status done(corepost_context *context, void *state, void *user,
                            corepost_status status, void *payload, size_t size) {
  CHECK(status == COREPOST_OK || (!payload && *corepost_last_error()));
  corepost_status own = callback(context, state, user);
  if (size) memset(payload, 1, size);
  return own;
}

MOVE(await, 10) {
  corepost_context *context = any_context();
  corepost_signal *signal = NULL, **wanted = ONE_IN(2) ? &signal : NULL;
  corepost_done_fn tell = OR_NULL(done);
  void *user = lend(), *handle;
  switch (below(5)) {
    case 0:
      settle(user, CALL(context_on_room, context, borrow(SENDER), tell, user, release, wanted));
      break;
    case 1:
      settle(user, CALL(context_on_flush, context, any_control(), tell, user, release, wanted));
      break;
    case 2:
      handle = take(FEED);
      settle(user,
             CALL(context_on_feed_room, context, handle, number(6), tell, user, release, wanted));
      keep(FEED, handle);
      break;
    default:
      handle = take(REPLY);
      if (!settle(user, CALL(context_on_reply, context, handle, tell, user, release, wanted))) {
        keep(REPLY, handle);
      }
  }
  keep(SIGNAL, signal);
}

MOVE(set_hook, 4) {
  corepost_context *context = any_context();
  void *user = lend();
  settle(user, ONE_IN(2) ? CALL(context_on_batch_end, context, OR_NULL(callback), user, release)
                         : CALL(context_on_idle, context, OR_NULL(callback), user, release));
}

/* The driver's own pipe. It stays empty, so only its second end is ever ready. */
static int ends[2];

__attribute__((constructor)) static void open_pipe(void) { CHECK(pipe2(ends, O_NONBLOCK) == 0); }

static int descriptor(void) { return !ONE_IN(12) ? ends[below(2)] : ONE_IN(2) ? -1 : INT32_MAX; }

static corepost_readiness readiness(void) { return 1 + number(2); }

/* It soon ends its watch, or a step with no budget would never return. */
static corepost_status on_ready(corepost_context *context, void *state, void *user) {
  if (ONE_IN(2)) CALL(context_unwatch, context, ends[1], COREPOST_WRITABLE);
  return callback(context, state, user);
}

MOVE(watch, 4) {
  void *user = lend();
  settle(user, CALL(context_watch, any_context(), descriptor(), readiness(), OR_NULL(on_ready),
                    user, release));
}

MOVE(unwatch, 2) { CALL(context_unwatch, any_context(), descriptor(), readiness()); }
