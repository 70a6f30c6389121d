/* The native half of NativeChain.java: it turns frames and events into calls on a chain. */
#include <dlfcn.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "corepost_flink.h"
#include "frame.h"
#include "outlet.h"
#include "snapshot.h"

#define NATIVE(name) Java_corepost_flink_NativeChain_##name

/* The most records in one push. */
enum { RUN = 128 };

typedef struct {
  corepost_chain *chain;
  corepost_checkpoint *restored;
  outlet *outlet;
  bool started;
  /* That of the call in progress. */
  java peer;
  char batch[BATCH];
} host;

static corepost_status step(host *h, corepost_progress *progress) {
  return corepost_chain_step(h->chain, COREPOST_FOREVER, SLICE_NS, progress, NULL);
}

/* Whether to make a call again that answered `*status`. If it would block, this lets the chain
 * work, first waiting for work if the last step, in `*progress`, found none. */
static bool again(host *h, corepost_status *status, corepost_progress *progress) {
  if (*status != COREPOST_WOULD_BLOCK) return false;
  struct pollfd work = {.events = POLLIN};
  *status = corepost_chain_descriptor(h->chain, &work.fd);
  if (*status == COREPOST_OK && *progress == COREPOST_PROGRESS_IDLE) poll(&work, 1, SLICE_MS);
  if (*status == COREPOST_OK) *status = step(h, progress);
  return *status == COREPOST_OK;
}

static corepost_status push_run(host *h, const corepost_bytes *records, const corepost_meta *metas,
                                size_t count) {
  corepost_status status;
  corepost_progress progress = COREPOST_PROGRESS_MORE;
  size_t done = 0, accepted;
  do {
    status =
        corepost_chain_push_many(h->chain, records + done, metas + done, count - done, &accepted);
    done += accepted;
    if (accepted) progress = COREPOST_PROGRESS_MORE;
  } while (again(h, &status, &progress));
  return status;
}

static corepost_status push_frames(host *h, const char *next, const char *end) {
  corepost_bytes records[RUN];
  corepost_meta metas[RUN];
  corepost_status status = COREPOST_OK;
  while (status == COREPOST_OK && next < end) {
    size_t count = 0;
    for (frame frame; count < RUN && next < end; count++, next += frame.size) {
      if ((size_t)(end - next) < sizeof frame) return corepost_fail("a block is cut short");
      memcpy(&frame, next, sizeof frame);
      next += sizeof frame;
      if ((size_t)(end - next) < frame.size) return corepost_fail("a block is cut short");
      records[count] = (corepost_bytes){next, frame.size};
      metas[count] = (corepost_meta)COREPOST_META_NONE;
      metas[count].timestamp = frame.timestamp, metas[count].key_hash = frame.key_hash;
    }
    status = push_run(h, records, metas, count);
  }
  return status;
}

static corepost_status push_array(host *h, jbyteArray frames, jint size) {
  char *copy = size <= BATCH ? h->batch : malloc(size);
  if (!copy) return corepost_fail("there is no memory for a large record");
  (*h->peer.env)->GetByteArrayRegion(h->peer.env, frames, 0, size, (jbyte *)copy);
  corepost_status status = push_frames(h, copy, copy + size);
  if (copy != h->batch) free(copy);
  return status;
}

static corepost_status try_event(corepost_chain *chain, jint kind, jlong value) {
  switch (kind) {
    case EVENT(WATERMARK):
      return corepost_chain_push_watermark(chain, value);
    case EVENT(IDLE):
      return corepost_chain_push_idle(chain, true);
    case EVENT(ACTIVE):
      return corepost_chain_push_idle(chain, false);
    case EVENT(END):
      return corepost_chain_end_input(chain);
    default:
      return COREPOST_OK;
  }
}

static corepost_status push_event(host *h, jint kind, jlong value) {
  corepost_status status;
  corepost_progress progress = COREPOST_PROGRESS_MORE;
  do status = try_event(h->chain, kind, value);
  while (again(h, &status, &progress));
  if (status == COREPOST_OK) status = step(h, &progress);
  return status == COREPOST_OK && kind != EVENT(NONE) ? outlet_flush(h->outlet) : status;
}

/* A notice may come after Flink has stopped its own timers, so the chain takes no step. */
static corepost_status tell(host *h, jint kind, uint64_t id) {
  corepost_status status = kind == EVENT(COMPLETE)
                               ? corepost_chain_checkpoint_complete(h->chain, id)
                               : corepost_chain_checkpoint_aborted(h->chain, id);
  /* It may come late or twice. If an operator has failed instead, the next call says so. */
  if (status == COREPOST_DECLINED) return COREPOST_OK;
  return status == COREPOST_OK ? outlet_flush(h->outlet) : status;
}

/* What the chain emits after this belongs behind the barrier, so it takes no further step. */
static corepost_status take_snapshot(host *h, uint64_t id, corepost_pending_checkpoint **pending) {
  corepost_status status;
  corepost_progress progress = COREPOST_PROGRESS_MORE;
  do status = corepost_chain_snapshot(h->chain, id, pending);
  while (again(h, &status, &progress));
  return status == COREPOST_OK ? outlet_flush(h->outlet) : status;
}

