/* Moves on checkpoints. */
#include <string.h>

#include "driver.h"

DISPOSAL(CHECKPOINT, CALL(checkpoint_free, handle))
DISPOSAL(PENDING, CALL(pending_checkpoint_free, handle))

MOVE(wait_for_checkpoint, 3) {
  corepost_pending_checkpoint *pending = take(PENDING);
  corepost_checkpoint *checkpoint;
  if (CALL(pending_checkpoint_wait, pending, timeout(), OR_NULL(&checkpoint))) {
    keep(CHECKPOINT, checkpoint);
  }
  keep(PENDING, pending);
}

static corepost_status visit_group(void *user, uint32_t group, const void *data, size_t size) {
  return misbehave(NULL);
}

static corepost_status visit_item(void *user, const char *format, const void *data, size_t size) {
  return misbehave(NULL);
}

void read_snapshot(const corepost_snapshot *snapshot) {
  const void *data;
  size_t size;
  corepost_snapshot_position(snapshot);
  CALL(snapshot_state, snapshot, OR_NULL(&data), OR_NULL(&size));
  CALL(snapshot_each_key_group, snapshot, OR_NULL(visit_group), NULL);
  CALL(snapshot_each_item, snapshot, name(), OR_NULL(visit_item), NULL);
}

static void visit_operator(void *checkpoint, const char *name, size_t parallelism) {
  const corepost_snapshot *snapshot;
  if (CALL(checkpoint_snapshot, checkpoint, OR_NULL(name), number(2), OR_NULL(&snapshot))) {
    read_snapshot(snapshot);
  }
}

void keep_borrowed_checkpoint(const corepost_checkpoint *checkpoint) {
  corepost_checkpoint *clone;
  CHECK(!checkpoint || !CALL(checkpoint_free, (corepost_checkpoint *)checkpoint));
  if (ONE_IN(3) && CALL(checkpoint_clone, checkpoint, OR_NULL(&clone))) keep(CHECKPOINT, clone);
}

corepost_status visit_part(void *user, int32_t group, const corepost_checkpoint *part) {
  keep_borrowed_checkpoint(part);
  return misbehave(NULL);
}

/* Reads the bytes back, at times cut short or with one changed. */
static void store_and_load(const corepost_checkpoint *checkpoint) {
  const void *data;
  size_t size;
  corepost_checkpoint *loaded;
  if (!CALL(checkpoint_bytes, checkpoint, OR_NULL(&data), OR_NULL(&size))) return;
  unsigned char *stored = memcpy(malloc(size), data, size);
  if (ONE_IN(4)) stored[below(size)]++;
  if (CALL(checkpoint_from_bytes, OR_NULL(stored), struct_size(size), OR_NULL(&loaded))) {
    keep(CHECKPOINT, loaded);
  }
  free(stored);
}

MOVE(read_checkpoint, 3) {
  corepost_checkpoint *checkpoint = borrow(CHECKPOINT);
  corepost_checkpoint_id(checkpoint);
  corepost_checkpoint_max_parallelism(checkpoint);
  CALL(checkpoint_each_operator, checkpoint, OR_NULL(visit_operator), checkpoint);
  if (ONE_IN(2)) CALL(checkpoint_split, checkpoint, OR_NULL(visit_part), NULL);
  if (ONE_IN(2)) store_and_load(checkpoint);
}

MOVE(change_checkpoint, 1) {
  corepost_checkpoint *checkpoint = take(CHECKPOINT);
  CALL(checkpoint_merge, checkpoint, borrow(CHECKPOINT));
  CALL(checkpoint_remove, checkpoint, name());
  CALL(checkpoint_reset_watermarks, checkpoint);
  keep(CHECKPOINT, checkpoint);
}
