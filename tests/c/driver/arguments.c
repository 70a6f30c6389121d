/* Random arguments, and pointers that must come back. */
#include "driver.h"

atomic_long lent;

uint64_t number(uint64_t usual) {
  static const uint64_t edges[] = {0,          9,         1 << 16 | 1, (1 << 22) + 1, INT32_MAX,
                                   UINT32_MAX, INT64_MAX, 1ull << 63,  UINT64_MAX};
  return ONE_IN(30) ? edges[below(COUNT(edges))] : below(usual);
}

uint64_t timeout(void) { return ONE_IN(4) ? below(100000) : COREPOST_NO_WAIT; }

size_t struct_size(size_t right) { return ONE_IN(30) ? below(right) : right; }

const char *name(void) {
  static const char *const odd[] = {NULL, "", "\xff\xfe", "a name that is too long for a thread"};
  static const char *const plain[] = {"a", "b", "c"};
  return ONE_IN(12) ? odd[below(COUNT(odd))] : plain[below(COUNT(plain))];
}

size_t byte_count(void) {
  if (!ONE_IN(16)) return below(ONE_IN(8) ? 100 : 33);
  if (memory_is_capped && ONE_IN(2)) return COREPOST_MAX_MAIL_SIZE;
  return SIZE_MAX >> below(2);
}

/* On the heap, so that a sanitizer sees a use after the release, or a second release. */
void *lend(void) {
  lent++;
  return calloc(1, 1);
}

void touch(void *user) { CHECK(*(char *)user == 0); }

bool settle(void *user, bool accepted) {
  if (!accepted) {
    free(user);
    lent--;
  }
  return accepted;
}

void release(void *user) {
  misbehave(NULL);
  settle(user, false);
}

corepost_status callback(corepost_context *context, void *state, void *user) {
  corepost_status status = misbehave(context);
  touch(user);
  return status;
}
