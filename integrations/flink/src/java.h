/* Calls to a NativePeer. An exception stays pending, and ends the native call. */
#ifndef JAVA_H
#define JAVA_H

#include <corepost.h>
#include <jni.h>

/* The longest that one step, or one wait between looks at Flink's cancel, may take. */
enum { SLICE_MS = 5, SLICE_NS = SLICE_MS * 1000000 };

/* An object, during one call from Java. */
typedef struct {
  JNIEnv *env;
  jobject object;
} java;

/* COREPOST_FAILED while an exception is pending. */
corepost_status java_status(java peer);

/* NULL if there is no such method, or an exception is pending. */
jmethodID java_method(java peer, const char *name, const char *signature);

/* Calls a method that returns nothing. */
corepost_status java_call(java peer, const char *name, const char *signature, ...);

/* A new array of `size` bytes, with a copy of `data` unless that is NULL. Delete its local
 * reference. NULL if an exception is pending. */
jbyteArray java_bytes(java peer, const void *data, size_t size);

/* Fails if Flink has interrupted this thread. */
corepost_status java_check_cancel(java peer);

void java_throw_unless_ok(java peer, corepost_status status);

#endif
