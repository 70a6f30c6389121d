/* The longest chain runs on the smallest task's stack, and overflows no thread's.
 *
 * It is a program of its own, as glibc would hand out the larger stacks of earlier threads. */
#include <pthread.h>

#include "../c/check.h"

enum { KIB = 1024, MAX_DEPTH = 128 };

static int length, arrived;
/* The stack that each operator uses by itself. */
static size_t frame_size;
static char *first_frame, *last_frame;

static corepost_status relay(corepost_context *context, void *state,
                             const corepost_record *record) {
  volatile char locals[frame_size + 1];
  for (size_t i = sizeof locals; i-- > 0;) locals[i] = 0;
  return corepost_context_emit(context, record->data, record->size, record->meta) + locals[0];
}

static corepost_status arrive(corepost_context *context, void *state,
                              const corepost_record *record) {
  arrived++;
  return COREPOST_OK;
}

static corepost_status note_depth(corepost_context *context, void *state, int64_t time) {
  last_frame = __builtin_frame_address(0);
  return COREPOST_OK;
}

/* Sends a record and a watermark down the chain, from the innermost of the yields. */
static corepost_status dive(corepost_context *context, void *state, void *payload, size_t size) {
  int depth = *(int *)payload;
  if (depth == 0) first_frame = __builtin_frame_address(0);
  if (depth < MAX_DEPTH - 1) return corepost_context_try_yield(context, 0, NULL);
  corepost_status status = corepost_emit(context, "x", 1);
  if (!status) status = corepost_context_emit_watermark(context, 1);
  return status ? status : corepost_context_end_input(context);
}

static corepost_status rest(corepost_context *context, void *state, const corepost_record *none) {
  return corepost_context_pause_input(context);
}

static corepost_chain *chain_that_dives(int from_depth) {
  corepost_operator source = {.size = sizeof source, .name = "source", .process = rest};
  corepost_operator middle = {.size = sizeof middle, .process = relay};
  corepost_operator sink = {.size = sizeof sink, .process = arrive, .on_watermark = note_depth};
  corepost_chain *chain;
  corepost_sender *sender;
  arrived = 0, last_frame = NULL;
  OK(corepost_chain_from_source(NULL, &source, &chain));
  for (int i = 2; i < length; i++) OK(corepost_chain_add_operator(chain, &middle));
  OK(corepost_chain_add_operator(chain, &sink));
  OK(corepost_chain_sender(chain, "source", COREPOST_NORMAL, &sender));
  for (int depth = from_depth; depth < MAX_DEPTH; depth++)
    OK(corepost_sender_post(sender, dive, NULL, &depth, sizeof depth, COREPOST_NO_WAIT));
  OK(corepost_sender_free(sender));
  return chain;
}

static corepost_status run_on_the_smallest_stack(void) {
  corepost_task_options options;
  corepost_task *task;
  OK(corepost_task_options_init(&options, sizeof options));
  options.stack_size = 64 * KIB;
  OK(corepost_chain_spawn(chain_that_dives(0), NULL, &options, &task));
  corepost_status status = corepost_task_join(task, PATIENCE);
  OK(corepost_task_free(task));
  return status;
}

TEST(a_chain_of_any_length_runs_inside_the_deepest_yields_on_the_smallest_stack) {
  frame_size = 0;
  for (length = 2; length <= (int)COREPOST_MAX_OPERATORS; length += length < 64 ? length : 16) {
    OK(run_on_the_smallest_stack());
    CHECK(arrived == 1 && last_frame);
  }
  /* A third of the library's share is to spare, so that frames which grow are noticed in time. */
  CHECK(first_frame - last_frame < 1024 * KIB);
}

TEST(a_chain_whose_frames_outgrow_a_tasks_stack_fails) {
  length = COREPOST_MAX_OPERATORS, frame_size = 20 * KIB;
  FAILS(run_on_the_smallest_stack(), WRONG_STATE, "KiB of stack");
}

static void *run_on_this_thread(void *chain) {
  corepost_status status = corepost_chain_run(chain);
  if (status) FAILS(status, WRONG_STATE, "KiB of stack");
  return (void *)(intptr_t)status;
}

TEST(a_chain_of_any_length_runs_or_fails_on_a_small_thread_of_the_host) {
  int failures = 0;
  frame_size = 2 * KIB;
  for (length = 2; length <= (int)COREPOST_MAX_OPERATORS; length *= 2) {
    corepost_chain *chain = chain_that_dives(MAX_DEPTH - 1);
    pthread_attr_t attributes;
    pthread_t thread;
    void *failed;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 256 * KIB) == 0);
    CHECK(pthread_create(&thread, &attributes, run_on_this_thread, chain) == 0);
    CHECK(pthread_join(thread, &failed) == 0 && pthread_attr_destroy(&attributes) == 0);
    CHECK(failed ? length > 16 : arrived == 1);
    failures += failed != NULL;
    OK(corepost_chain_free(chain));
  }
  CHECK(failures > 0);
}
