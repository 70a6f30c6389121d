/** The meta of a record that has no timestamp, a key hash of 0, and goes to every output. */
#define COREPOST_META_NONE \
  { COREPOST_NO_TIMESTAMP, 0, 0, COREPOST_ALL_OUTPUTS, 0, 0 }

/* How each compiler spells what the inline functions need. With any other, they are plain calls. */
#if defined(__GNUC__) || defined(__clang__)
#define COREPOST_ALWAYS_INLINE __attribute__((always_inline)) inline
#define COREPOST_MUST_USE(type) __attribute__((warn_unused_result)) type
#define COREPOST_EXPECT(value, usual) __builtin_expect(value, usual)
#define COREPOST_IS_CONSTANT(value) __builtin_constant_p(value)
#define COREPOST_COPY(to, from, size) __builtin_memcpy(to, from, size)
#define COREPOST_IN_REGISTER(word) __asm__("" : "+r"(word))
#define COREPOST_LOAD(type, from) __atomic_load_n(from, __ATOMIC_RELAXED)
#define COREPOST_PUBLISH(to, value) \
  (__atomic_store_n(to, value, __ATOMIC_RELEASE), __atomic_signal_fence(__ATOMIC_SEQ_CST))
#if defined(__linux__) && defined(__x86_64__)
#define COREPOST_THREAD(to) __asm__("{movq %%fs:0, %0|mov %0, QWORD PTR fs:0}" : "=r"(to))
#elif defined(__linux__) && defined(__aarch64__)
#define COREPOST_THREAD(to) __asm__("mrs %0, tpidr_el0" : "=r"(to))
#elif defined(_WIN32) && defined(__x86_64__) && !defined(_M_ARM64EC)
#define COREPOST_THREAD(to) __asm__("{movq %%gs:0x30, %0|mov %0, QWORD PTR gs:0x30}" : "=r"(to))
#endif
#if defined(__OPTIMIZE__) && (defined(__x86_64__) || defined(__aarch64__)) && \
    !__FINITE_MATH_ONLY__ && !defined(__FAST_MATH__) && !defined(__NO_SIGNED_ZEROS__)
#define COREPOST_DOUBLES_KEEP_BITS
#endif

#elif defined(_MSC_VER) && defined(_M_X64) && !defined(_M_ARM64EC)
#define COREPOST_ALWAYS_INLINE __forceinline
#define COREPOST_MUST_USE(type) type
#define COREPOST_EXPECT(value, usual) (value)
/* It cannot tell, and the code for a constant is right for any value. */
#define COREPOST_IS_CONSTANT(value) 1
#define COREPOST_COPY(to, from, size) memcpy(to, from, size)
#define COREPOST_IN_REGISTER(word) (void)0
#define COREPOST_LOAD(type, from) (*(type const volatile *)(from))
/* x86-64 keeps stores in order, so only the compiler must be held back. */
#define COREPOST_PUBLISH(to, value)       \
  do {                                    \
    _ReadWriteBarrier();                  \
    *(volatile uint64_t *)(to) = (value); \
    _ReadWriteBarrier();                  \
  } while (0)
#define COREPOST_THREAD(to) ((to) = __readgsqword(0x30))
#ifndef _M_FP_FAST
#define COREPOST_DOUBLES_KEEP_BITS
#endif

#else
#define COREPOST_ALWAYS_INLINE inline
#endif

/* How the state of an event-time stage begins. This and the next three are for the C++ header alone. */
typedef struct corepost_event_stage {
  void *state;
  int64_t watermark, newest;
  uint64_t countdown;
  bool is_idle;
} corepost_event_stage;

/* The key of the callback that is running. */
typedef struct corepost_current_key {
  corepost_key key;
  int64_t now; /* At first INT64_MIN. */
} corepost_current_key;

typedef struct corepost_lent_value {
  void *value;
  corepost_status status;
} corepost_lent_value;

/* How a state begins. `access` is 0 to read a value, 1 to change it, and 2 to make it if need be. */
typedef struct corepost_state_link {
  corepost_lent_value (*lend_value)(corepost_context *, const struct corepost_state_link *,
                                    uint32_t access);
} corepost_state_link;

/* How a context begins. This is for corepost_emit() and the C++ header alone. */
typedef struct corepost_link {
  const uintptr_t *gate;
  corepost_context *next;
  corepost_process_fn process;
  void *state;
  uint64_t emitted;
  corepost_record record;
  corepost_current_key *key;
  const corepost_state_link *const *states;
  size_t state_count;
} corepost_link;

#ifdef COREPOST_THREAD

/* The gate holds the chain's thread pointer only while that thread may use the link. */
static COREPOST_ALWAYS_INLINE bool corepost_link_is_own(const corepost_link *link) {
  uintptr_t thread;
  COREPOST_THREAD(thread);
  return COREPOST_LOAD(uintptr_t, COREPOST_LOAD(const uintptr_t *, &link->gate)) == thread;
}

