/*
 * The misuse driver: random calls, legal and not, from any thread and from inside callbacks.
 *
 * It keeps only the rules that the library cannot check: a pointer is NULL or valid, and a handle
 * is not freed while another call uses it.
 */
#ifndef DRIVER_H
#define DRIVER_H

#include <corepost.h>
#include <stdatomic.h>
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
_Noreturn void fail(const char *what, const char *file, int line);

/* Moves: each makes a call or a few. One of weight 2 is made twice as often. */

#define MOVE(name, weight)                                                              \
  static void name(void);                                                               \
  __attribute__((constructor)) static void add_##name(void) { add_move(name, weight); } \
  static void name(void)
void add_move(void (*move)(void), unsigned weight);
/* What every callback does: perhaps a few moves, and then a random status. */
corepost_status misbehave(corepost_context *context);
enum { UNKNOWN_STATUS = -7 };

/* Calls corepost_<function>, checks its status, and says whether it succeeded. */
#define CALL(function, ...) succeeded(#function, corepost_##function(__VA_ARGS__))
bool succeeded(const char *function, corepost_status status);

/* Where this thread is. */
typedef struct {
  bool is_main;
  unsigned depth;
  /* Those of the callbacks that it is inside, or that the thread which waits for it is. */
  corepost_context *context;
  const corepost_task *task;
} place;
extern _Thread_local place here;
/* That of the callback which this thread is in, or of some mailbox, or NULL. */
corepost_context *any_context(void);
const corepost_control *any_control(void);

/* Random arguments. */

uint64_t below(uint64_t limit);
#define ONE_IN(n) (below(n) == 0)
#define OR_NULL(pointer) (ONE_IN(24) ? NULL : (pointer))
/* Mostly below `usual`, and now and then at the edge of its type or of some limit. */
uint64_t number(uint64_t usual);
uint64_t timeout(void);
/* A size of struct: mostly the right one, and never more. */
size_t struct_size(size_t right);
const char *name(void);
/* A size, at times more than the memory left. `zeroes` has that many bytes, unless it is past every
 * limit. */
size_t byte_count(void);
extern const void *zeroes;
extern bool memory_is_capped;

/* What the library has been given, and must give back exactly once. */

extern atomic_long lent;
void *lend(void);
/* Passes `accepted` on, having taken `user` back if the call did not accept it. */
bool settle(void *user, bool accepted);
void release(void *user);
void touch(void *user);
corepost_status callback(corepost_context *context, void *state, void *user);

/* The handles that are alive. They are freed in this order at the end of a round. */

typedef enum {
  RESERVATION,
  PROMISE,
  REPLY,
  FEED,
  METRICS,
  MAILBOX,
  BUILDER,
  CHAIN,
  COMPLETER,
  WRITER,
  PENDING,
  CHECKPOINT,
  INLET,
  STREAM,
  OBJECT,
  SENDER,
  SIGNAL,
  TASK,
  JOB,
  EXECUTOR,
  WATCHDOG,
  KINDS
} kind;
/* A handle that stays alive until the end of this move, or NULL. */
void *borrow(kind kind);
/* A handle that nobody else is using, or NULL. Free it, or `keep` it. */
void *take(kind kind);
void keep(kind kind, void *handle);
size_t borrowed_count(void);
void return_borrowed(size_t count);
void free_all_handles(void);

/* Defines how to free a kind, and a move that does. */
#define DISPOSAL(kind, free)                                                                      \
  static bool dispose_##kind(void *handle) { return free; }                                       \
  __attribute__((constructor)) static void set_##kind(void) { disposals[kind] = dispose_##kind; } \
  MOVE(free_##kind, 1) {                                                                          \
    void *handle = take(kind);                                                                    \
    if (!dispose_##kind(handle)) keep(kind, handle);                                              \
  }
extern bool (*disposals[KINDS])(void *handle);

/* Tasks. */

const corepost_task_options *task_options(corepost_task_options *options);
/* Settles the options' pointer and, if it has `started`, keeps the task. */
bool settle_task(const corepost_task_options *options, bool started, corepost_task *const *task);
bool may_start_tasks(void);
/* Has `end_all_tasks` cancel, join and free a task or a job. */
void end_later(void (*end)(void *handle), void *handle);
void end_job(void *job);
void end_all_tasks(void);
void visit_task(void *user, const corepost_task *task);

/* Chains. */

typedef enum { FROM_SOURCE, FROM_INLET, FROM_INPUT, HEADS } head;
/* A chain of a few stages, or NULL. */
corepost_chain *new_chain(head head);
/* Its state is lent. */
corepost_operator new_operator(bool is_source);
void add_stage(corepost_chain *chain);
/* A keyed operator, windows, a join, event time or a side sink. */
void add_stateful_stage(corepost_chain *chain);
bool from_partitions(const corepost_mailbox_options *options, corepost_chain **chain);
void add_exactly_once_sink(corepost_chain *chain);
void make_handles(corepost_chain *chain);
int64_t event_time(void);
/* Fills in `storage`, and returns it or NULL. */
const corepost_meta *meta(corepost_meta *storage);
void read_snapshot(const corepost_snapshot *snapshot);
void keep_borrowed_checkpoint(const corepost_checkpoint *checkpoint);
corepost_status visit_part(void *user, int32_t group, const corepost_checkpoint *part);
/* Gives a job a directory or a function to store its checkpoints in. */
void add_store(corepost_job_builder *builder);

#endif
