/* The native side of Frames.java, and the events of NativeChain.java. */
#ifndef FRAME_H
#define FRAME_H

#include <stdint.h>

#include "corepost_flink_Frames.h" /* from javac -h */
#include "corepost_flink_NativeChain.h"

#define BATCH corepost_flink_Frames_BATCH
#define EVENT(name) corepost_flink_NativeChain_##name

/* It is followed by a record's bytes, so the next one may be unaligned. */
typedef struct {
  uint32_t size;
  int32_t key_hash;
  int64_t timestamp;
} frame;

_Static_assert(sizeof(frame) == corepost_flink_Frames_HEADER, "both sides agree on a frame");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "and on the order of its bytes");

#endif
