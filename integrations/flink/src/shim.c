/* The native half of NativeChain.java: it turns frames into calls on a chain, and back. */
#include <dlfcn.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "corepost_flink.h"
#include "corepost_flink_NativeChain.h" /* from javac -h */

#define JAVA(name) corepost_flink_NativeChain_##name
#define NATIVE(name) Java_corepost_flink_NativeChain_##name

/* The longest that one step, or one wait between looks at Flink's cancel, may take. */
enum { SLICE_MS = 5, MILLISECOND = 1000000 };

/* It is followed by a record's bytes, so the next one may be unaligned. */
typedef struct {
  int32_t kind, key_hash;
  int64_t value;
} frame;
_Static_assert(sizeof(frame) == JAVA(HEADER), "both sides agree on a frame");

typedef struct {
  corepost_chain *chain;
  corepost_checkpoint *restored;
  bool started;
  char *output;
  size_t used, capacity;
  /* Those of the call in progress. */
  JNIEnv *env;
  jobject java;
} host;

/* Calls to Java. An exception stays pending, and ends the native call. */

static corepost_status java_status(host *h) {
  return (*h->env)->ExceptionCheck(h->env) ? COREPOST_FAILED : COREPOST_OK;
}

static corepost_status call_java(host *h, const char *name, const char *signature, ...) {
  JNIEnv *env = h->env;
  if (java_status(h) != COREPOST_OK) return COREPOST_FAILED;
  jclass class = (*env)->GetObjectClass(env, h->java);
  jmethodID method = (*env)->GetMethodID(env, class, name, signature);
  (*env)->DeleteLocalRef(env, class);
  va_list arguments;
  va_start(arguments, signature);
  if (method) (*env)->CallVoidMethodV(env, h->java, method, arguments);
  va_end(arguments);
  return java_status(h);
}

/* Calls a method that takes a number and a view of `data`. */
static corepost_status lend(host *h, const char *name, jint number, const void *data, size_t size) {
  if (java_status(h) != COREPOST_OK) return COREPOST_FAILED;
  if (size > INT32_MAX) return corepost_fail("more than 2 GiB cannot cross to Java in one piece");
  jobject view = (*h->env)->NewDirectByteBuffer(h->env, (void *)data, size);
  corepost_status status = call_java(h, name, "(ILjava/nio/ByteBuffer;)V", number, view);
  (*h->env)->DeleteLocalRef(h->env, view);
  return status;
}

static void throw_unless_ok(host *h, corepost_status status) {
  const char *message = corepost_last_error();
  if (status != COREPOST_OK) lend(h, "onFailure", status, message, strlen(message));
}

/* The chain's last operator gathers what reaches it for Java. */

static corepost_status flush_output(host *h) {
  size_t size = h->used;
  h->used = 0;
  return size ? lend(h, "onOutput", size, h->output, size) : COREPOST_OK;
}

static corepost_status put_frame(host *h, int32_t kind, int64_t value, const void *data, size_t size) {
  size_t needed = sizeof(frame) + size;
  corepost_status status = h->used + needed > h->capacity ? flush_output(h) : COREPOST_OK;
  if (status != COREPOST_OK) return status;
  if (needed > h->capacity) {
    size_t capacity = needed > JAVA(BATCH) ? needed : JAVA(BATCH);
    char *larger = realloc(h->output, capacity);
    if (!larger) return COREPOST_OUT_OF_MEMORY;
    h->output = larger, h->capacity = capacity;
  }
  memcpy(h->output + h->used, &(frame){.kind = kind, .value = value}, sizeof(frame));
  if (size) memcpy(h->output + h->used + sizeof(frame), data, size);
  h->used += needed;
  return COREPOST_OK;
}

static corepost_status put_record(corepost_context *context, void *h, const corepost_record *record) {
  (void)context;
  if (corepost_record_is_object(record)) return corepost_fail("only bytes can cross to Java");
  if (record->size > COREPOST_MAX_RECORD_SIZE) return COREPOST_TOO_LARGE;
  return put_frame(h, record->size, record->meta->timestamp, record->data, record->size);
}

static corepost_status put_watermark(corepost_context *context, void *h, int64_t time) {
  (void)context;
  return put_frame(h, JAVA(WATERMARK), time, NULL, 0);
}

static corepost_status put_idle(corepost_context *context, void *h, bool idle) {
  (void)context;
  return put_frame(h, idle ? JAVA(IDLE) : JAVA(ACTIVE), 0, NULL, 0);
}

