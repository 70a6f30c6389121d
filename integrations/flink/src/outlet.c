#include "outlet.h"

#include <stdlib.h>
#include <string.h>

#include "frame.h"

/* Many lanes share this much memory, as long as that leaves each the smallest size. */
enum { ALL_LANES = 4 << 20, SMALLEST_LANE = 1 << 10 };

struct outlet {
  const java *peer;
  uint32_t lanes, key_groups, lane_size;
  /* How full each lane is. The lanes' bytes follow. */
  uint32_t used[];
};

outlet *outlet_new(const java *peer, uint32_t lanes, uint32_t key_groups) {
  size_t share = ALL_LANES / lanes;
  size_t lane_size = share > BATCH ? BATCH : share < SMALLEST_LANE ? SMALLEST_LANE : share;
  outlet *self = calloc(1, sizeof *self + lanes * (sizeof *self->used + lane_size));
  if (self) *self = (outlet){peer, lanes, key_groups, lane_size};
  return self;
}

static char *bytes_of(outlet *self, size_t lane) {
  return (char *)(self->used + self->lanes) + lane * self->lane_size;
}

static corepost_status hand_over(java peer, jbyteArray frames) {
  corepost_status status = java_call(peer, "onFrames", "([B)V", frames);
  (*peer.env)->DeleteLocalRef(peer.env, frames);
  return status;
}

static corepost_status flush_lane(outlet *self, size_t lane) {
  size_t size = self->used[lane];
  if (size == 0) return COREPOST_OK;
  self->used[lane] = 0;
  return hand_over(*self->peer, java_bytes(*self->peer, bytes_of(self, lane), size));
}

corepost_status outlet_flush(outlet *self) {
  corepost_status status = COREPOST_OK;
  for (size_t lane = 0; status == COREPOST_OK && lane < self->lanes; lane++)
    status = flush_lane(self, lane);
  return status;
}

static corepost_status send_alone(java peer, const frame *header, const void *data) {
  JNIEnv *env = peer.env;
  jbyteArray frames = java_bytes(peer, NULL, sizeof *header + header->size);
  if (!frames) return COREPOST_FAILED;
  (*env)->SetByteArrayRegion(env, frames, 0, sizeof *header, (const jbyte *)header);
  (*env)->SetByteArrayRegion(env, frames, sizeof *header, header->size, data);
  return hand_over(peer, frames);
}

static corepost_status put_record(corepost_context *context, void *state,
                                  const corepost_record *record) {
  (void)context;
  outlet *self = state;
  if (corepost_record_is_object(record)) return corepost_fail("only bytes can cross to Java");
  if (record->size > COREPOST_MAX_RECORD_SIZE) return COREPOST_TOO_LARGE;
  frame header = {record->size, record->meta->key_hash, record->meta->timestamp};
  size_t size = sizeof header + record->size;
  size_t lane =
      self->lanes == 1 ? 0 : corepost_key_subtask(header.key_hash, self->key_groups, self->lanes);
  if (self->used[lane] + size > self->lane_size) {
    corepost_status status = flush_lane(self, lane);
    if (status != COREPOST_OK) return status;
    if (size > self->lane_size) return send_alone(*self->peer, &header, record->data);
  }
  char *next = bytes_of(self, lane) + self->used[lane];
  memcpy(next, &header, sizeof header);
  if (record->size) memcpy(next + sizeof header, record->data, record->size);
  self->used[lane] += size;
  return COREPOST_OK;
}

static corepost_status put_event(outlet *self, jint kind, jlong time) {
  corepost_status status = outlet_flush(self);
  return status == COREPOST_OK ? java_call(*self->peer, "onEvent", "(IJ)V", kind, time) : status;
}

static corepost_status put_watermark(corepost_context *context, void *self, int64_t time) {
  (void)context;
  return put_event(self, EVENT(WATERMARK), time);
}

static corepost_status put_idle(corepost_context *context, void *self, bool idle) {
  (void)context;
  return put_event(self, idle ? EVENT(IDLE) : EVENT(ACTIVE), 0);
}

/* Operators may wait on Flink's thread. This timer fires in their yields, and ends them at a
 * cancel. */
static corepost_status look_up(corepost_context *context, void *state, void *user) {
  (void)context, (void)user;
  outlet *self = state;
  corepost_status status = outlet_flush(self);
  return status == COREPOST_OK ? java_check_cancel(*self->peer) : status;
}

static corepost_status watch_for_cancel(corepost_context *context, void *self) {
  (void)self;
  corepost_timer timer = {
      .size = sizeof timer, .period_ns = SLICE_NS, .floor = corepost_context_floor(context)};
  return corepost_context_schedule(context, &timer, look_up, NULL, NULL, NULL);
}

corepost_status outlet_end_chain(outlet *self, corepost_chain *chain) {
  corepost_operator last = {.size = sizeof last,
                            .state = self,
                            .open = watch_for_cancel,
                            .process = put_record,
                            .on_watermark = put_watermark,
                            .on_idle = put_idle};
  return corepost_chain_add_operator(chain, &last);
}
