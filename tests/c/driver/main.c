/* Usage: driver [ROUNDS [FIRST_SEED [cap]]]. With `cap`, memory is limited and sizes go past it. */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "driver.h"

enum { MOVES_PER_ROUND = 900, DEEPEST = 4, STATUSES = COREPOST_UNSUPPORTED + 1 };

_Thread_local place here;
const void *zeroes;
bool memory_is_capped;

static void (*moves[1024])(void);
static size_t move_count;
static atomic_int fuel;
static _Atomic uint64_t round_seed, threads_seeded;
static _Thread_local uint64_t random_state;

static pthread_mutex_t record_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  const char *name;
  bool has_succeeded;
} functions[512];
static unsigned long answers[STATUSES];

void fail(const char *what, const char *file, int line) {
  fprintf(stderr, "%s:%d: seed %lu: failed: %s (last error: %s)\n", file, line,
          (unsigned long)round_seed, what, corepost_last_error());
  abort();
}

uint64_t below(uint64_t limit) {
  if (!random_state) random_state = round_seed << 20 | ++threads_seeded;
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return (random_state >> 33) % limit;
}

void add_move(void (*move)(void), unsigned weight) {
  CHECK(move_count + weight <= COUNT(moves));
  while (weight--) moves[move_count++] = move;
}

static void make_moves(uint64_t count) {
  if (here.depth == DEEPEST) return;
  here.depth++;
  while (count-- && fuel-- > 0) {
    size_t borrowed = borrowed_count();
    moves[below(move_count)]();
    return_borrowed(borrowed);
  }
  here.depth--;
}

corepost_status misbehave(corepost_context *context) {
  corepost_context *outer = here.context;
  if (context) here.context = context;
  if (ONE_IN(2)) make_moves(1 + below(4));
  here.context = outer;
  if (!ONE_IN(40)) return COREPOST_OK;
  return ONE_IN(2) ? corepost_fail(name()) : ONE_IN(2) ? UNKNOWN_STATUS : COREPOST_CLOSED;
}

bool succeeded(const char *function, corepost_status status) {
  if (status < 0 || status >= STATUSES || status == COREPOST_PANICKED)
    fail(function, __FILE__, __LINE__);
  CHECK(status == COREPOST_OK || *corepost_last_error());
  pthread_mutex_lock(&record_lock);
  size_t i = 0;
  while (functions[i].name && strcmp(functions[i].name, function)) CHECK(++i < COUNT(functions));
  functions[i].name = function;
  functions[i].has_succeeded |= status == COREPOST_OK;
  answers[status]++;
  pthread_mutex_unlock(&record_lock);
  return status == COREPOST_OK;
}

static void *stand_in(void *waiting) {
  here = *(place *)waiting;
  here.is_main = false;
  make_moves(1 + below(8));
  return NULL;
}

MOVE(from_another_thread, 6) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, stand_in, &here) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
}

/* The limit is on writable memory, so `zeroes` does not count. */
static void cap_memory(void) {
  struct rlimit limit = {400 << 20, 400 << 20};
  CHECK(setrlimit(RLIMIT_DATA, &limit) == 0);
#ifdef M_ARENA_MAX
  /* glibc's further arenas stay writable when they are empty, and would use the limit up. */
  mallopt(M_ARENA_MAX, 1);
#endif
  memory_is_capped = true;
}

static bool all_have_succeeded(void) {
  for (size_t i = 0; functions[i].name; i++) {
    if (!functions[i].has_succeeded) return false;
  }
  return true;
}

/* A driver whose calls all fail, or all succeed, has shown little. */
static void report_coverage(void) {
  size_t count = 0;
  unsigned long calls = 0;
  for (; functions[count].name; count++) {
    if (!functions[count].has_succeeded) fail(functions[count].name, "never succeeded", 0);
  }
  for (corepost_status status = 0; status < STATUSES; status++) calls += answers[status];
  printf("%lu calls of %zu functions, %lu of them refused\n", calls, count, calls - answers[0]);
  CHECK(answers[COREPOST_INVALID_ARGUMENT] && answers[COREPOST_TOO_LARGE]);
  CHECK(answers[COREPOST_WRONG_THREAD] && answers[COREPOST_WRONG_STATE]);
  CHECK(answers[COREPOST_OUT_OF_MEMORY] || !memory_is_capped);
}

int main(int argc, char **argv) {
  uint64_t rounds = argc > 1 ? strtoull(argv[1], NULL, 10) : 200;
  uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
  zeroes = mmap(NULL, COREPOST_MAX_MAIL_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(zeroes != MAP_FAILED);
  if (argc > 3) cap_memory();
  here.is_main = true;
  /* Some calls succeed only if a task answers in time, which a busy machine makes rare. */
  for (round_seed = first; round_seed < first + (all_have_succeeded() ? 1 : 20) * rounds;
       round_seed++) {
    alarm(120);
    random_state = threads_seeded = 0;
    fuel = MOVES_PER_ROUND;
    make_moves(MOVES_PER_ROUND);
    end_all_tasks();
    free_all_handles();
    CHECK(lent == 0);
  }
  report_coverage();
  return 0;
}
