/** The meta of a record that has no timestamp, a key hash of 0, and goes to every output. */
#define COREPOST_META_NONE \
  { COREPOST_NO_TIMESTAMP, 0, 0, COREPOST_ALL_OUTPUTS, 0, 0 }

#if defined(__GNUC__) && defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))

/* How a context begins. This is for corepost_emit() alone. */
typedef struct corepost_link {
  const uintptr_t *gate;
  corepost_context *next;
  corepost_process_fn process;
  void *state;
  uint64_t emitted;
  corepost_record record;
} corepost_link;

/**
 * corepost_context_emit() with the current record's meta, as a direct call to the next operator
 * where there is one. A failure further down fails the task. Return it, so that no more is done.
 */
__attribute__((warn_unused_result)) static inline corepost_status corepost_emit(
    corepost_context *context, const void *data, size_t size) {
  corepost_link *link = (corepost_link *)(void *)context;
  corepost_status status;
  uintptr_t thread;
#ifdef __x86_64__
  __asm__("{movq %%fs:0, %0|mov %0, QWORD PTR fs:0}" : "=r"(thread));
#else
  __asm__("mrs %0, tpidr_el0" : "=r"(thread));
#endif
  /* The gate holds the chain's thread pointer only while this call is in order. */
  if (__builtin_expect(!link || !data, 0) ||
      __builtin_expect(__atomic_load_n(__atomic_load_n(&link->gate, __ATOMIC_RELAXED),
                                       __ATOMIC_RELAXED) != thread,
                       0))
    return corepost_context_emit(context, data, size, NULL);
  link->emitted++;
  link->record.data = data;
  link->record.size = size;
  status = link->process(link->next, link->state, &link->record);
  return __builtin_expect(status, 0) ? corepost_context_emit_failed(context, status) : COREPOST_OK;
}

#else

static inline corepost_status corepost_emit(corepost_context *context, const void *data,
                                            size_t size) {
  return corepost_context_emit(context, data, size, NULL);
}

#endif

/* How a feed begins. This is for corepost_feed_push() alone. */
typedef struct corepost_feed_cursor {
  const uint8_t *refusing;
  uintptr_t base;
  uint64_t position;
  uint64_t limit;
  size_t value_size; /* SIZE_MAX in a byte feed. */
  uint64_t *tail;
  const uint32_t *duty;
} corepost_feed_cursor;

/**
 * Pushes a copy of one value, whose `size` must be the feed's, or of one record of a byte feed. It
 * waits up to the timeout for room. One caller.
 *
 * Errors: FULL (with COREPOST_NO_WAIT, or on the owner thread); TIMED_OUT; CLOSED; TOO_LARGE if it
 * would not fit the empty ring; CANCELLED as for corepost_sender_post().
 */
static inline corepost_status corepost_feed_push(corepost_feed *feed, const void *data, size_t size,
                                                 uint64_t timeout_ns) {
#ifdef __GNUC__
  corepost_feed_cursor *cursor = (corepost_feed_cursor *)(void *)feed;
  if (__builtin_expect(cursor && data && size <= COREPOST_MAX_FEED_BYTES, 1)) {
    const uint64_t start = cursor->position, length = size;
    char *to = (char *)(cursor->base + (uintptr_t)start);
    uint64_t end = start + size;
    if (__builtin_expect(cursor->value_size != size, 0)) {
      /* A record is its length in 8 bytes, and then its bytes, padded to 8. */
      end = cursor->value_size == SIZE_MAX ? (end + 15) & ~(uint64_t)7 : UINT64_MAX;
    }
    if (__builtin_expect(
            end <= cursor->limit && !__atomic_load_n(cursor->refusing, __ATOMIC_RELAXED), 1)) {
      if (end != start + size) __builtin_memcpy(to, &length, 8), to += 8;
      if (__builtin_constant_p(size) && size <= 64 && size % 8 == 0) {
        /* By words: a wider load of fields that were just stored waits for every earlier store. */
        for (size_t at = 0; at < size; at += 8) {
          uint64_t word;
          __builtin_memcpy(&word, (const char *)data + at, 8);
          __asm__("" : "+r"(word));
          __builtin_memcpy(to + at, &word, 8);
        }
      } else {
        __builtin_memcpy(to, data, size);
      }
      cursor->position = end;
      /* Hands the bytes to the owner, which puts a barrier here when it changes the duty. */
      __atomic_store_n(cursor->tail, end, __ATOMIC_RELEASE);
      __atomic_signal_fence(__ATOMIC_SEQ_CST);
      if (__builtin_expect(!__atomic_load_n(cursor->duty, __ATOMIC_RELAXED), 1)) return COREPOST_OK;
      const corepost_status status = corepost_feed_end_push(feed);
      if (status != COREPOST_FULL) return status;
    }
  }
#endif
  return corepost_feed_write(feed, data, size, timeout_ns);
}
