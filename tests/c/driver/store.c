/* Moves on stores, and on checkpoints that stream. */
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "driver.h"

static char root[] = "/tmp/corepost-driver-XXXXXX";

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
  return remove(path);
}

__attribute__((constructor)) static void make_root(void) { CHECK(mkdtemp(root)); }

__attribute__((destructor)) static void remove_root(void) {
  nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* One of a few, so that some are locked or hold another job's checkpoints. */
static const char *directory(char path[static 64]) {
  snprintf(path, 64, "%s/%d", root, (int)below(ONE_IN(2) ? 2 : 200));
  return OR_NULL(path);
}

typedef struct {
  char bytes[4096];
  size_t size, read;
  const corepost_pending_checkpoint *pending;
} tape;

static corepost_status record(void *user, const void *data, size_t size) {
  tape *to = user;
  corepost_pending_checkpoint_position(to->pending, name(), 0);
  if (size > sizeof to->bytes - to->size) return COREPOST_FULL;
  memcpy(to->bytes + to->size, data, size);
  to->size += size;
  return misbehave(NULL);
}

static corepost_status play(void *user, void *data, size_t capacity, size_t *size) {
  tape *from = user;
  *size = 1 + below(200);
  if (*size > capacity) *size = capacity;
  if (*size > from->size - from->read) *size = from->size - from->read;
  memcpy(data, from->bytes + from->read, *size);
  from->read += *size;
  if (ONE_IN(40)) *size = SIZE_MAX;
  return misbehave(NULL);
}

static void play_back(tape *from) {
  corepost_checkpoint *loaded;
  if (ONE_IN(4)) from->bytes[below(from->size)]++;
  if (CALL(checkpoint_read, OR_NULL(play), from, OR_NULL(&loaded))) keep(CHECKPOINT, loaded);
}

static bool write_pending(corepost_pending_checkpoint *pending) {
  tape stored = {.pending = pending};
  corepost_pending_checkpoint_id(pending);
  if (!CALL(pending_checkpoint_write, pending, OR_NULL(record), &stored, 100 * timeout()))
    return false;
  play_back(&stored);
  return true;
}

static corepost_status store(void *user, corepost_pending_checkpoint *pending) {
  CHECK(!CALL(pending_checkpoint_free, pending));
  return write_pending(pending) || ONE_IN(2) ? callback(NULL, NULL, user) : COREPOST_SYSTEM;
}

static corepost_status on_stored(void *user, corepost_status status,
                                 const corepost_pending_checkpoint *stored) {
  CHECK(!stored == (status != COREPOST_OK));
  CHECK(!write_pending((corepost_pending_checkpoint *)stored));
  return callback(NULL, NULL, user);
}

void add_store(corepost_job_builder *builder) {
  char path[64];
  const corepost_snapshot *snapshot;
  void *user = lend();
  if (ONE_IN(2)) CALL(job_builder_store_in, builder, directory(path), number(4));
  settle(user, CALL(job_builder_store_with, builder, ONE_IN(2) ? NULL : store, user, release));
  user = lend();
  settle(user, CALL(job_builder_on_stored, builder, ONE_IN(2) ? NULL : on_stored, user, release));
  corepost_job_builder_restored_id(builder);
  CALL(job_builder_reset_watermarks, builder);
  if (CALL(job_builder_restored, builder, name(), number(1), OR_NULL(&snapshot)))
    read_snapshot(snapshot);
}

MOVE(stream_checkpoint, 1) {
  tape stored = {0};
  corepost_pending_checkpoint *pending = take(PENDING);
  write_pending(pending);
  keep(PENDING, pending);
  if (CALL(checkpoint_write, borrow(CHECKPOINT), OR_NULL(record), &stored)) play_back(&stored);
}

static corepost_status visit_item_part(void *user, const char *owner, const char *list,
                                       corepost_sharing sharing, const corepost_checkpoint *part) {
  return visit_part(user, COREPOST_NO_KEY_GROUP, part);
}

MOVE(give_checkpoint_up, 1) {
  corepost_chain *chain = take(CHAIN);
  if (ONE_IN(3)) CALL(chain_restore_and_free, chain, take(CHECKPOINT));
  keep(CHAIN, chain);
  if (ONE_IN(3)) CALL(checkpoint_split_and_free, take(CHECKPOINT), OR_NULL(visit_part), NULL);
  if (ONE_IN(3))
    CALL(checkpoint_split_lists_and_free, take(CHECKPOINT), OR_NULL(visit_part),
         OR_NULL(visit_item_part), NULL);
}

MOVE(use_store, 1) {
  char path[64];
  corepost_store *opened = NULL;
  corepost_checkpoint *loaded;
  if (!ONE_IN(4)) return; /* It waits for the disk. */
  CALL(store_open, directory(path), number(4), OR_NULL(&opened));
  CALL(store_save, opened, borrow(CHECKPOINT));
  if (CALL(store_load, opened, OR_NULL(&loaded))) keep(CHECKPOINT, loaded);
  CHECK(CALL(store_free, opened));
}
