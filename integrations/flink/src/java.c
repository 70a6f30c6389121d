#include "java.h"

#include <string.h>

corepost_status java_status(java peer) {
  return (*peer.env)->ExceptionCheck(peer.env) ? COREPOST_FAILED : COREPOST_OK;
}

jmethodID java_method(java peer, const char *name, const char *signature) {
  JNIEnv *env = peer.env;
  if (java_status(peer) != COREPOST_OK) return NULL;
  jclass class = (*env)->GetObjectClass(env, peer.object);
  jmethodID method = (*env)->GetMethodID(env, class, name, signature);
  (*env)->DeleteLocalRef(env, class);
  return method;
}

corepost_status java_call(java peer, const char *name, const char *signature, ...) {
  jmethodID method = java_method(peer, name, signature);
  va_list arguments;
  va_start(arguments, signature);
  if (method) (*peer.env)->CallVoidMethodV(peer.env, peer.object, method, arguments);
  va_end(arguments);
  return java_status(peer);
}

jbyteArray java_bytes(java peer, const void *data, size_t size) {
  JNIEnv *env = peer.env;
  jbyteArray array = java_status(peer) == COREPOST_OK ? (*env)->NewByteArray(env, size) : NULL;
  if (array && data) (*env)->SetByteArrayRegion(env, array, 0, size, data);
  return array;
}

corepost_status java_check_cancel(java peer) { return java_call(peer, "onWait", "()V"); }

void java_throw_unless_ok(java peer, corepost_status status) {
  if (status == COREPOST_OK) return;
  const char *message = corepost_last_error();
  java_call(peer, "onFailure", "(I[B)V", status, java_bytes(peer, message, strlen(message)));
}
