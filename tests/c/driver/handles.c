/* The handles that are alive, and who is using them. */
#include <pthread.h>

#include "driver.h"

/* Moves choose among the newest few, so that they meet on the same handles. */
enum { NEWEST = 3 };
/* How many moves of a round may start tasks. */
enum { STARTS = 10 };

typedef struct {
  void *handle;
  unsigned users;
} entry;

bool (*disposals[KINDS])(void *handle);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry pools[KINDS][4096];
static size_t counts[KINDS];
static _Thread_local entry *borrowed[256];
static _Thread_local size_t borrowed_here;

static entry *choose(kind kind) {
  entry *found = NULL;
  size_t wanted = ONE_IN(30) ? 0 : 1 + below(NEWEST);
  for (size_t i = counts[kind]; wanted && i--;) {
    if (pools[kind][i].handle) found = &pools[kind][i], wanted--;
  }
  return found;
}

void *borrow(kind kind) {
  pthread_mutex_lock(&lock);
  entry *found = choose(kind);
  void *handle = found ? found->handle : NULL;
  if (found) {
    CHECK(borrowed_here < COUNT(borrowed));
    found->users++;
    borrowed[borrowed_here++] = found;
  }
  pthread_mutex_unlock(&lock);
  return handle;
}

size_t borrowed_count(void) { return borrowed_here; }

void return_borrowed(size_t count) {
  pthread_mutex_lock(&lock);
  while (borrowed_here > count) borrowed[--borrowed_here]->users--;
  pthread_mutex_unlock(&lock);
}

void *take(kind kind) {
  pthread_mutex_lock(&lock);
  entry *found = choose(kind);
  void *handle = found && !found->users ? found->handle : NULL;
  if (handle) found->handle = NULL;
  pthread_mutex_unlock(&lock);
  return handle;
}

void keep(kind kind, void *handle) {
  if (!handle) return;
  pthread_mutex_lock(&lock);
  CHECK(counts[kind] < COUNT(pools[kind]));
  pools[kind][counts[kind]++] = (entry){handle, 0};
  pthread_mutex_unlock(&lock);
}

void free_all_handles(void) {
  for (kind kind = 0; kind < KINDS; kind++) {
    while (counts[kind]) {
      void *handle = pools[kind][--counts[kind]].handle;
      CHECK(!handle || disposals[kind](handle));
    }
  }
}

static atomic_int starts;
static struct running {
  void (*end)(void *handle);
  void *handle;
} running[256];
static size_t running_count;

bool may_start_tasks(void) { return ONE_IN(2) && starts++ < STARTS; }

void end_later(void (*end)(void *handle), void *handle) {
  pthread_mutex_lock(&lock);
  CHECK(running_count < COUNT(running));
  running[running_count++] = (struct running){end, handle};
  pthread_mutex_unlock(&lock);
}

/* A task that is still starting another lists it before it ends. */
void end_all_tasks(void) {
  for (;;) {
    pthread_mutex_lock(&lock);
    struct running next = running_count ? running[--running_count] : (struct running){0};
    pthread_mutex_unlock(&lock);
    if (!next.end) break;
    next.end(next.handle);
  }
  starts = 0;
}
