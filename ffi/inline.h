/** The meta of a record that has no timestamp, a key hash of 0, and goes to every output. */
#define COREPOST_META_NONE \
  { COREPOST_NO_TIMESTAMP, 0, 0, COREPOST_ALL_OUTPUTS, 0, 0 }

#ifdef __GNUC__
#define COREPOST_ALWAYS_INLINE __attribute__((always_inline)) inline
#else
#define COREPOST_ALWAYS_INLINE inline
#endif

/* How a context begins. This is for corepost_emit() and the C++ header alone. */
typedef struct corepost_link {
  const uintptr_t *gate;
  corepost_context *next;
  corepost_process_fn process;
  void *state;
  uint64_t emitted;
  corepost_record record;
} corepost_link;

#if defined(__GNUC__) && defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))

/**
 * corepost_context_emit() with the current record's meta, as a direct call to the next stage.
 * A failure further down fails the task. Return it, so that no more is done.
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

#if defined(__GNUC__) && defined(__OPTIMIZE__) && (defined(__x86_64__) || defined(__aarch64__)) && \
    !__FINITE_MATH_ONLY__ && !defined(__FAST_MATH__) && !defined(__NO_SIGNED_ZEROS__)

/* A small payload whose size the compiler knows travels in registers, as the bits of doubles. */
static COREPOST_ALWAYS_INLINE corepost_status corepost_sender_post_inline(
    const corepost_sender *sender, corepost_mail_fn run, corepost_mail_release_fn release,
    const void *payload, size_t size, uint64_t timeout_ns) {
  double words[4] = {0, 0, 0, 0};
  if (!__builtin_constant_p(size) || size > sizeof words)
    return corepost_sender_post(sender, run, release, payload, size, timeout_ns);
  if (__builtin_expect(!sender || !run || (size && !payload), 0))
    return corepost_sender_post(sender, run, release, NULL, size, timeout_ns); /* To be refused. */
  if (size) __builtin_memcpy(words, payload, size);
  return corepost_sender_post_words(sender, run, release, size, timeout_ns, words[0], words[1],
                                    words[2], words[3]);
}
#define corepost_sender_post(...) corepost_sender_post_inline(__VA_ARGS__)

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

#ifdef __GNUC__
/* Pushes `size` bytes that follow a header of 0 or 8, if nothing is unusual. This too is for it alone. */
static COREPOST_ALWAYS_INLINE corepost_status corepost_feed_push_plainly(
    corepost_feed *feed, const void *data, size_t size, size_t header) {
  corepost_feed_cursor *cursor = (corepost_feed_cursor *)(void *)feed;
  const uint64_t length = size;
  /* A record is its length in 8 bytes, and then its bytes, padded to 8. */
  const uint64_t end = cursor->position + (header ? (length + 15) & ~(uint64_t)7 : length);
  char *to = (char *)(cursor->base + (uintptr_t)cursor->position) + header;
  if (__builtin_expect(end > cursor->limit, 0) ||
      __builtin_expect(__atomic_load_n(cursor->refusing, __ATOMIC_RELAXED), 0))
    return COREPOST_FULL;
  if (header) __builtin_memcpy(to - 8, &length, 8);
  if (__builtin_constant_p(size) && size <= 64 && size % 8 == 0) {
    /* By words: a wider load of fields that were just stored waits for every earlier store. */
#if __GNUC__ >= 8 && !defined(__clang__)
#pragma GCC unroll 8
#endif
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
#ifdef __x86_64__
  /* The owner has shared the lines ahead, and a store would wait to take each back. */
  __asm__("{prefetchw 512(%0)|prefetchw [%0 + 512]}" : : "r"(to));
#endif
  /* Hands the bytes to the owner, which puts a barrier here when it changes the duty. */
  __atomic_store_n(cursor->tail, end, __ATOMIC_RELEASE);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return __builtin_expect(!__atomic_load_n(cursor->duty, __ATOMIC_RELAXED), 1)
             ? COREPOST_OK
             : corepost_feed_end_push(feed);
}
#endif

/**
 * Pushes a copy of one value, whose `size` must be the feed's, or of one record of a byte feed. It
 * waits up to the timeout for room. One caller.
 *
 * Errors: FULL (with COREPOST_NO_WAIT, or on the owner thread); TIMED_OUT; CLOSED; TOO_LARGE if it
 * would not fit the empty ring; CANCELLED as for corepost_sender_post().
 */
static COREPOST_ALWAYS_INLINE corepost_status corepost_feed_push(corepost_feed *feed, const void *data,
                                                                 size_t size, uint64_t timeout_ns) {
#ifdef __GNUC__
  if (__builtin_expect(feed && data && size <= COREPOST_MAX_FEED_BYTES, 1)) {
    const size_t value_size = ((corepost_feed_cursor *)(void *)feed)->value_size;
    corepost_status status = COREPOST_FULL;
    if (__builtin_expect(value_size == size, 1)) status = corepost_feed_push_plainly(feed, data, size, 0);
    else if (value_size == SIZE_MAX) status = corepost_feed_push_plainly(feed, data, size, 8);
    if (__builtin_expect(status != COREPOST_FULL, 1)) return status;
  }
  if (__builtin_constant_p(size) && size && size <= 64 && data) {
    /* A copy here spares the usual path putting the value in memory. */
    char copy[64];
    return corepost_feed_write(feed, __builtin_memcpy(copy, data, size), size, timeout_ns);
  }
#endif
  return corepost_feed_write(feed, data, size, timeout_ns);
}