static corepost_status load(const char *path, const char *argument, corepost_chain **chain) {
  /* The library stays loaded, as threads that it started may outlive the chain. */
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return corepost_fail(dlerror());
  corepost_status (*create)(corepost_chain **, const char *);
  *(void **)&create = dlsym(library, "corepost_flink_create");
  if (create) return create(chain, argument);
  corepost_status (*append)(corepost_chain *, const char *);
  *(void **)&append = dlsym(library, "corepost_flink_build");
  if (!append) return corepost_fail(dlerror());
  corepost_status status = corepost_chain_from_input(NULL, chain);
  return status == COREPOST_OK ? append(*chain, argument) : status;
}

/* Calls from Java. They never overlap, but behind a legacy source they come from two threads, so
 * the chain has an owner only during each. */

static host *enter(JNIEnv *env, jobject object, jlong handle) {
  host *h = (host *)(intptr_t)handle;
  h->peer = (java){env, object};
  return h;
}

static void leave(host *h, corepost_status status) {
  java_throw_unless_ok(h->peer, status);
  corepost_chain_disown(h->chain);
}

JNIEXPORT jlong JNICALL NATIVE(create)(JNIEnv *env, jobject object, jint lanes, jint key_groups) {
  host *h = calloc(1, sizeof *h);
  if (h && (h->outlet = outlet_new(&h->peer, lanes, key_groups))) return (intptr_t)h;
  free(h);
  java_throw_unless_ok((java){env, object}, corepost_fail("out of memory"));
  return 0;
}

JNIEXPORT void JNICALL NATIVE(restore)(JNIEnv *env, jobject object, jlong handle, jobject part) {
  host *h = enter(env, object, handle);
  java_throw_unless_ok(h->peer, snapshot_read_part((java){env, part}, &h->restored));
}

JNIEXPORT jboolean JNICALL NATIVE(restoreRescaled)(JNIEnv *env, jobject object, jlong handle,
                                                   jobject part) {
  host *h = enter(env, object, handle);
  bool moves = false;
  java_throw_unless_ok(h->peer, snapshot_read_rescaled((java){env, part}, &h->restored, &moves));
  return moves;
}

JNIEXPORT void JNICALL NATIVE(start)(JNIEnv *env, jobject object, jlong handle, jobject library,
                                     jobject argument, jint subtask, jint parallelism,
                                     jint key_groups, jboolean batch_mode) {
  host *h = enter(env, object, handle);
  corepost_status status = load((*env)->GetDirectBufferAddress(env, library),
                                (*env)->GetDirectBufferAddress(env, argument), &h->chain);
  if (status == COREPOST_OK) status = outlet_end_chain(h->outlet, h->chain);
  if (status == COREPOST_OK)
    status = corepost_chain_set_subtask(h->chain, subtask, parallelism, key_groups);
  if (status == COREPOST_OK && batch_mode) status = corepost_chain_set_batch_mode(h->chain);
  if (status == COREPOST_OK && h->restored) {
    status = corepost_chain_restore_and_free(h->chain, h->restored);
    h->restored = NULL;
  }
  if (status == COREPOST_OK) status = corepost_chain_start(h->chain);
  h->started = status == COREPOST_OK;
  if (status == COREPOST_OK) status = corepost_chain_allow_waiting(h->chain, true);
  leave(h, status);
}

JNIEXPORT jboolean JNICALL NATIVE(mayHaveLists)(JNIEnv *env, jobject object, jlong handle) {
  host *h = enter(env, object, handle);
  bool may = false;
  java_throw_unless_ok(h->peer, corepost_chain_has_snapshot_callback(h->chain, &may));
  return may;
}

JNIEXPORT jlong JNICALL NATIVE(stream)(JNIEnv *env, jobject object, jlong handle) {
  host *h = enter(env, object, handle);
  corepost_stream *stream = NULL;
  corepost_status status = corepost_chain_start(h->chain);
  leave(h, status == COREPOST_OK ? corepost_chain_stream(h->chain, &stream) : status);
  return (intptr_t)stream;
}

JNIEXPORT void JNICALL NATIVE(process)(JNIEnv *env, jobject object, jlong handle, jbyteArray frames,
                                       jint size, jint event, jlong value) {
  host *h = enter(env, object, handle);
  corepost_status status = corepost_chain_start(h->chain);
  if (status == COREPOST_OK) status = push_array(h, frames, size);
  leave(h, status == COREPOST_OK ? push_event(h, event, value) : status);
}

JNIEXPORT void JNICALL NATIVE(tell)(JNIEnv *env, jobject object, jlong handle, jint notice,
                                    jlong id) {
  host *h = enter(env, object, handle);
  corepost_status status = corepost_chain_start(h->chain);
  leave(h, status == COREPOST_OK ? tell(h, notice, id) : status);
}

JNIEXPORT jlong JNICALL NATIVE(snapshot)(JNIEnv *env, jobject object, jlong handle, jlong id) {
  host *h = enter(env, object, handle);
  corepost_pending_checkpoint *pending = NULL;
  corepost_status status = corepost_chain_start(h->chain);
  if (status == COREPOST_OK) status = take_snapshot(h, id, &pending);
  leave(h, status);
  if (status == COREPOST_OK) return (intptr_t)pending;
  corepost_pending_checkpoint_free(pending);
  return 0;
}

JNIEXPORT void JNICALL NATIVE(close)(JNIEnv *env, jobject object, jlong handle) {
  host *h = enter(env, object, handle);
  if (h->started) {
    corepost_status status = corepost_chain_start(h->chain);
    java_throw_unless_ok(h->peer, status == COREPOST_OK ? corepost_chain_close(h->chain) : status);
  }
  corepost_chain_free(h->chain);
  corepost_checkpoint_free(h->restored);
  free(h->outlet);
  free(h);
}