/* Operators may wait on Flink's thread. This timer fires in their yields, and ends them at a cancel. */
static corepost_status look_up(corepost_context *context, void *h, void *user) {
  (void)context, (void)user;
  corepost_status status = flush_output(h);
  return status == COREPOST_OK ? call_java(h, "onWait", "()V") : status;
}

static corepost_status watch_for_cancel(corepost_context *context, void *h) {
  (void)h;
  corepost_timer timer = {.size = sizeof timer, .period_ns = SLICE_MS * MILLISECOND,
                          .floor = corepost_context_floor(context)};
  return corepost_context_schedule(context, &timer, look_up, NULL, NULL, NULL);
}

/* Driving the chain. */

static corepost_status step(host *h, corepost_progress *progress) {
  return corepost_chain_step(h->chain, COREPOST_FOREVER, SLICE_MS * MILLISECOND, progress, NULL);
}

/* Whether to make a call again that answered `*status`. If it would block, this lets the chain work,
 * first waiting for work if the last step, in `*progress`, found none. */
static bool again(host *h, corepost_status *status, corepost_progress *progress) {
  if (*status != COREPOST_WOULD_BLOCK) return false;
  struct pollfd work = {.events = POLLIN};
  *status = corepost_chain_descriptor(h->chain, &work.fd);
  if (*status == COREPOST_OK && *progress == COREPOST_PROGRESS_IDLE) poll(&work, 1, SLICE_MS);
  if (*status == COREPOST_OK) *status = step(h, progress);
  return *status == COREPOST_OK;
}

static corepost_status give_frame(corepost_chain *chain, const frame *frame, const char *data) {
  corepost_meta meta = COREPOST_META_NONE;
  switch (frame->kind) {
  case JAVA(WATERMARK): return corepost_chain_push_watermark(chain, frame->value);
  case JAVA(IDLE): return corepost_chain_push_idle(chain, true);
  case JAVA(ACTIVE): return corepost_chain_push_idle(chain, false);
  case JAVA(END): return corepost_chain_end_input(chain);
  case JAVA(COMPLETE): return corepost_chain_checkpoint_complete(chain, frame->value);
  case JAVA(ABORTED): return corepost_chain_checkpoint_aborted(chain, frame->value);
  default:
    meta.timestamp = frame->value, meta.key_hash = frame->key_hash;
    return corepost_chain_push(chain, data, frame->kind, &meta);
  }
}

static corepost_status give_frames(host *h, const char *next, const char *end) {
  corepost_status status = COREPOST_OK;
  corepost_progress progress;
  for (frame frame; status == COREPOST_OK && next < end; next += frame.kind > 0 ? frame.kind : 0) {
    memcpy(&frame, next, sizeof frame);
    next += sizeof frame;
    progress = COREPOST_PROGRESS_MORE;
    do status = give_frame(h->chain, &frame, next);
    while (again(h, &status, &progress));
    /* Flink's notices may come late or twice. If an operator has failed instead, the step says so. */
    if (status == COREPOST_DECLINED) status = COREPOST_OK;
  }
  return status == COREPOST_OK ? step(h, &progress) : status;
}

static corepost_status lend_part(void *h, int32_t key_group, const corepost_checkpoint *part) {
  const void *data;
  size_t size;
  corepost_status status = corepost_checkpoint_bytes(part, &data, &size);
  return status == COREPOST_OK ? lend(h, "onState", key_group, data, size) : status;
}

static corepost_status take_snapshot(host *h, uint64_t id) {
  corepost_pending_checkpoint *pending = NULL;
  corepost_checkpoint *checkpoint = NULL;
  corepost_progress progress = COREPOST_PROGRESS_MORE;
  corepost_status status;
  do status = corepost_chain_snapshot(h->chain, id, &pending);
  while (again(h, &status, &progress));
  if (status != COREPOST_OK) return status;
  /* What the chain emits from here on belongs after the snapshot, so it takes no step meanwhile. */
  do status = corepost_pending_checkpoint_wait(pending, SLICE_MS * MILLISECOND, &checkpoint);
  while (status == COREPOST_TIMED_OUT && (status = call_java(h, "onWait", "()V")) == COREPOST_OK);
  if (status == COREPOST_OK) status = corepost_checkpoint_split(checkpoint, lend_part, h);
  corepost_checkpoint_free(checkpoint);
  corepost_pending_checkpoint_free(pending);
  return status;
}

