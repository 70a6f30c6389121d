/* The native half of NativeSnapshot.java. The Java heap holds one chunk of a snapshot at a time. */
#include "snapshot.h"

#include <stdlib.h>

#include "corepost_flink_NativeSnapshot.h" /* from javac -h */

#define NATIVE(name) Java_corepost_flink_NativeSnapshot_##name

enum { CHUNK = 64 * 1024 };

/* A Java object, and the array through which bytes reach it. */
typedef struct {
  java peer;
  jbyteArray chunk;
} passage;

static corepost_status write_bytes(passage *to, const char *data, size_t size) {
  JNIEnv *env = to->peer.env;
  corepost_status status = java_status(to->peer);
  for (jint taken; status == COREPOST_OK && size > 0; data += taken, size -= taken) {
    taken = size < CHUNK ? size : CHUNK;
    (*env)->SetByteArrayRegion(env, to->chunk, 0, taken, (const jbyte *)data);
    status = java_call(to->peer, "write", "([BII)V", to->chunk, 0, taken);
  }
  return status;
}

static corepost_status write_part(void *user, int32_t key_group, const corepost_checkpoint *part) {
  passage *snapshot = user;
  JNIEnv *env = snapshot->peer.env;
  const void *data;
  size_t size;
  corepost_status status = corepost_checkpoint_bytes(part, &data, &size);
  if (status != COREPOST_OK) return status;
  jmethodID open = java_method(snapshot->peer, "onPart", "(I)Ljava/io/OutputStream;");
  if (!open) return COREPOST_FAILED;
  java stream = {env, (*env)->CallObjectMethod(env, snapshot->peer.object, open, key_group)};
  status = write_bytes(&(passage){stream, snapshot->chunk}, data, size);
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
  if (status == COREPOST_OK) status = corepost_checkpoint_split(checkpoint, write_part, &snapshot);
  java_throw_unless_ok(peer, status);
  corepost_checkpoint_free(checkpoint);
}

JNIEXPORT void JNICALL NATIVE(free)(JNIEnv *env, jclass class, jlong handle) {
  (void)env, (void)class;
  corepost_pending_checkpoint_free((corepost_pending_checkpoint *)(intptr_t)handle);
}

static corepost_status read_all(java stream, char **data, size_t *size) {
  JNIEnv *env = stream.env;
  jbyteArray chunk = java_bytes(stream, NULL, CHUNK);
  jmethodID read = java_method(stream, "read", "([B)I");
  for (jint got; read && (got = (*env)->CallIntMethod(env, stream.object, read, chunk),
                         java_status(stream) == COREPOST_OK && got > 0);
       *size += got) {
    char *larger = realloc(*data, *size + got);
    if (!larger) return COREPOST_OUT_OF_MEMORY;
    *data = larger;
    (*env)->GetByteArrayRegion(env, chunk, 0, got, (jbyte *)*data + *size);
  }
  return java_status(stream);
}

corepost_status snapshot_read_part(java stream, corepost_checkpoint **whole) {
  char *data = NULL;
  size_t size = 0;
  corepost_checkpoint *part = NULL;
  corepost_status status = read_all(stream, &data, &size);
  if (status == COREPOST_OK)
    status = corepost_checkpoint_from_bytes(data, size, *whole ? &part : whole);
  free(data);
  if (part) status = corepost_checkpoint_merge(*whole, part);
  corepost_checkpoint_free(part);
  return status;
}