/**
 * corepost_context_emit() with the current record's meta, as a direct call to the next stage.
 * A failure further down fails the task. Return it, so that no more is done.
 */
static COREPOST_ALWAYS_INLINE COREPOST_MUST_USE(corepost_status)
    corepost_emit(corepost_context *context, const void *data, size_t size) {
  corepost_link *link = (corepost_link *)(void *)context;
  corepost_status status;
  if (COREPOST_EXPECT(!link || !data, 0) || COREPOST_EXPECT(!corepost_link_is_own(link), 0))
    return corepost_context_emit(context, data, size, NULL);
  link->emitted++;
  link->record.data = data;
  link->record.size = size;
  status = link->process(link->next, link->state, &link->record);
  return COREPOST_EXPECT(status, 0) ? corepost_context_emit_failed(context, status) : COREPOST_OK;
}

#else

static inline corepost_status corepost_emit(corepost_context *context, const void *data,
                                            size_t size) {
  return corepost_context_emit(context, data, size, NULL);
}

#endif

#ifdef COREPOST_DOUBLES_KEEP_BITS

/* A small payload whose size the compiler knows travels in registers, as the bits of doubles. */
static COREPOST_ALWAYS_INLINE corepost_status corepost_sender_post_inline(
    const corepost_sender *sender, corepost_mail_fn run, corepost_mail_release_fn release,
    const void *payload, size_t size, uint64_t timeout_ns) {
  double words[4] = {0, 0, 0, 0};
  if (!COREPOST_IS_CONSTANT(size) || size > sizeof words)
    return corepost_sender_post(sender, run, release, payload, size, timeout_ns);
  if (COREPOST_EXPECT(!sender || !run || (size && !payload), 0))
    return corepost_sender_post(sender, run, release, NULL, size, timeout_ns); /* To be refused. */
  if (size) COREPOST_COPY(words, payload, size);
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

#ifdef COREPOST_PUBLISH
/* Pushes `size` bytes that follow a header of 0 or 8, if nothing is unusual. This too is for it alone. */
static COREPOST_ALWAYS_INLINE corepost_status corepost_feed_push_plainly(
    corepost_feed *feed, const void *data, size_t size, size_t header) {
  corepost_feed_cursor *cursor = (corepost_feed_cursor *)(void *)feed;
  const uint64_t length = size;
  /* A record is its length in 8 bytes, and then its bytes, padded to 8. */
  const uint64_t end = cursor->position + (header ? (length + 15) & ~(uint64_t)7 : length);
  char *to = (char *)(cursor->base + (uintptr_t)cursor->position) + header;
  if (COREPOST_EXPECT(end > cursor->limit, 0) ||
      COREPOST_EXPECT(COREPOST_LOAD(uint8_t, cursor->refusing), 0))
    return COREPOST_FULL;
  if (header) COREPOST_COPY(to - 8, &length, 8);
  if (COREPOST_IS_CONSTANT(size) && size <= 64 && size % 8 == 0) {
    /* By words: a wider load of fields that were just stored waits for every earlier store. */
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#pragma GCC unroll 8
#endif
    for (size_t at = 0; at < size; at += 8) {
      uint64_t word;
      COREPOST_COPY(&word, (const char *)data + at, 8);
      COREPOST_IN_REGISTER(word);
      COREPOST_COPY(to + at, &word, 8);
    }
  } else {
    COREPOST_COPY(to, data, size);
  }
  cursor->position = end;
  /* Hands the bytes to the owner, which puts a barrier here when it changes the duty. */
  COREPOST_PUBLISH(cursor->tail, end);
  return COREPOST_EXPECT(!COREPOST_LOAD(uint32_t, cursor->duty), 1)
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
#ifdef COREPOST_PUBLISH
  if (COREPOST_EXPECT(feed && data && size <= COREPOST_MAX_FEED_BYTES, 1)) {
    const size_t value_size = ((corepost_feed_cursor *)(void *)feed)->value_size;
    corepost_status status = COREPOST_FULL;
    if (COREPOST_EXPECT(value_size == size, 1)) status = corepost_feed_push_plainly(feed, data, size, 0);
    else if (value_size == SIZE_MAX) status = corepost_feed_push_plainly(feed, data, size, 8);
    if (COREPOST_EXPECT(status != COREPOST_FULL, 1)) return status;
  }
  if (COREPOST_IS_CONSTANT(size) && size && size <= 64 && data) {
    /* A copy here spares the usual path putting the value in memory. */
    char copy[64];
    return corepost_feed_write(feed, COREPOST_COPY(copy, data, size), size, timeout_ns);
  }
#endif
  return corepost_feed_write(feed, data, size, timeout_ns);
}