static corepost_status build(host *h, const char *path, const char *argument) {
  /* The library stays loaded, as threads that it started may outlive the chain. */
  void *library = dlopen(path, RTLD_NOW);
  corepost_status (*append)(corepost_chain *, const char *) = NULL;
  if (library) *(void **)&append = dlsym(library, "corepost_flink_build");
  if (!append) return corepost_fail(dlerror());
  corepost_operator last = {.size = sizeof last, .state = h, .open = watch_for_cancel, .process = put_record,
                            .on_watermark = put_watermark, .on_idle = put_idle};
  corepost_status status = corepost_chain_from_input(NULL, &h->chain);
  if (status == COREPOST_OK) status = append(h->chain, argument);
  return status == COREPOST_OK ? corepost_chain_add_operator(h->chain, &last) : status;
}

/* Calls from Java. They never overlap, but behind a legacy source they come from two threads, so the
 * chain has an owner only during each. */

static host *enter(JNIEnv *env, jobject java, jlong handle) {
  host *h = (host *)(intptr_t)handle;
  h->env = env, h->java = java;
  return h;
}

static void leave(host *h, corepost_status status) {
  throw_unless_ok(h, status == COREPOST_OK ? flush_output(h) : status);
  corepost_chain_disown(h->chain);
}

JNIEXPORT jlong JNICALL NATIVE(create)(JNIEnv *env, jobject java) {
  host *h = calloc(1, sizeof *h);
  if (!h) throw_unless_ok(&(host){.env = env, .java = java}, corepost_fail("out of memory"));
  return (intptr_t)h;
}

JNIEXPORT void JNICALL NATIVE(restore)(JNIEnv *env, jobject java, jlong handle, jbyteArray bytes) {
  host *h = enter(env, java, handle);
  jbyte *data = (*env)->GetByteArrayElements(env, bytes, NULL);
  if (!data) return;
  corepost_checkpoint *part = NULL;
  corepost_status status =
      corepost_checkpoint_from_bytes(data, (*env)->GetArrayLength(env, bytes), h->restored ? &part : &h->restored);
  (*env)->ReleaseByteArrayElements(env, bytes, data, JNI_ABORT);
  throw_unless_ok(h, part ? corepost_checkpoint_merge(h->restored, part) : status);
  corepost_checkpoint_free(part);
}

JNIEXPORT void JNICALL NATIVE(start)(JNIEnv *env, jobject java, jlong handle, jobject library,
                                     jobject argument, jint subtask, jint parallelism, jint key_groups) {
  host *h = enter(env, java, handle);
  corepost_status status =
      build(h, (*env)->GetDirectBufferAddress(env, library), (*env)->GetDirectBufferAddress(env, argument));
  if (status == COREPOST_OK) status = corepost_chain_set_subtask(h->chain, subtask, parallelism, key_groups);
  if (status == COREPOST_OK && h->restored) status = corepost_chain_restore(h->chain, h->restored);
  corepost_checkpoint_free(h->restored);
  h->restored = NULL;
  if (status == COREPOST_OK) status = corepost_chain_start(h->chain);
  h->started = status == COREPOST_OK;
  leave(h, h->started ? corepost_chain_allow_waiting(h->chain, true) : status);
}

JNIEXPORT void JNICALL NATIVE(process)(JNIEnv *env, jobject java, jlong handle, jobject frames, jint size) {
  host *h = enter(env, java, handle);
  const char *start = (*env)->GetDirectBufferAddress(env, frames);
  corepost_status status = corepost_chain_start(h->chain);
  leave(h, status == COREPOST_OK ? give_frames(h, start, start + size) : status);
}

JNIEXPORT void JNICALL NATIVE(snapshot)(JNIEnv *env, jobject java, jlong handle, jlong id) {
  host *h = enter(env, java, handle);
  corepost_status status = corepost_chain_start(h->chain);
  leave(h, status == COREPOST_OK ? take_snapshot(h, id) : status);
}

JNIEXPORT void JNICALL NATIVE(close)(JNIEnv *env, jobject java, jlong handle) {
  host *h = enter(env, java, handle);
  if (h->started) {
    corepost_status status = corepost_chain_start(h->chain);
    throw_unless_ok(h, status == COREPOST_OK ? corepost_chain_close(h->chain) : status);
  }
  corepost_chain_free(h->chain);
  corepost_checkpoint_free(h->restored);
  free(h->output);
  free(h);
}
