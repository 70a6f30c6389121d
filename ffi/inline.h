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
 * where there is one. The status is then whatever that operator returned, perhaps with no message.
 * Return it: a failure further down fails the task only if you do.
 */
__attribute__((warn_unused_result)) static inline corepost_status corepost_emit(
    corepost_context *context, const void *data, size_t size) {
  corepost_link *link = (corepost_link *)(void *)context;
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
  return link->process(link->next, link->state, &link->record);
}

#else

static inline corepost_status corepost_emit(corepost_context *context, const void *data,
                                            size_t size) {
  return corepost_context_emit(context, data, size, NULL);
}

#endif
