/* The native half of NativeSnapshot.java. The Java heap holds one chunk of a snapshot at a time. */
#include "snapshot.h"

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

static corepost_status write_part(void *user, int32_t key_group, const corepost_checkpoint *part) {
  passage *snapshot = user;
  JNIEnv *env = snapshot->peer.env;
  jmethodID open = java_method(snapshot->peer, "onPart", "(I)Ljava/io/OutputStream;");
  if (!open) return COREPOST_FAILED;
  java stream = {env, (*env)->CallObjectMethod(env, snapshot->peer.object, open, key_group)};
  corepost_status status =
      corepost_checkpoint_write(part, write_bytes, &(passage){stream, snapshot->chunk});
  if (status == COREPOST_OK) status = java_call(stream, "close", "()V");
  (*env)->DeleteLocalRef(env, stream.object);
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
    status = corepost_checkpoint_split_and_free(checkpoint, write_part, &snapshot);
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
