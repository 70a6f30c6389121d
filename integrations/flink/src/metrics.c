/* The native half of NativeMetrics.java. */
#include <string.h>

#include "corepost_flink_NativeMetrics.h" /* from javac -h */
#include "java.h"

#define NATIVE(name) Java_corepost_flink_NativeMetrics_##name

static void put_text(java peer, const char *text) {
  jbyteArray bytes = java_bytes(peer, text, strlen(text));
  java_call(peer, "onText", "([B)V", bytes);
  (*peer.env)->DeleteLocalRef(peer.env, bytes);
}

static void put_metric(void *user, const corepost_metric *metric) {
  java peer = *(java *)user;
  for (size_t i = 0; i < metric->label_count; i++) {
    /* Flink has its own name for the task. */
    if (strcmp(metric->labels[i].name, "task") == 0) continue;
    put_text(peer, metric->labels[i].name);
    put_text(peer, metric->labels[i].value);
  }
  put_text(peer, metric->name);
  if (metric->kind == COREPOST_METRIC_HISTOGRAM)
    java_call(peer, "onHistogram", "(DJ)V", metric->value, (jlong)metric->count);
  else
    java_call(peer, "onValue", "(DZ)V", metric->value, metric->kind == COREPOST_METRIC_COUNTER);
}

JNIEXPORT void JNICALL NATIVE(read)(JNIEnv *env, jobject object, jlong handle) {
  java peer = {env, object};
  const corepost_stream *stream = (corepost_stream *)(intptr_t)handle;
  corepost_metrics *metrics = NULL;
  corepost_status status = corepost_control_metrics(corepost_stream_control(stream), &metrics);
  if (status == COREPOST_OK) status = corepost_metrics_each(metrics, put_metric, &peer);
  java_throw_unless_ok(peer, status);
  corepost_metrics_free(metrics);
}

JNIEXPORT void JNICALL NATIVE(free)(JNIEnv *env, jclass class, jlong handle) {
  (void)env, (void)class;
  corepost_stream_free((corepost_stream *)(intptr_t)handle);
}
