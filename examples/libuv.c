/* A mailbox on a libuv loop: a poll handle for its descriptor, a timer for its next deadline, and
   an idle handle for when a step leaves work over. Build with `-lcorepost -luv`. */
#include <corepost.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#define MILLISECOND 1000000
#define BUDGET 64 /* Mails in a step, after which the loop's other handles get their turn. */

typedef struct {
  corepost_mailbox *mailbox;
  uv_poll_t readable;
  uv_timer_t deadline;
  uv_idle_t more;
} driver;

static void check(corepost_status status) {
  if (status == COREPOST_OK) return;
  fprintf(stderr, "libuv: %s\n", corepost_last_error());
  exit(1);
}

static void step(driver *d);
static void on_deadline(uv_timer_t *handle) { step(handle->data); }
static void on_more(uv_idle_t *handle) { step(handle->data); }
static void on_readable(uv_poll_t *handle, int status, int events) {
  (void)status, (void)events;
  step(handle->data);
}

static void step(driver *d) {
  corepost_progress progress;
  uint64_t next_timer_ns;
  check(corepost_mailbox_step(d->mailbox, BUDGET, COREPOST_FOREVER, &progress, &next_timer_ns));
  uv_idle_stop(&d->more);
  uv_timer_stop(&d->deadline);

  if (progress == COREPOST_PROGRESS_MORE || progress == COREPOST_PROGRESS_PAUSED) {
    uv_idle_start(&d->more, on_more);
  } else if (progress != COREPOST_PROGRESS_IDLE) {
    uv_close((uv_handle_t *)&d->readable, NULL);
    uv_close((uv_handle_t *)&d->deadline, NULL);
    uv_close((uv_handle_t *)&d->more, NULL);
  } else if (next_timer_ns != COREPOST_FOREVER) {
    uv_timer_start(&d->deadline, on_deadline, next_timer_ns / MILLISECOND + 1, 0);
  }
}

static int attach(driver *d, uv_loop_t *loop) {
  int descriptor;
  check(corepost_mailbox_descriptor(d->mailbox, &descriptor));
  d->readable.data = d->deadline.data = d->more.data = d;
  return uv_timer_init(loop, &d->deadline) || uv_idle_init(loop, &d->more) ||
         uv_poll_init(loop, &d->readable, descriptor) ||
         uv_poll_start(&d->readable, UV_READABLE, on_readable);
}

/* The application: a thread sends numbers, and a timer ends the loop 5 ms after the last. */

enum { LAST = 10000 };

static corepost_status report(corepost_context *context, void *sum, void *user) {
  (void)user;
  printf("sum = %ld\n", *(long *)sum);
  return corepost_context_finish(context);
}

static corepost_status add(corepost_context *context, void *sum, void *payload, size_t size) {
  (void)size;
  *(long *)sum += *(int *)payload;
  if (*(int *)payload < LAST) return COREPOST_OK;
  corepost_timer soon = {.size = sizeof soon, .time_ns = 5 * MILLISECOND};
  return corepost_context_schedule(context, &soon, report, NULL, NULL, NULL);
}

static void produce(void *sender) {
  for (int n = 1; n <= LAST; n++)
    check(corepost_sender_post(sender, add, NULL, &n, sizeof n, COREPOST_FOREVER));
  corepost_sender_free(sender);
}

int main(void) {
  long sum = 0;
  driver d;
  corepost_sender *sender;
  uv_thread_t producer;
  check(corepost_mailbox_new(NULL, &sum, NULL, &d.mailbox));
  check(corepost_mailbox_sender(d.mailbox, COREPOST_NORMAL, &sender));
  if (attach(&d, uv_default_loop()) || uv_thread_create(&producer, produce, sender)) return 1;

  uv_run(uv_default_loop(), UV_RUN_DEFAULT);

  uv_thread_join(&producer);
  check(corepost_mailbox_free(d.mailbox));
  return uv_loop_close(uv_default_loop());
}
