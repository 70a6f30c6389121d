/* The native half of NativeSnapshot.java. The Java heap holds one chunk of a snapshot at a time. */
#include "snapshot.h"

#include <string.h>

#include "corepost_flink_NativeSnapshot.h" /* from javac -h */

#define NATIVE(name) Java_corepost_flink_NativeSnapshot_##name

enum { CHUNK = 64 * 1024 };

/* A Java object, and the array through which bytes reach it. */
typedef struct {
  java peer;
  jbyteArray chunk;
} passage;

static corepost_status write_bytes(void *user, const void *bytes, size_t size) {
  passage *to = user;
  const jbyte *data = bytes;
  JNIEnv *env = to->peer.env;
  corepost_status status = java_status(to->peer);
  for (jint taken; status == COREPOST_OK && size > 0; data += taken, size -= taken) {
    taken = size < CHUNK ? size : CHUNK;
    (*env)->SetByteArrayRegion(env, to->chunk, 0, taken, data);
    status = java_call(to->peer, "write", "([BII)V", to->chunk, 0, taken);
  }
  return status;
}

/* Writes a part to the stream that a method of the snapshot opens. */
static corepost_status write_to(passage *snapshot, const corepost_checkpoint *part,
                                const char *method, const char *signature,
                                const jvalue *arguments) {
  JNIEnv *env = snapshot->peer.env;
  jmethodID open = java_method(snapshot->peer, method, signature);
  if (!open) return COREPOST_FAILED;
  java stream = {env, (*env)->CallObjectMethodA(env, snapshot->peer.object, open, arguments)};
  corepost_status status =
      corepost_checkpoint_write(part, write_bytes, &(passage){stream, snapshot->chunk});
  if (status == COREPOST_OK) status = java_call(stream, "close", "()V");
  (*env)->DeleteLocalRef(env, stream.object);
  return status;
}

static corepost_status write_part(void *user, int32_t key_group, const corepost_checkpoint *part) {
  return write_to(user, part, "onPart", "(I)Ljava/io/OutputStream;", &(jvalue){.i = key_group});
}

static corepost_status write_item(void *user, const char *owner, const char *list,
                                  corepost_sharing sharing, const corepost_checkpoint *part) {
  java peer = ((passage *)user)->peer;
  jvalue arguments[] = {{.l = java_bytes(peer, owner, strlen(owner))},
                        {.l = list ? java_bytes(peer, list, strlen(list)) : NULL},
                        {.z = sharing != COREPOST_SHARING_SPLIT}};
  corepost_status status =
      write_to(user, part, "onItem", "([B[BZ)Ljava/io/OutputStream;", arguments);
  (*peer.env)->DeleteLocalRef(peer.env, arguments[0].l);
  (*peer.env)->DeleteLocalRef(peer.env, arguments[1].l);
  return status;
}

JNIEXPORT void JNICALL NATIVE(write)(JNIEnv *env, jobject object, jlong handle) {
  corepost_pending_checkpoint *pending = (corepost_pending_checkpoint *)(intptr_t)handle;
  java peer = {env, object};
  corepost_checkpoint *checkpoint = NULL;
  corepost_status status;
  do status = corepost_pending_checkpoint_wait(pending, SLICE_NS, &checkpoint);
  while (status == COREPOST_TIMED_OUT && (status = java_check_cancel(peer)) == COREPOST_OK);
  passage snapshot = {peer, java_bytes(peer, NULL, CHUNK)};
  if (status == COREPOST_OK)
    status =
        corepost_checkpoint_split_lists_and_free(checkpoint, write_part, write_item, &snapshot);
  java_throw_unless_ok(peer, status);
}

JNIEXPORT void JNICALL NATIVE(free)(JNIEnv *env, jclass class, jlong handle) {
  (void)env, (void)class;
  corepost_pending_checkpoint_free((corepost_pending_checkpoint *)(intptr_t)handle);
}

static corepost_status read_bytes(void *user, void *data, size_t capacity, size_t *size) {
  passage *from = user;
  JNIEnv *env = from->peer.env;
  jmethodID read = java_method(from->peer, "read", "([BII)I");
  if (!read) return COREPOST_FAILED;
  jint room = capacity < CHUNK ? capacity : CHUNK;
  jint got = (*env)->CallIntMethod(env, from->peer.object, read, from->chunk, 0, room);
  if (java_status(from->peer) != COREPOST_OK) return COREPOST_FAILED;
  *size = got < 0 ? 0 : got;
  (*env)->GetByteArrayRegion(env, from->chunk, 0, *size, data);
  return COREPOST_OK;
}

corepost_status snapshot_read_part(java stream, corepost_checkpoint **whole) {
  passage from = {stream, java_bytes(stream, NULL, CHUNK)};
  corepost_checkpoint *part = NULL;
  corepost_status status = corepost_checkpoint_read(read_bytes, &from, *whole ? &part : whole);
  if (part) status = corepost_checkpoint_merge(*whole, part);
  corepost_checkpoint_free(part);
  return status;
}

/* A part from another parallelism, while it is sorted. */
typedef struct {
  corepost_checkpoint **whole;
  bool *moves;
} sorting;

static corepost_status note_state(void *user, int32_t key_group, const corepost_checkpoint *part) {
  (void)key_group, (void)part;
  *((sorting *)user)->moves = false;
  return COREPOST_OK;
}

/* Watermarks alone make no part. They are dropped, as they may be ahead of this subtask's input. */
static corepost_status look_for_state(void *user, int32_t key_group,
                                      const corepost_checkpoint *part) {
  (void)key_group;
  return corepost_checkpoint_split(part, note_state, user);
}

/* Only the second release left items here. Flink gives them to one subtask, which suits no union.
 */
static corepost_status move_item(void *user, const char *owner, const char *list,
                                 corepost_sharing sharing, const corepost_checkpoint *part) {
  (void)owner;
  corepost_checkpoint **whole = ((sorting *)user)->whole;
  if (list && sharing == COREPOST_SHARING_UNION)
    return note_state(user, COREPOST_NO_KEY_GROUP, part);
  return *whole ? corepost_checkpoint_merge(*whole, part) : corepost_checkpoint_clone(part, whole);
}

corepost_status snapshot_read_rescaled(java stream, corepost_checkpoint **whole, bool *moves) {
  corepost_checkpoint *part = NULL;
  corepost_status status = snapshot_read_part(stream, &part);
  if (status != COREPOST_OK) return status;
  *moves = true;
  return corepost_checkpoint_split_lists_and_free(part, look_for_state, move_item,
                                                  &(sorting){whole, moves});
}
