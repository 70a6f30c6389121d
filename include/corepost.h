/*
 * corepost: Apache Flink's task thread model as a native library.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * These rules hold for every function, unless its comment says otherwise.
 *
 * Status.    A call that fails changes nothing, writes no output, and leaves a message for
 *            corepost_last_error(). Besides the errors that it lists, a function may answer
 *            INVALID_ARGUMENT (a null pointer, an unknown constant, a number out of range),
 *            WRONG_THREAD, WRONG_STATE (also for re-entry from a callback) or PANICKED.
 *            A function that returns no status returns 0, false or NULL for a null handle.
 * Threads.   "Any thread" functions may run at once on one handle, and inside callbacks. "Owner"
 *            functions are for the thread that owns the mailbox or runs the chain. "One caller"
 *            functions must not overlap on one handle. Only a function that says it waits does.
 * Ownership. Pointers are borrowed for the call. An output handle is the caller's, who frees it
 *            once, when no other call is using it; freeing NULL does nothing. A handle that is
 *            "taken over" is gone if the call succeeds, and still the caller's if it fails. Use
 *            after free cannot be detected.
 * Callbacks. A release function may be NULL. If the call that took it succeeds, it runs exactly
 *            once, after the last use of its pointer; if the call fails, it never runs. A callback
 *            must not throw, longjmp, call pthread_exit or be cancelled through the library.
 * Time.      Durations are nanoseconds. A timeout of COREPOST_NO_WAIT is one attempt, and
 *            COREPOST_FOREVER is no deadline. A wait for a mailbox that has no deadline answers
 *            DEADLOCK if that mailbox's owner is waiting in the same way for this thread.
 * Structs.   One that begins with `size` is filled by its init function, or zeroed with `size` set
 *            to its sizeof where it has none. Later versions only append fields.
 * fork.      The child has no task threads, and must not use or free the handles it inherits.
 */

#ifndef COREPOST_H
#define COREPOST_H

/* Generated from the ffi crate by `make header`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#include <string.h>
#endif

/* Arrow's C Data and C Stream Interfaces, under the guards that Arrow's own headers have. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
  const char *format;
  const char *name;
  const char *metadata;
  int64_t flags;
  int64_t n_children;
  struct ArrowSchema **children;
  struct ArrowSchema *dictionary;
  void (*release)(struct ArrowSchema *);
  void *private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void **buffers;
  struct ArrowArray **children;
  struct ArrowArray *dictionary;
  void (*release)(struct ArrowArray *);
  void *private_data;
};

#endif

/* The library has no use for this, but some headers take the flags above as a sign that it is there. */
#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
  int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
  int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
  const char *(*get_last_error)(struct ArrowArrayStream *);
  void (*release)(struct ArrowArrayStream *);
  void *private_data;
};

#endif

/** The most bytes in one feed. */
#define COREPOST_MAX_FEED_BYTES (1 << 29)

/** The most values or records that a feed's handler gets at once. */
#define COREPOST_MAX_FEED_SLICE 256

/** A timeout that allows one attempt. */
#define COREPOST_NO_WAIT 0

/** A timeout that never passes, a budget without limit, or a time that never comes. */
#define COREPOST_FOREVER UINT64_MAX

/** The highest class. */
#define COREPOST_URGENT 0

/** The second of the three default classes. */
#define COREPOST_NORMAL 1

/** The lowest of the three default classes. */
#define COREPOST_BACKGROUND 2

/** The most classes in one mailbox. */
#define COREPOST_MAX_CLASSES 8

/** The most mails in one class. A class's slots must also fit in 1 GiB. */
#define COREPOST_MAX_CAPACITY (1 << 22)

/** The payload bytes that every slot holds. */
#define COREPOST_MIN_SLOT_SIZE 32

/** The most payload bytes in one slot. */
#define COREPOST_MAX_SLOT_SIZE (1 << 15)

/** The most payload bytes in a mail that is too large for its slot. */
#define COREPOST_MAX_MAIL_SIZE (1 << 30)

/** In place of a key group: what belongs to none. */
#define COREPOST_NO_KEY_GROUP -1

/** The most operators in one chain. An inlet counts as one, and windows or a join as two. */
#define COREPOST_MAX_OPERATORS 256

/** In place of a position: none. */
#define COREPOST_NO_POSITION UINT64_MAX

/** The most bytes in a key, or in a field of a map. */
#define COREPOST_MAX_KEY_SIZE (1 << 16)

/** The most key groups that a job can have. */
#define COREPOST_MAX_KEY_GROUPS (1 << 15)

/** The timestamp of a record that has none. */
#define COREPOST_NO_TIMESTAMP INT64_MIN

/** The output of a record that goes to every output of its chain. */
#define COREPOST_ALL_OUTPUTS UINT32_MAX

/** The most bytes in a record that is copied into a channel or inlet. */
#define COREPOST_MAX_RECORD_SIZE (1 << 30)

/** The most slots that an executor may have. */
#define COREPOST_MAX_SLOTS (1 << 16)

/** In place of a core: not pinned. */
#define COREPOST_ANY_CORE -1

/** The first part of this header's version. */
#define COREPOST_VERSION_MAJOR 1

/** The second part. */
#define COREPOST_VERSION_MINOR 0

/** The third part. */
#define COREPOST_VERSION_PATCH 0

/** This header's version as one number that rises with each release. */
#define COREPOST_VERSION_NUMBER (((COREPOST_VERSION_MAJOR * 1000000) + (COREPOST_VERSION_MINOR * 1000)) + COREPOST_VERSION_PATCH)

/**
 * An Arrow array, or some of its rows: what an object from corepost_arrow_import() holds. A struct
 * array is a table, and any other is one column. It is borrowed from an object or a record, and
 * several threads may read it at once.
 */
typedef struct corepost_arrow corepost_arrow;

/**
 * Operators that call each other directly on one thread, with the mailbox that runs between records.
 *
 * Stages can be added until the chain is *built*, which any call but an `add` does. That allocates
 * the mailbox; if it answers OUT_OF_MEMORY, the chain can only be freed. Then spawn it, run it, add it
 * to a job, or start it and drive it yourself. It has one caller at a time, and an owner once it is
 * started. None of its functions may be called from its own callbacks.
 */
typedef struct corepost_chain corepost_chain;

/** The snapshots of a job's operators at one barrier, by name and then by subtask. */
typedef struct corepost_checkpoint corepost_checkpoint;

/**
 * Completes one request of an async operator, from any thread and without waiting for room. After a
 * timeout or the task's end it has no effect, but must still be finished or failed, which frees it.
 */
typedef struct corepost_completer corepost_completer;

/**
 * A callback's view of the loop that runs it. It is borrowed, and is for the owner thread only.
 *
 * A mailbox's context works in mail, signals, timers and the default action, and between steps. An
 * operator's works in its callbacks and mail; where a function takes a floor, an operator passes 0,
 * which stands for its own. Anywhere else, such as in a release function, calls on a context answer
 * WRONG_STATE or WRONG_THREAD, as do those that are meant for the other kind.
 */
typedef struct corepost_context corepost_context;

/**
 * Steers a mailbox from any thread, however full it is. It is borrowed from a mailbox, sender or
 * context, and is never freed. A thread that may outlast the mailbox takes it from a sender of its own.
 */
typedef struct corepost_control corepost_control;

/**
 * Takes a job's checkpoints, and passes on the host's word about them. It is borrowed from a job or by
 * a listener, unless it is a clone or came from corepost_job_builder_take_chains().
 */
typedef struct corepost_coordinator corepost_coordinator;

/** A total of an operator's own, in the metric "corepost_operator_own_total". Checkpoints do not keep it. */
typedef struct corepost_counter corepost_counter;

/** Where an `encode` function puts a value's bytes. It is borrowed. */
typedef struct corepost_encoder corepost_encoder;

/**
 * Flink's `TaskExecutor`: it gives each task a slot, and the slot's core if it has one. A task whose
 * options name a core takes a slot tied to that core or, failing that, one tied to none.
 */
typedef struct corepost_executor corepost_executor;

/**
 * Writes into a ring of its own, which the mailbox's owner hands to one handler in slices.
 *
 * Order holds within a feed, but not between two feeds, nor between a feed and mail. In return, a
 * push is a copy and a plain store. All else is as for mail: the capacity is exact, each accepted
 * value is handled once, and a flush or a graceful stop covers it. A close drops the values that are
 * waiting. A feed may outlive its sender and its mailbox.
 */
typedef struct corepost_feed corepost_feed;

/** A level of an operator's own, in the metric "corepost_operator_own_value". */
typedef struct corepost_gauge corepost_gauge;

/**
 * Pushes records into a chain, with back-pressure. A push takes no lock, so a thread that stalls in
 * one holds up only the end of input. It may outlive its chain.
 */
typedef struct corepost_inlet corepost_inlet;

/** Chains that start, fail and are checkpointed together. One task's failure cancels the rest. */
typedef struct corepost_job corepost_job;

/** An acyclic graph of chains, each with a parallelism. It has one caller at a time. */
typedef struct corepost_job_builder corepost_job_builder;

/** A bounded, lock-free mailbox and its loop. Any thread posts; the one that owns it runs the mail. */
typedef struct corepost_mailbox corepost_mailbox;

/** A copy of the measurements at one moment. docs/operating.md lists their names. */
typedef struct corepost_metrics corepost_metrics;

/** The names of partitions or transactions, borrowed by the callback that lists them. */
typedef struct corepost_names corepost_names;

/**
 * A counted reference to a record that moves by pointer, such as a columnar batch. Several threads
 * may read it at once.
 */
typedef struct corepost_object corepost_object;

/** A checkpoint that is still being taken. It is handed out once, by a wait or by a write. */
typedef struct corepost_pending_checkpoint corepost_pending_checkpoint;

/**
 * The duty to answer a reply. A mail can keep it and answer later, as after a commit.
 *
 * Any thread may answer, but the promise counts as its mailbox's: a group stop waits for it, and so
 * does the search for deadlock. If you hand it to another thread, give the wait for its reply a timeout,
 * or use corepost_context_on_reply().
 */
typedef struct corepost_promise corepost_promise;

/** The reply to corepost_sender_ask(), or to a promise. */
typedef struct corepost_reply corepost_reply;

/**
 * Posts mail to one class of a mailbox, at one floor: Flink's `MailboxExecutor`. Threads may share
 * one, and it may outlive its mailbox.
 */
typedef struct corepost_sender corepost_sender;

/** Raises a callback that was registered with corepost_context_signal(). It may outlive its mailbox. */
typedef struct corepost_signal corepost_signal;

/** What one subtask of one operator saved. It is borrowed, as are the bytes that it lends. */
typedef struct corepost_snapshot corepost_snapshot;

/** Where an operator saves its state for one checkpoint. It has one caller at a time. */
typedef struct corepost_snapshot_writer corepost_snapshot_writer;

/**
 * A locked directory of checkpoints, for a host that takes them itself. A job needs only
 * corepost_job_builder_store_in(). Its calls wait for the disk, so keep them off the tasks' threads.
 */
typedef struct corepost_store corepost_store;

/** Steers and watches a chain from any thread. Nothing here needs room, and it may outlive the chain. */
typedef struct corepost_stream corepost_stream;

/**
 * One named, pinned thread and its state machine. A handle that a callback is given is borrowed for
 * that call; corepost_task_clone() makes one to keep.
 */
typedef struct corepost_task corepost_task;

/**
 * Calls the host when one piece of a task's work has run too long, or a task ignores a cancel. The
 * field `watchdog` of a task's or a job's options puts tasks under it.
 */
typedef struct corepost_watchdog corepost_watchdog;

/** The answer of a call or a callback. Codes are never renumbered. */
typedef int32_t corepost_status;

/** A signal, timer, default action or direct call. `state` is the mailbox's, or the operator's. */
typedef corepost_status (*corepost_callback_fn)(corepost_context *context,
                                                void *state,
                                                void *user);

/** Lets go of the pointer that came with a callback. */
typedef void (*corepost_release_fn)(void *user);

/** What a descriptor is watched for. */
typedef uint32_t corepost_readiness;

/** How far a mailbox is on its way to closing. */
typedef uint32_t corepost_lifecycle;

/** The counters of one class. */
typedef struct {
  /** Mails waiting to run, open reservations included. */
  uint64_t depth;
  /** Mails that have started to run. */
  uint64_t run;
  /** Posts, batches and reservations that were refused. */
  uint64_t refused;
} corepost_class_stats;

/** The counters of a mailbox. Each is read on its own, so they may disagree while mail moves. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** How many of `classes` there are. */
  size_t class_count;
  /** Each class, highest first. */
  corepost_class_stats classes[COREPOST_MAX_CLASSES];
  /** Time in the loop with work to do. */
  uint64_t busy_ns;
  /** The rest of the time from creation to close. */
  uint64_t idle_ns;
} corepost_mailbox_stats;

/**
 * Handles `count` values that lie end to end, on the owner thread. They last until it returns. If it
 * fails, as a mail can, they still count as handled.
 */
typedef corepost_status (*corepost_values_fn)(corepost_context *context,
                                              void *state,
                                              void *user,
                                              const void *values,
                                              size_t count);

/** One record among many. */
typedef struct {
  /** The first byte. In a feed's handler it is aligned to 8. */
  const void *data;
  /** How many there are. */
  size_t size;
} corepost_bytes;

/** The same for the records of a byte feed. */
typedef corepost_status (*corepost_records_fn)(corepost_context *context,
                                               void *state,
                                               void *user,
                                               const corepost_bytes *records,
                                               size_t count);

/** The size of one priority class. */
typedef struct {
  /** Exactly how many mails it accepts, from 1 to COREPOST_MAX_CAPACITY. By default 1,024. */
  size_t capacity;
  /** The payload bytes that fit in a slot, up to COREPOST_MAX_SLOT_SIZE. */
  size_t slot_size;
} corepost_class_options;

/** What the owner does when there is nothing to run. */
typedef uint32_t corepost_idle;

/** How classes, timers and the default action share the thread. */
typedef uint32_t corepost_priority;

/** The settings of a mailbox. The `user` pointers must outlive the mailbox. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** How many of `classes` there are, from 1 to COREPOST_MAX_CLASSES. By default 3. */
  size_t class_count;
  /** The classes, highest first. */
  corepost_class_options classes[COREPOST_MAX_CLASSES];
  /** How long COREPOST_IDLE_SPIN_THEN_SLEEP polls. */
  uint64_t spin_ns;
  /** What to do when there is nothing to run. */
  corepost_idle idle;
  /** Fair or strict. */
  corepost_priority priority;
  /** The most mails between fairness turns, from 1. */
  uint64_t fair_mails;
  /** 1 to refuse mail that does not fit its slot, instead of allocating it. */
  uint32_t refuse_large;
  /**
   * 1 to start with no owner, so that the thread that runs the mailbox is the first to touch its
   * memory. A chain's mailbox always does.
   */
  uint32_t unowned;
  /**
   * The time that timers go by, or NULL for the monotonic time since the mailbox was made. After
   * moving it by hand, call corepost_control_wake().
   */
  uint64_t (*clock)(void *user);
  /** Passed to `clock`. */
  void *clock_user;
  /**
   * Takes a host's lock before each mail, signal, timer and default action: Flink's checkpoint
   * lock. What runs in a yield is inside it already. NULL for none.
   */
  void (*lock)(void *user);
  /** Releases that lock. Set both or neither. */
  void (*unlock)(void *user);
  /** Passed to `lock` and `unlock`. */
  void *lock_user;
  /**
   * 1 never to call Linux's membarrier(), which interrupts the process's other running threads
   * and which a seccomp filter may punish. Each post and push then pays for a fence instead.
   */
  uint64_t forbid_membarrier;
  /**
   * For the histograms of the metrics: times one in this many mails and values of feeds, and in a
   * chain one record each millisecond. A power of two up to 2^31, or by default 0 for none.
   */
  uint64_t sample_every;
} corepost_mailbox_options;

/** Where a run or step left off. */
typedef uint32_t corepost_progress;

#if !defined(_WIN32)
/** What a host's event loop waits on: a file descriptor. */
typedef int corepost_descriptor;
#endif

#if defined(_WIN32)
/** On Windows it is the HANDLE of an event, which is signalled where a descriptor is readable. */
typedef void *corepost_descriptor;
#endif

/**
 * Flink's execution states. A task goes through the first four to FINISHED. From any of those four
 * an error leads to FAILED, and a cancel to CANCELING and then CANCELED.
 */
typedef uint32_t corepost_task_state;

/** The options of one task. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** The task's name and its thread's, of which Linux keeps 15 bytes. UTF-8, copied; may be NULL. */
  const char *name;
  /** The core that the thread is pinned to before any callback runs, or COREPOST_ANY_CORE. */
  int64_t core;
  /**
   * The size of the thread's stack, from 64 KiB to 1 GiB. By default 8 MiB. Room for thread-local
   * variables and for the library's own frames is added to it.
   */
  size_t stack_size;
  /**
   * Runs on the thread once it is pinned, for instance to set a real-time priority or a NUMA
   * policy. If it fails, the task does not start and the submitter gets its status. May be NULL.
   */
  corepost_status (*on_start)(void *user);
  /**
   * Hears each state from DEPLOYING on, once and in order, on the task's thread, and the last
   * before a join returns. It may cancel any task. `task` is borrowed. May be NULL.
   */
  void (*on_state)(void *user, const corepost_task *task, corepost_task_state state);
  /** Passed to `on_start` and `on_state`. */
  void *user;
  /** Releases `user` on the task's thread, after the last state. */
  corepost_release_fn release;
  /**
   * Exactly the signals that the thread blocks, copied. A child process that it starts inherits
   * them. With NULL, it blocks what the starting thread does, and every other signal except those
   * of its own faults and a profiler's SIGPROF and SIGVTALRM.
   */
  const int *blocked_signals;
  /** How many `blocked_signals` there are. With 0 and a pointer that is not NULL, none is blocked. */
  size_t blocked_signal_count;
  /** Looks at the task from its start to its end. It is borrowed for the call, and may be NULL. */
  const corepost_watchdog *watchdog;
} corepost_task_options;

/**
 * Lets go of what a payload points to: right after its mail has run, or in its place when the
 * mailbox closes. It runs on the thread that runs or closes the mailbox.
 */
typedef void (*corepost_mail_release_fn)(void *payload, size_t size);

/**
 * Runs a mail on the owner thread. `state` is the mailbox's, or the operator's. The payload is
 * aligned to 16, and is the callback's to read and write until it returns. Any status but
 * COREPOST_OK fails a task; a bare mailbox reports it and stays open.
 */
typedef corepost_status (*corepost_mail_fn)(corepost_context *context,
                                            void *state,
                                            void *payload,
                                            size_t size);

/** Works on the payload of corepost_sender_call_in_place(), on the calling thread. */
typedef corepost_status (*corepost_payload_fn)(void *user, void *payload);

/**
 * A claimed slot, kept in the caller's memory. It holds one mail's room and delays nobody: later
 * mail runs past it. It may be moved but not duplicated, and its sender must outlive it.
 */
typedef struct {
  /** The payload to fill in: zeroed, and aligned to 16. Do not touch it once it is committed or abandoned. */
  void *payload;
  /** The payload's size. */
  size_t size;
  /** The library's. */
  uint64_t opaque[14];
} corepost_reservation;

/** Says what was measured, such as "operator" and its name. */
typedef struct {
  /** Its name. */
  const char *name;
  /** Its value, in UTF-8. */
  const char *value;
} corepost_label;

/** What a metric has measured. */
typedef uint64_t corepost_metric_kind;

/** How many of a histogram's times were no longer than a limit. */
typedef struct {
  /** In seconds. */
  double limit;
  /** It includes the earlier buckets. */
  uint64_t count;
} corepost_bucket;

/** One measurement. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** Its name in Prometheus, such as "corepost_queue_depth". */
  const char *name;
  /** What it means, in a sentence. */
  const char *help;
  /** What was measured. */
  const corepost_label *labels;
  /** How many `labels` there are. */
  size_t label_count;
  /** A counter, a gauge or a histogram. */
  corepost_metric_kind kind;
  /** The total or level, or the sum of a histogram's times. Times are in seconds. */
  double value;
  /** How many times a histogram has. */
  uint64_t count;
  /** Its buckets, in rising order. */
  const corepost_bucket *buckets;
  /** How many `buckets` there are. */
  size_t bucket_count;
} corepost_metric;

/**
 * What travels beside a record. Start from a copy of a record's, or from COREPOST_META_NONE. The
 * timestamp and key hash cross channels; the other fields stay in their task.
 */
typedef struct {
  /** The event time, or COREPOST_NO_TIMESTAMP. */
  int64_t timestamp;
  /** The hash of the key, which COREPOST_EDGE_BY_KEY goes by. */
  int32_t key_hash;
  /** Which of the chain's inputs it came from, in the order in which they were connected. */
  uint32_t input;
  /** Which of the chain's outputs it goes to, in the same order, or COREPOST_ALL_OUTPUTS. */
  uint32_t output;
  /** The subtask that COREPOST_EDGE_CHOSEN sends it to. */
  uint32_t subtask;
  /** The C++ header notes here which record goes by reference. It is ignored in a meta that you pass. */
  uint64_t reserved;
} corepost_meta;

/** A record, borrowed for one callback. Only the library makes these, and may append fields. */
typedef struct {
  /**
   * The bytes, with no promise of alignment once they have crossed a channel; or an object's
   * pointer.
   */
  const void *data;
  /** The number of bytes, or an object's stated size. */
  size_t size;
  /** What travels beside it. */
  const corepost_meta *meta;
} corepost_record;

/**
 * What a column is read as. An integer takes any that fits, a boolean, a time in its column's unit, or
 * the digits of a decimal.
 */
typedef uint32_t corepost_cell_type;

/** A column of a batch, and what to read it as. */
typedef struct {
  /** Its name in the schema: UTF-8, and copied. */
  const char *name;
  /** Its type. */
  corepost_cell_type cell_type;
} corepost_column;

/** The member that a cell's type names. */
typedef union {
  /** For both signed types. */
  int64_t integer;
  /** For COREPOST_CELL_UINT64. */
  uint64_t natural;
  /** For COREPOST_CELL_DOUBLE. */
  double real;
  /** It does not end in a zero. */
  const char *text;
} corepost_cell_value;

/** One item of a column. */
typedef struct {
  /** Zero for a null. */
  corepost_cell_value value;
  /** The bytes of a text. */
  uint32_t size;
  /** 1 or 0. */
  uint32_t is_null;
} corepost_cell;

/** Handles one record, and emits any number. */
typedef corepost_status (*corepost_process_fn)(corepost_context *context,
                                               void *state,
                                               const corepost_record *record);

/** How watermarks follow the timestamps: Flink's `forBoundedOutOfOrderness`. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /**
   * How far a record may be behind the newest before it: by default 0. The watermark is the highest
   * timestamp so far, less this, less 1 ms.
   */
  uint64_t disorder_ns;
  /** A watermark is emitted after so many records: by default 1,000. */
  uint64_t records;
  /** And once in this period: by default 200 ms. With COREPOST_FOREVER, only by the count. */
  uint64_t period_ns;
  /** The stream is marked idle when no record has come for this long: by default COREPOST_FOREVER. */
  uint64_t idle_timeout_ns;
  /**
   * A timestamp that is further than this beyond all before it fails the task, since it would make every
   * later record late: by default 100 years. COREPOST_FOREVER allows any.
   */
  uint64_t max_leap_ns;
  /** Takes each record in place of the function for timestamps. This is for the C++ header alone. */
  corepost_process_fn process;
} corepost_watermark_options;

/** The limits of an async operator. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** The most requests whose results have not been emitted: 1 to 65,536, by default 100. */
  size_t capacity;
  /** How long a request may take: by default COREPOST_FOREVER. */
  uint64_t timeout_ns;
  /**
   * 1, as by default, for results in the order of their records; 0 for results as they complete.
   * They never cross a watermark.
   */
  uint32_t ordered;
  /** 1 if a request that times out has no results. By default it fails the task. */
  uint32_t skip_timed_out;
} corepost_async_options;

/**
 * Starts the request for a record, on the chain's thread. The completer is handed over, whatever this
 * returns.
 */
typedef corepost_status (*corepost_request_fn)(void *state,
                                               const corepost_record *record,
                                               corepost_completer *completer);

/** A key. Two keys are the same if their bytes are, so leave no padding in them. */
typedef struct {
  /** Its bytes. */
  const void *data;
  /** How many there are. */
  size_t size;
  /** The hash that an edge by key has routed its records with, such as corepost_hash_utf8() gives. */
  int32_t hash;
} corepost_key;

/** Tells an operator that it has reached a point in its life. */
typedef corepost_status (*corepost_operator_fn)(corepost_context *context, void *state);

/** The clock that a keyed timer follows. */
typedef uint32_t corepost_time_domain;

/** Tells an operator about a checkpoint. */
typedef corepost_status (*corepost_checkpoint_fn)(corepost_context *context,
                                                  void *state,
                                                  uint64_t checkpoint);

/**
 * One stage of a chain. Zero it, and set `size`, `process` and what else you need. Every callback
 * runs on the chain's thread, and any status but COREPOST_OK fails the task.
 *
 * The order is Flink's. At the start, tail to head: `initialize` and `open` for each in turn. For a
 * checkpoint: `prepare_snapshot` head to tail, `snapshot` tail to head, and later
 * `checkpoint_complete` tail to head. At the end of input: the watermark INT64_MAX, then head to
 * tail `end_input` and `finish` for each in turn. Last, whatever happened, `close` tail to head.
 */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /**
   * What mail and checkpoints find it by: UTF-8, copied, and unique in its job. With NULL it has
   * no share in checkpoints, and declines them if it has state or keyed timers to save.
   */
  const char *name;
  /** Passed to every callback, and to the operator's mail. */
  void *state;
  /** Releases `state` when the chain is closed or freed: for a task, on its thread before a join returns. */
  corepost_release_fn release;
  /**
   * Handles one record. A source is called with an empty one whenever its task has no mail, and
   * emits records, pauses the input or ends it.
   */
  corepost_process_fn process;
  /** Takes its share of the checkpoint being restored, which is borrowed, or NULL if there is none. */
  corepost_status (*initialize)(corepost_context *context,
                                void *state,
                                const corepost_snapshot *saved);
  /** Gets ready for records. The operators after it are open already. */
  corepost_operator_fn open;
  /** The watermark has risen, and its timers up to there have fired. NULL passes it on. */
  corepost_status (*on_watermark)(corepost_context *context, void *state, int64_t time);
  /** The input has gone idle, or is active again. NULL passes that on. */
  corepost_status (*on_idle)(corepost_context *context, void *state, bool idle);
  /**
   * A timer from corepost_context_register_timer() is due. `key` is borrowed; its meta has the key
   * hash and, in event time, `time`.
   */
  corepost_status (*on_timer)(corepost_context *context,
                              void *state,
                              corepost_time_domain domain,
                              int64_t time,
                              const corepost_record *key);
  /**
   * Whether it has no work in flight. A checkpoint and the end of input wait for that, while mail,
   * signals and timers run. NULL means always.
   */
  bool (*is_settled)(void *state);
  /** The last chance to emit ahead of a checkpoint's barrier. */
  corepost_checkpoint_fn prepare_snapshot;
  /**
   * Saves its state. The writer is borrowed, and is finished on return unless it has been deferred
   * or declined. It can neither emit nor yield.
   */
  corepost_status (*snapshot)(corepost_context *context,
                              void *state,
                              corepost_snapshot_writer *writer);
  /** The host has stored this checkpoint, which also stands for all earlier ones. */
  corepost_checkpoint_fn checkpoint_complete;
  /** This checkpoint will never complete. Of several in quick succession, only the last is told. */
  corepost_checkpoint_fn checkpoint_aborted;
  /** No more records will come. */
  corepost_operator_fn end_input;
  /**
   * Emits whatever it still holds. A job restored from a later checkpoint calls this again, so take
   * what is emitted out of the state.
   */
  corepost_operator_fn finish;
  /**
   * Lets go of its resources: once, if the chain has started, even if `initialize` was never
   * called. It can neither emit nor yield.
   */
  corepost_operator_fn close;
  /**
   * For a state that is too large to hold twice. Ahead of `initialize`, which then sees neither, it gets
   * the plain state with COREPOST_NO_KEY_GROUP, cut anywhere into pieces of at most 1 MiB, and then
   * each key group whole. The memory of each goes back to the system after its call.
   */
  corepost_status (*restore_piece)(corepost_context *context,
                                   void *state,
                                   int32_t key_group,
                                   const void *data,
                                   size_t size);
  /**
   * If it is set, it takes the place of `process` for the records of the chain's first input, which have
   * no key even in a keyed operator. Connect that input by a broadcast edge, and save what this changes
   * in a list with COREPOST_SHARING_BROADCAST. A source has no use for it.
   */
  corepost_process_fn process_broadcast;
} corepost_operator;

/** The limits of an inlet. It is full when it reaches either. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** How many pushes it holds, of a record each: 1 to 65,536, by default 1,000. */
  size_t capacity;
  /** How many bytes it holds: up to 1 GiB, by default 1 MiB. The last push may go past this. */
  size_t bytes;
  /**
   * If this is set, it holds only about as many pushes as the task gets through in this time. By
   * default COREPOST_FOREVER.
   */
  uint64_t drain_time_ns;
} corepost_inlet_options;

/** Takes a borrowed part of a checkpoint. */
typedef corepost_status (*corepost_part_fn)(void *user,
                                            int32_t key_group,
                                            const corepost_checkpoint *part);

/** Gives each name to corepost_names_add(). */
typedef corepost_status (*corepost_names_fn)(void *state, corepost_names *names);

/**
 * Sets `*reader` to whatever reads this partition from `*offset`. That is 0 for a new partition, and may
 * be moved to where such a one starts.
 */
typedef corepost_status (*corepost_open_partition_fn)(void *state,
                                                      const char *partition,
                                                      uint64_t *offset,
                                                      void **reader);

/**
 * Emits a partition's next record, or a few, and moves `*offset` past them. It must not block:
 * corepost_context_pause_input() says that this partition has nothing for now, and
 * corepost_context_end_input() that it never will. The context takes no mail, signals or timers.
 */
typedef corepost_status (*corepost_read_partition_fn)(corepost_context *context,
                                                      void *reader,
                                                      uint64_t *offset);

/**
 * How to list the partitions of an outside system, and read one from an offset. Zero it, and set `size`,
 * `name`, `list`, `open` and `read`. Every callback runs on the chain's thread, and a failure fails the
 * task.
 */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** What checkpoints keep the offsets under: UTF-8, copied, and unique in its job. */
  const char *name;
  /** Passed to `list` and `open`. */
  void *state;
  /** Releases `state` with the chain, after every reader. */
  corepost_release_fn release;
  /**
   * How often to look for new partitions. With 0 or COREPOST_FOREVER they are listed only at the
   * start, and the input ends when they all have.
   */
  uint64_t list_every_ns;
  /** Lists all partitions, in any order, also those of other subtasks. */
  corepost_names_fn list;
  /** Makes the reader of one of this subtask's. */
  corepost_open_partition_fn open;
  /** Reads from one. */
  corepost_read_partition_fn read;
  /** Releases a reader, when its partition or the task ends. */
  corepost_release_fn release_reader;
} corepost_partitions;

/** Begins or aborts the transaction of this name. */
typedef corepost_status (*corepost_transaction_fn)(void *state, const char *transaction);

/** Adds a record to the open transaction, where no reader sees it yet. */
typedef corepost_status (*corepost_transaction_write_fn)(void *state, const corepost_record *record);

/**
 * Closes the open transaction, so that another process could commit it after any crash. If that needs more
 * than the name, point `*receipt` to it; it is copied on return.
 */
typedef corepost_status (*corepost_prepare_fn)(void *state,
                                               const char *transaction,
                                               corepost_bytes *receipt);

/**
 * Shows a prepared transaction to readers. After a restore it may be one that is committed already, which
 * must succeed and change nothing.
 */
typedef corepost_status (*corepost_commit_fn)(void *state,
                                              const char *transaction,
                                              const corepost_bytes *receipt);

/**
 * The calls of a two-phase commit, with at most one open transaction. The library names each with digits,
 * letters and hyphens, and never uses a name twice. Zero it, and set `size`, `name` and the five callbacks
 * from `begin` to `abort`. They run on the chain's thread, and a failure fails the task.
 */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** What checkpoints know it by: UTF-8, copied, and unique in its job. */
  const char *name;
  /** Passed to every callback. */
  void *state;
  /** Releases `state` with the chain. */
  corepost_release_fn release;
  /** Opens a transaction, ahead of its first record. */
  corepost_transaction_fn begin;
  /** Takes each record. */
  corepost_transaction_write_fn write;
  /** Comes at a checkpoint. */
  corepost_prepare_fn prepare;
  /** Comes when that or a later one is complete, or is restored. */
  corepost_commit_fn commit;
  /** Drops a transaction that is open, or prepared, or whose `begin` or `prepare` has failed. */
  corepost_transaction_fn abort;
  /**
   * Lists the transactions of all this sink's subtasks and runs that are neither committed nor aborted.
   * At its start the library aborts those that a crash has left. With NULL, the outside system has to.
   */
  corepost_names_fn unfinished;
} corepost_two_phase_sink;

/** Points `*bytes` to what is to be kept of a record, which is copied on return. */
typedef corepost_status (*corepost_record_bytes_fn)(void *state,
                                                    const corepost_record *record,
                                                    corepost_bytes *bytes);

/**
 * Records for a write-ahead sink to send, borrowed for one callback. Only the library makes these, and
 * may append fields.
 */
typedef struct {
  /**
   * The name of the subtask that took them, in that run: digits, letters and a hyphen. No other subtask
   * or run has it.
   */
  const char *writer;
  /** The number of the first. A writer numbers its records from 0, and they are delivered in order. */
  uint64_t first;
  /** Their bytes, with no promise of alignment. */
  const corepost_bytes *records;
  /** How many there are, which is at least one. */
  size_t count;
  /** For `send_older`, the format that they were stored in. Otherwise it is NULL. */
  const char *format;
  /** They come from a checkpoint, so an earlier run may have sent some or all of them. */
  bool is_repeat;
} corepost_delivery;

/**
 * Sends records, and returns once they are safe. It must leave out those of a repeat that the outside
 * system has.
 */
typedef corepost_status (*corepost_send_fn)(void *state, const corepost_delivery *delivery);

/**
 * A sink for a system that cannot resume a transaction. Zero it, and set `size`, `name` and `send`. Every
 * callback runs on the chain's thread, and a failure fails the task.
 */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** What checkpoints know it by: UTF-8, copied, and unique in its job. */
  const char *name;
  /** Passed to every callback. */
  void *state;
  /** Releases `state` with the chain. */
  corepost_release_fn release;
  /** The task fails as TOO_LARGE if more bytes than this are waiting. 0 stands for 256 MiB. */
  size_t max_bytes;
  /** The name and version of the records' bytes, which is copied, or NULL. */
  const char *format;
  /** With NULL a record's own bytes are kept, and an object fails the task. */
  corepost_record_bytes_fn encode;
  /** Takes the records that a checkpoint covers, when it is complete or is restored. */
  corepost_send_fn send;
  /** The same for records that were stored in another format. With NULL their checkpoint is refused. */
  corepost_send_fn send_older;
} corepost_write_ahead_sink;

/** Finds a record's event time, in milliseconds. */
typedef corepost_status (*corepost_timestamp_fn)(void *state,
                                                 const corepost_record *record,
                                                 int64_t *time);

/** Stores all of the next bytes, which are borrowed. */
typedef corepost_status (*corepost_write_fn)(void *user, const void *data, size_t size);

/** The options of a job. There is one channel for each pair of connected tasks. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** The number of key groups, or 0 for that of the checkpoint restored, or else what Flink picks. */
  size_t max_parallelism;
  /** How many full buffers a channel holds: 1 to 65,536, by default 8. */
  size_t buffers;
  /**
   * The bytes at which a buffer is full: up to 1 GiB, by default 32 KiB. A larger record stretches
   * its buffer, and takes the room of several.
   */
  size_t buffer_size;
  /**
   * The bytes that one record's output may add for a full channel before an emit has to wait: up to
   * 1 GiB, by default 256 KiB.
   */
  size_t overdraft;
  /** How long a busy task keeps a part-filled buffer: by default 10 ms. An idle one keeps none. */
  uint64_t flush_delay_ns;
  /**
   * The time from one checkpoint's end to the next one's start, if the job has a store or a
   * listener. By default COREPOST_FOREVER.
   */
  uint64_t checkpoint_every_ns;
  /** How long the tasks, and a store, may take over a checkpoint for either: by default 10 minutes. */
  uint64_t checkpoint_timeout_ns;
  /**
   * A channel holds only about what its reader gets through in this time, so that a checkpoint's
   * barrier does not wait long in it: by default 100 ms. With COREPOST_FOREVER it always holds all
   * its buffers.
   */
  uint64_t drain_time_ns;
  /**
   * Watermark alignment: a source or inlet is not read while the watermark that its chain sends is
   * more than this ahead of another's, unless that one is idle or has ended. Watermarks count as
   * milliseconds. By default COREPOST_FOREVER.
   */
  uint64_t max_watermark_drift_ns;
  /**
   * Looks at each of its tasks whose own options name no other. It is borrowed for the call, and may
   * be NULL.
   */
  const corepost_watchdog *watchdog;
} corepost_job_options;

/** How the records of one chain are shared among the subtasks of the next. */
typedef uint32_t corepost_edge;

/**
 * Gets each periodic, triggered and final checkpoint on a thread of its own, stores it, and confirms
 * or aborts it. Both handles are borrowed for the call: to answer later, clone the coordinator. If
 * `status` is not COREPOST_OK, none was taken: `checkpoint` is NULL, corepost_last_error() says why,
 * and the job carries on. Returning anything but COREPOST_OK fails the job.
 */
typedef corepost_status (*corepost_checkpoint_listener_fn)(void *user,
                                                           const corepost_coordinator *coordinator,
                                                           corepost_status status,
                                                           const corepost_checkpoint *checkpoint);

/** Finds a record's key. The bytes may be a part of the record, or must last until the next call. */
typedef corepost_status (*corepost_key_of_fn)(void *state,
                                              const corepost_record *record,
                                              corepost_key *key);

/**
 * A type of value that state can hold. Zero it, and set `size`, `format` and `value_size`. That is
 * all for a plain struct, which starts as zeros and is copied and stored byte for byte.
 *
 * A value that owns memory needs `copy`, `destroy`, `encode` and `decode`. They may run on any thread,
 * and for as long as a checkpoint of the job exists. Two threads may read one value at once.
 */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /**
   * The name and version of its bytes, such as "order/2": UTF-8, and copied. A checkpoint stores it,
   * so change it whenever the bytes change. Further lines, such as "order/2 = u64,string", may say
   * what each struct in it holds. A checkpoint in which one held something else is refused.
   */
  const char *format;
  /** The sizeof a value. */
  size_t value_size;
  /** Its alignment, or 0 if that is at most 8. */
  size_t alignment;
  /** Makes a new value in memory that has been zeroed. */
  corepost_status (*create)(void *value);
  /** Makes a copy in such memory. State is copied if it changes while a checkpoint reads it. */
  corepost_status (*copy)(void *to, const void *from);
  /** Frees what a value owns. */
  void (*destroy)(void *value);
  /** Appends a value's bytes, for a checkpoint. */
  corepost_status (*encode)(const void *value, corepost_encoder *encoder);
  /** Fills a new value from the front of `bytes`, and moves `bytes` past what it has read. */
  corepost_status (*decode)(void *value, corepost_bytes *bytes);
  /**
   * The same for a value that was stored in another `format`. If it answers COREPOST_NOT_FOUND, or
   * is NULL, the checkpoint is refused.
   */
  corepost_status (*migrate)(void *value, corepost_bytes *bytes, const char *format);
} corepost_type;

/** One key's window that is over. Only the library makes these, and may append fields. */
typedef struct {
  /** Its first millisecond. */
  int64_t start;
  /** The first after it. */
  int64_t end;
  /** Its key. */
  const corepost_key *key;
  /** What `add` has made of its records, or NULL if the records are kept. */
  const void *accumulator;
  /** The records, if they are kept. In a tumbling window they are in the order of their arrival. */
  const corepost_bytes *records;
  /** How many there are. */
  size_t record_count;
} corepost_window;

/**
 * An operator that gathers the records of each key by time. Zero it, and set `size`, `name`, `key`,
 * `emit`, and either `length_ns` or `gap_ns`. Each duration is a whole number of milliseconds.
 */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** What checkpoints know it by: UTF-8, copied, and unique in its job. */
  const char *name;
  /** Passed to every callback. */
  void *state;
  /** Releases `state` with the chain. */
  corepost_release_fn release;
  /** Finds a record's key. */
  corepost_key_of_fn key;
  /** The name and version of the keys' bytes, or NULL. A checkpoint with another is refused. */
  const char *key_format;
  /** How long a tumbling or sliding window is. */
  uint64_t length_ns;
  /** How often a sliding one starts. With 0 they tumble. */
  uint64_t slide_ns;
  /** Has them start this many milliseconds after each multiple of the slide. */
  int64_t offset_ms;
  /** For sessions: each record opens a window this long, and those that overlap or touch merge. */
  uint64_t gap_ns;
  /** How long a window is kept after it has fired. Each record that then joins it fires it again. */
  uint64_t lateness_ns;
  /** COREPOST_EVENT_TIME or COREPOST_PROCESSING_TIME. */
  uint64_t domain;
  /** What a window keeps of its records, which is copied. With NULL it keeps their bytes. */
  const corepost_type *accumulator;
  /** Adds a record to an accumulator. */
  corepost_status (*add)(void *state, void *accumulator, const corepost_record *record);
  /** Adds all that a `later` accumulator has had. Tumbling windows do without it. */
  corepost_status (*merge)(void *state, void *accumulator, const void *later);
  /** Emits a window's results, which get the timestamp `end - 1`. The context serves only to emit. */
  corepost_status (*emit)(corepost_context *context,
                          void *state,
                          const corepost_window *window);
  /** Takes each record that is too late for all its windows. With NULL it is dropped, as in Flink. */
  corepost_process_fn on_late;
  /**
   * Whether an accumulator has grown so long that later records should go into a new one, or NULL.
   * A checkpoint never copies a full one. Tumbling windows then need `merge` too.
   */
  bool (*is_full)(void *state, const void *accumulator);
  /** Takes each record in place of `key` and `add`. This is for the C++ header alone. */
  corepost_process_fn process;
} corepost_window_options;

/** Fills a new value with what a join keeps of a record. */
typedef corepost_status (*corepost_keep_fn)(void *state, void *value, const corepost_record *record);

/** Takes a join's first value and its second. */
typedef corepost_status (*corepost_pair_fn)(corepost_context *context,
                                            void *state,
                                            const void *first,
                                            const void *second);

/**
 * Flink's interval join. A *first* record comes from the chain's first input, and a *second* one from
 * any other. They pair up if they have one key, and the second's timestamp, less the first's, is from
 * `lower_ms` to `upper_ms`. Zero it, and set `size`, `name`, the keys, the types and `emit`.
 */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** What checkpoints know it by: UTF-8, copied, and unique in its job. */
  const char *name;
  /** Passed to every callback. */
  void *state;
  /** Releases `state` with the chain. */
  corepost_release_fn release;
  /** The lower bound, which is included. */
  int64_t lower_ms;
  /** The upper bound, which is too. */
  int64_t upper_ms;
  /** The name and version of the keys' bytes, or NULL. A checkpoint with another is refused. */
  const char *key_format;
  /** Finds the key of a first record. */
  corepost_key_of_fn first_key;
  /** The type of value that is kept of it, which is copied. */
  const corepost_type *first_type;
  /** Fills that value. With NULL the record's bytes are the value, which needs a plain type. */
  corepost_keep_fn keep_first;
  /** Finds the key of a second record. */
  corepost_key_of_fn second_key;
  /** As `first_type`. */
  const corepost_type *second_type;
  /** As `keep_first`. */
  corepost_keep_fn keep_second;
  /** Emits the results for a pair, which get the later timestamp. The context serves only to emit. */
  corepost_pair_fn emit;
  /**
   * Takes the value of each record whose timestamp is below the watermark, with NULL for the other.
   * If this is NULL the record is dropped, as in Flink.
   */
  corepost_pair_fn on_late;
} corepost_join_options;

/** What a state keeps for each key. */
typedef size_t corepost_state_kind;

/** One state of a keyed operator. Zero it, and set `size`, `name`, `kind` and `type`. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** What checkpoints know it by: UTF-8, copied, and unique in its operator. */
  const char *name;
  /** A value, list or map. */
  corepost_state_kind kind;
  /** The type of its values, which is copied. */
  const corepost_type *type;
  /** For a map, the name and version of its fields' bytes, or NULL. */
  const char *field_format;
  /** How long a value stays after its last change, in processing time. With 0 it never expires. */
  uint64_t time_to_live_ns;
} corepost_state_options;

/** What makes an operator a keyed one. Zero it, and set `size`, `key` and what else you need. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** Finds a record's key. It gets the operator's state. */
  corepost_key_of_fn key;
  /** The name and version of the keys' bytes, or NULL. A checkpoint with another is refused. */
  const char *key_format;
  /** Its states, which are copied. The functions that use one take its index here. */
  const corepost_state_options *states;
  /** How many there are. */
  size_t state_count;
  /** If it is set, it takes the place of `key` for records from any input but the first. */
  corepost_key_of_fn second_key;
  /** The same for the operator's `process`. */
  corepost_process_fn process_second;
  /** 1 if `process` sets the current key by itself, in place of `key`. This is for the C++ header alone. */
  uint64_t sets_own_key;
} corepost_keyed_options;

/** Which of a chain's parallel copies a task is. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** Its number, from 0. */
  size_t index;
  /** How many copies there are. */
  size_t parallelism;
  /** The number of key groups in the job. */
  size_t max_parallelism;
  /** The first key group that it owns. */
  uint32_t first_key_group;
  /** One past the last. */
  uint32_t end_key_group;
} corepost_subtask;

/** Who gets the items of an operator's list at a restore. */
typedef uint32_t corepost_sharing;

/**
 * Makes one record of another, by setting `*data` and `*size`. They start as the record's own, and
 * what they point to must last until the function is called again or released.
 */
typedef corepost_status (*corepost_map_fn)(void *state,
                                           const corepost_record *record,
                                           const void **data,
                                           size_t *size);

/** Says whether a record goes on. */
typedef bool (*corepost_filter_fn)(void *state, const corepost_record *record);

/** Gives the hash of a record's key. */
typedef int32_t (*corepost_key_fn)(void *state, const corepost_record *record);

/** What a chain has done so far. It brings the counts up to date between runs of records. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** The records that its source emitted, or that it took from its inlet or channels. */
  uint64_t records_in;
  /** The records that it gave to its outputs, each counted once. */
  uint64_t records_out;
  /** How long a full output has held it up. */
  uint64_t back_pressured_ns;
} corepost_stream_counters;

/**
 * Writes a checkpoint out with corepost_pending_checkpoint_write(), and returns COREPOST_OK once that is
 * safe. The checkpoint is then confirmed, and otherwise aborted. `pending` is borrowed.
 */
typedef corepost_status (*corepost_store_fn)(void *user, corepost_pending_checkpoint *pending);

/**
 * Hears that the borrowed checkpoint has been stored and confirmed. If `status` is not COREPOST_OK, none
 * was: `stored` is NULL, corepost_last_error() says why, and the job carries on. Returning anything
 * but COREPOST_OK fails the job.
 */
typedef corepost_status (*corepost_stored_fn)(void *user,
                                              corepost_status status,
                                              const corepost_pending_checkpoint *stored);

/** Puts up to `capacity` of the next bytes at `data`, and sets `*size` to how many: 0 only at the end. */
typedef corepost_status (*corepost_read_fn)(void *user, void *data, size_t capacity, size_t *size);

/**
 * The whole work of a task, on its thread. It is called once, even if the task was cancelled first.
 * `task` is borrowed. The argument is that of corepost_executor_submit(), and otherwise empty.
 */
typedef corepost_status (*corepost_invoke_fn)(const corepost_task *task,
                                              void *user,
                                              const void *argument,
                                              size_t size);

/** One of the tasks of corepost_executor_submit_all(). */
typedef struct {
  /** May be NULL. */
  const corepost_task_options *options;
  /** The task's work. */
  corepost_invoke_fn invoke;
  /** Passed to `invoke`. */
  void *user;
  /** Releases `user` on the task's thread. */
  corepost_release_fn release;
} corepost_submission;

/** What a task is running. */
typedef uint32_t corepost_work;

/** What a watchdog has found. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** The task that is stuck. */
  const corepost_task *task;
  /** 1 if this is about a cancel or a failure that has not ended it. */
  uint32_t ignores_cancel;
  /** What it is running. */
  corepost_work work;
  /** The time since that cancel, or else the least time for which this work has run. */
  uint64_t age_ns;
  /** The class of a mail or a feed, and otherwise 0. */
  uint32_t class_index;
  /** The floor of the operator that is running, which is its place in the chain from 1, or 0. */
  uint32_t floor;
  /** The name of that operator, or NULL. */
  const char *operator_name;
  /** The address of a mail's function, or 0. For a C++ lambda, that function's name has its type. */
  size_t function;
  /** All of this as a sentence for a log. */
  const char *text;
} corepost_stall;

/**
 * Hears of a stall on the watchdog's thread. `stall` is borrowed. It may cancel or fail any task,
 * and any status but COREPOST_OK fails the one that is stuck.
 */
typedef corepost_status (*corepost_stall_fn)(void *user, const corepost_stall *stall);

/** When a timer fires. Zero it, and set `size` and what else you need. */
typedef struct {
  /** The size of this struct. */
  size_t size;
  /** How long from now it first fires or, if `absolute`, when on the mailbox's clock. */
  uint64_t time_ns;
  /**
   * How often it fires after that, or 0 for never. One that falls behind skips what it missed,
   * and keeps its beat.
   */
  uint64_t period_ns;
  /** 1 if `time_ns` is a time on the clock. */
  uint32_t absolute;
  /** It may fire in a yield at this floor or below. */
  uint32_t floor;
} corepost_timer;

/**
 * Hears how a wait has ended, once, on the thread of the context that asked. If `status` is an error,
 * corepost_last_error() has its text. A reply's payload is aligned to 16 and lasts for this call, after
 * which it is released. Any other payload is NULL. What it returns counts as a mail's status does.
 */
typedef corepost_status (*corepost_done_fn)(corepost_context *context,
                                            void *state,
                                            void *user,
                                            corepost_status status,
                                            void *payload,
                                            size_t size);

/** A read or an accept would not block. */
#define COREPOST_READABLE 1

/** A write would not block. */
#define COREPOST_WRITABLE 2

/** Posts are accepted. */
#define COREPOST_MAILBOX_OPEN 1

/** Posts are refused, and queued mail can still run. */
#define COREPOST_MAILBOX_QUIESCED 2

/** Every mail has been run or released. */
#define COREPOST_MAILBOX_CLOSED 3

/** Poll for `spin_ns`, and then sleep. */
#define COREPOST_IDLE_SPIN_THEN_SLEEP 0

/** Poll without pause: the lowest latency, for a core of its own. */
#define COREPOST_IDLE_SPIN 1

/** Sleep at once. */
#define COREPOST_IDLE_SLEEP 2

/**
 * The highest waiting class runs next, but the others, due timers and the default action each get
 * a turn after at most `fair_mails` mails.
 */
#define COREPOST_PRIORITY_FAIR 0

/** The highest waiting class always runs next, as in Flink. */
#define COREPOST_PRIORITY_STRICT 1

/** More is waiting: step again, without waiting for the descriptor. */
#define COREPOST_PROGRESS_MORE 0

/** Nothing is waiting, and the descriptor becomes readable when something is. */
#define COREPOST_PROGRESS_IDLE 1

/** The loop was paused. The next run or step carries on. */
#define COREPOST_PROGRESS_PAUSED 2

/** The loop was finished, for good. A mailbox's mail stays queued, unless its task was stopped. */
#define COREPOST_PROGRESS_FINISHED 3

/** The mailbox is closed, and every accepted mail has run. */
#define COREPOST_PROGRESS_DRAINED 4

/** The mailbox is closed, and any mail that was queued has been released. */
#define COREPOST_PROGRESS_CLOSED 5

/** A total, which never falls. */
#define COREPOST_METRIC_COUNTER 1

/** A level, which may. */
#define COREPOST_METRIC_GAUGE 2

/** How some times were spread. */
#define COREPOST_METRIC_HISTOGRAM 3

/** Success. */
#define COREPOST_OK 0

/** A callback failed. */
#define COREPOST_FAILED 1

/** There is no room now. */
#define COREPOST_FULL 2

/** The other end takes nothing more. */
#define COREPOST_CLOSED 3

/** The timeout passed first. */
#define COREPOST_TIMED_OUT 4

/** The call would have to wait, under a step that never waits. */
#define COREPOST_WOULD_BLOCK 5

/** The task or job was cancelled. */
#define COREPOST_CANCELLED 6

/** The mail, record or output is larger than its limit. */
#define COREPOST_TOO_LARGE 7

/** An argument or option is null or out of range. */
#define COREPOST_INVALID_ARGUMENT 8

/** This thread may not make the call. */
#define COREPOST_WRONG_THREAD 9

/** The call is not allowed at this point. */
#define COREPOST_WRONG_STATE 10

/** The allocator refused. */
#define COREPOST_OUT_OF_MEMORY 11

/** The executor has too few free slots. */
#define COREPOST_NO_FREE_SLOT 12

/** Nothing has that name or id. */
#define COREPOST_NOT_FOUND 13

/** The operating system refused. */
#define COREPOST_SYSTEM 14

/** The library has a bug, and caught it. */
#define COREPOST_PANICKED 15

/** A stored checkpoint is truncated, corrupt, too new, or from another job. */
#define COREPOST_BAD_CHECKPOINT 16

/** A checkpoint was not taken. The job carries on. */
#define COREPOST_DECLINED 17

/**
 * The wait would have closed a circle of threads that wait for each other with no deadline. The
 * message names their tasks.
 */
#define COREPOST_DEADLOCK 18

/** This operating system has nothing that does it. */
#define COREPOST_UNSUPPORTED 19

/** As a key it hashes as itself. */
#define COREPOST_CELL_INT32 1

/** As a key it hashes by corepost_hash_int64(). */
#define COREPOST_CELL_INT64 2

/** The same. */
#define COREPOST_CELL_UINT64 3

/** It takes any number, and cannot be a key. */
#define COREPOST_CELL_DOUBLE 4

/** It takes text or binary of less than 4 GiB. As a key it hashes by corepost_hash_utf8(). */
#define COREPOST_CELL_TEXT 5

/** Add this to a type to have it take a null, which is otherwise an error. */
#define COREPOST_CELL_OR_NULL 256

/** The watermark. */
#define COREPOST_EVENT_TIME 0

/** corepost_context_processing_time(). */
#define COREPOST_PROCESSING_TIME 1

/** To the subtask of the same number. Both chains have the same parallelism. */
#define COREPOST_EDGE_FORWARD 0

/** To each subtask in turn. */
#define COREPOST_EDGE_REBALANCE 1

/** To every subtask. */
#define COREPOST_EDGE_BROADCAST 2

/** To the subtask that owns the key group of the meta's `key_hash`. */
#define COREPOST_EDGE_BY_KEY 3

/** To the meta's `subtask`. */
#define COREPOST_EDGE_CHOSEN 4

/**
 * To every subtask, with no say in its watermark or idleness, unless all its inputs are such. It suits
 * rules, which seldom come and have no event time.
 */
#define COREPOST_EDGE_BROADCAST_UNTIMED 5

/** One value. */
#define COREPOST_VALUE_STATE 0

/** Values in the order in which they were added. */
#define COREPOST_LIST_STATE 1

/** Values that are found by some bytes, their *field*. */
#define COREPOST_MAP_STATE 2

/** Each goes to one subtask: the same at the same parallelism, and otherwise they are dealt out in turn. */
#define COREPOST_SHARING_SPLIT 0

/** Every subtask gets the items of all. */
#define COREPOST_SHARING_UNION 1

/**
 * For broadcast state. Each subtask saves a copy of one list, and gets one copy: its own, or if it is a
 * new subtask, that of each old one in turn.
 */
#define COREPOST_SHARING_BROADCAST 2

/** It has a slot but no thread yet. */
#define COREPOST_TASK_CREATED 1

/** Its thread is being pinned. */
#define COREPOST_TASK_DEPLOYING 2

/** It is restoring state and opening. */
#define COREPOST_TASK_INITIALIZING 3

/** It is at work. */
#define COREPOST_TASK_RUNNING 4

/** It has been cancelled, and has yet to clean up. */
#define COREPOST_TASK_CANCELING 5

/** It ended normally and has cleaned up. */
#define COREPOST_TASK_FINISHED 6

/** It ended after a cancel and has cleaned up. */
#define COREPOST_TASK_CANCELED 7

/** It failed, and may still be cleaning up. */
#define COREPOST_TASK_FAILED 8

/** It ignores a cancel outside its loop. */
#define COREPOST_WORK_UNKNOWN 0

/** A mail. */
#define COREPOST_WORK_MAIL 1

/** A slice of a feed. */
#define COREPOST_WORK_FEED 2

/** A signal, or the callback of a reply or a descriptor. */
#define COREPOST_WORK_SIGNAL 3

/** A timer of the mailbox, or a keyed one. */
#define COREPOST_WORK_TIMER 4

/** A record, or one call of a source. */
#define COREPOST_WORK_RECORD 5

/** Any other callback: a default action, a hook, or one such as an operator's `snapshot`. */
#define COREPOST_WORK_CALLBACK 6

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Stops calling a mailbox's default action until it is resumed, here or by corepost_control_resume().
 * Owner.
 */
corepost_status corepost_context_suspend(corepost_context *context);

/** Undoes corepost_context_suspend(). Owner. */
corepost_status corepost_context_resume(corepost_context *context);

/** Has a mailbox's loop end for good, with COREPOST_PROGRESS_FINISHED, before it runs anything else. Owner. */
corepost_status corepost_context_finish(corepost_context *context);

/** Has a mailbox's loop return COREPOST_PROGRESS_PAUSED before it runs anything else. Owner. */
corepost_status corepost_context_pause(corepost_context *context);

/** Whether a mailbox's default action is suspended. Owner. */
bool corepost_context_is_suspended(corepost_context *context);

/**
 * Whether a mailbox has mail or a request waiting: a quick look, for a long default action to
 * decide when to return. Owner.
 */
bool corepost_context_has_mail(corepost_context *context);

/** Whether a mailbox's yield or wait may block, which it may not under a step. Owner. */
bool corepost_context_can_wait(corepost_context *context);

/** The time on the mailbox's clock. Owner. */
uint64_t corepost_context_now(corepost_context *context);

/** How long until a mailbox's next timer is due, or COREPOST_FOREVER. Owner. */
uint64_t corepost_context_next_timer(corepost_context *context);

/** The mailbox's control, valid as long as the context is. Owner. */
const corepost_control *corepost_context_control(corepost_context *context);

/** Makes a sender to one class of this mailbox or, for an operator, to itself. Owner. */
corepost_status corepost_context_sender(corepost_context *context,
                                        uint32_t class_index,
                                        corepost_sender **sender);

/**
 * Runs the raised signals, or else one due timer or one mail, among those whose floor is at least
 * `floor`. Skipped mail keeps its order and its room. `ran` may be NULL. Owner.
 *
 * Errors: that of what ran; CLOSED; WRONG_STATE if yields nest too deep.
 */
corepost_status corepost_context_try_yield(corepost_context *context,
                                           uint32_t floor,
                                           bool *ran);

/**
 * As corepost_context_try_yield(), but waits until something has run. Skipped mail can fill its
 * class, so what is awaited should come as a signal. Owner.
 *
 * Errors: also WOULD_BLOCK under a step, if there is nothing to run.
 */
corepost_status corepost_context_yield(corepost_context *context, uint32_t floor);

/**
 * Has a mailbox's owner wait, running nothing, until `condition` holds. The thread that makes it
 * hold then calls corepost_control_wake(). Owner.
 *
 * Errors: CLOSED; WOULD_BLOCK under a step.
 */
corepost_status corepost_context_wait_until(corepost_context *context,
                                            bool (*condition)(void *user),
                                            void *user);

/**
 * Has a mailbox call `callback` after each batch of mail, feeds, signals and timers. It also follows
 * the last mail of a graceful stop or a drain, so work that mail leaves for it, such as a commit, is
 * never lost. It does not run in a yield. `user` is released when a later hook replaces this one, or
 * the mailbox closes. Owner.
 *
 * Errors: CLOSED; OUT_OF_MEMORY.
 */
corepost_status corepost_context_on_batch_end(corepost_context *context,
                                              corepost_callback_fn callback,
                                              void *user,
                                              corepost_release_fn release);

/**
 * As corepost_context_on_batch_end(), for when the loop has run out of work: before it waits, or a
 * step reports that it is idle. It runs again only after further work. Owner.
 */
corepost_status corepost_context_on_idle(corepost_context *context,
                                         corepost_callback_fn callback,
                                         void *user,
                                         corepost_release_fn release);

/**
 * Calls `callback` between mails for as long as `fd` is ready, has failed or has hung up. It replaces
 * any watch of `fd` for the same readiness. Make `fd` non-blocking, as a call may come when it is no
 * longer ready, and end its watches before you close it. `user` is released soon after the watch
 * ends, or when the mailbox closes. Owner.
 *
 * An idle loop sleeps on its descriptors and its mailbox together, and a busy one looks at them every
 * 100 microseconds. A yield, or a host that steps, looks every millisecond.
 *
 * Errors: SYSTEM, as for a regular file; UNSUPPORTED on Windows; CLOSED; OUT_OF_MEMORY.
 */
corepost_status corepost_context_watch(corepost_context *context,
                                       int fd,
                                       corepost_readiness readiness,
                                       corepost_callback_fn callback,
                                       void *user,
                                       corepost_release_fn release);

/**
 * Ends a watch at once, from its own callback too. Owner.
 *
 * Errors: NOT_FOUND.
 */
corepost_status corepost_context_unwatch(corepost_context *context,
                                         int fd,
                                         corepost_readiness readiness);

/** Resumes the default action. If this races with the action suspending itself, it counts. Any thread. */
corepost_status corepost_control_resume(const corepost_control *control);

/** Ends the loop for good, with COREPOST_PROGRESS_FINISHED. Mail stays queued. Any thread. */
corepost_status corepost_control_finish(const corepost_control *control);

/**
 * Refuses posts from now on. A loop with no default action then runs what is queued, closes the
 * mailbox and ends with COREPOST_PROGRESS_DRAINED. Any thread.
 */
corepost_status corepost_control_quiesce(const corepost_control *control);

/**
 * Refuses posts from now on, ends any yield or wait of the owner, and has the owner release queued
 * mail unrun. Any thread.
 */
corepost_status corepost_control_close(const corepost_control *control);

/** Has the owner look again at its clock, or at the condition that it waits for. Any thread. */
corepost_status corepost_control_wake(const corepost_control *control);

/**
 * Waits until every mail posted before this call, in any class, has run. Any thread but the owner.
 *
 * Errors: TIMED_OUT; CLOSED if the mailbox closes first.
 */
corepost_status corepost_control_flush(const corepost_control *control, uint64_t timeout_ns);

/** Open, quiesced or closed. Any thread. */
corepost_lifecycle corepost_control_lifecycle(const corepost_control *control);

/** Whether the calling thread owns the mailbox. Any thread. */
bool corepost_control_is_owner(const corepost_control *control);

/** Reads the counters. `size` is `sizeof *stats`. Any thread. */
corepost_status corepost_control_stats(const corepost_control *control,
                                       corepost_mailbox_stats *stats,
                                       size_t size);

/**
 * Has the owner call the signal's callback, ahead of any mail. Raises coalesce: one call follows
 * any number of them, and sees all that was written before them. Once the mailbox is closed this
 * does nothing. Any thread.
 */
corepost_status corepost_signal_raise(const corepost_signal *signal);

/**
 * Has the owner release the signal's callback, after which raising any handle to it does nothing.
 * A raise that has not been answered yet is forgotten. From another thread, this can be too late
 * for a call that is just starting, so wait for the release. The handle must still be freed. Any
 * thread.
 */
corepost_status corepost_signal_unregister(const corepost_signal *signal);

/** Makes another handle to the same signal. Any thread. */
corepost_status corepost_signal_clone(const corepost_signal *signal, corepost_signal **clone);

/** Frees the handle. The callback stays registered. Any thread. */
corepost_status corepost_signal_free(corepost_signal *signal);

/**
 * Opens a feed of exactly `capacity` values of `value_size` bytes, in the sender's class and at its
 * floor. The ring is aligned to 64. `user` is released once the feed has been freed and its values
 * handled, or when the mailbox closes. Any thread.
 *
 * Errors: INVALID_ARGUMENT for a ring that is empty or above COREPOST_MAX_FEED_BYTES;
 * OUT_OF_MEMORY; CLOSED.
 */
corepost_status corepost_sender_feed(const corepost_sender *sender,
                                     size_t value_size,
                                     size_t capacity,
                                     corepost_values_fn handler,
                                     void *user,
                                     corepost_release_fn release,
                                     corepost_feed **feed);

/**
 * As corepost_sender_feed(), for records of any length in a ring of `capacity` bytes. A record takes
 * 8 bytes, plus its length rounded up to a multiple of 8. Any thread.
 */
corepost_status corepost_sender_byte_feed(const corepost_sender *sender,
                                          size_t capacity,
                                          corepost_records_fn handler,
                                          void *user,
                                          corepost_release_fn release,
                                          corepost_feed **feed);

/**
 * corepost_feed_push() as a function of the library, for languages that cannot use the inline one.
 * One caller.
 */
corepost_status corepost_feed_write(corepost_feed *feed,
                                    const void *data,
                                    size_t size,
                                    uint64_t timeout_ns);

/** Ends a push that the owner might not notice. This is for corepost_feed_push() alone. */
corepost_status corepost_feed_end_push(corepost_feed *feed);

/**
 * Pushes `count` values to a feed of values, waiting up to the timeout in all. `accepted`, which may
 * be NULL, is how many were pushed, and is written on failure too: those are the first. One caller.
 *
 * Errors: as for corepost_feed_push().
 */
corepost_status corepost_feed_push_values(corepost_feed *feed,
                                          const void *values,
                                          size_t count,
                                          uint64_t timeout_ns,
                                          size_t *accepted);

/** As corepost_feed_push_values(), for the records of a byte feed. One caller. */
corepost_status corepost_feed_push_records(corepost_feed *feed,
                                           const corepost_bytes *records,
                                           size_t count,
                                           uint64_t timeout_ns,
                                           size_t *accepted);

/**
 * Waits up to the timeout for room to fill in place: `length` values or, in a byte feed, one record of
 * `length` bytes. The room holds old bytes. It is the caller's until the next commit, push or
 * reservation, and needs no giving back. One caller.
 *
 * Errors: as for corepost_feed_push().
 */
corepost_status corepost_feed_reserve(corepost_feed *feed,
                                      size_t length,
                                      uint64_t timeout_ns,
                                      void **room);

/**
 * Pushes the first `length` values or bytes of the room that was reserved. One caller.
 *
 * Errors: CLOSED; INVALID_ARGUMENT for more than were reserved; WRONG_STATE if none are.
 */
corepost_status corepost_feed_commit(corepost_feed *feed, size_t length);

/** The mailbox's control, valid as long as the feed is. One caller. */
const corepost_control *corepost_feed_control(const corepost_feed *feed);

/** Ends the feed. The owner still handles what was pushed. One caller. */
corepost_status corepost_feed_free(corepost_feed *feed);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_mailbox_options_init(corepost_mailbox_options *options, size_t size);

/**
 * Makes a mailbox that this thread owns, with all the memory that it will use. `options` may be
 * NULL. Every callback gets `state`, which is released when the mailbox is freed. Any thread.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_mailbox_new(const corepost_mailbox_options *options,
                                     void *state,
                                     corepost_release_fn release,
                                     corepost_mailbox **mailbox);

/**
 * Closes the mailbox, releases queued mail unrun, and frees it. Its senders stay valid. Owner, or
 * any thread if it has none; not from a callback.
 */
corepost_status corepost_mailbox_free(corepost_mailbox *mailbox);

/**
 * Sets the default action, which the loop calls between batches of mail until it is suspended, or
 * removes it with NULL. `user` is released when the action is replaced or the mailbox is freed.
 * Owner, or any thread if it has none; not from a callback.
 */
corepost_status corepost_mailbox_set_action(corepost_mailbox *mailbox,
                                            corepost_callback_fn action,
                                            void *user,
                                            corepost_release_fn release);

/** Makes a sender to one class, where 0 is the highest, at floor 0. Any thread. */
corepost_status corepost_mailbox_sender(corepost_mailbox *mailbox,
                                        uint32_t class_index,
                                        corepost_sender **sender);

/** The mailbox's control, valid as long as the mailbox is. Any thread. */
const corepost_control *corepost_mailbox_control(corepost_mailbox *mailbox);

/**
 * The context that the mailbox's callbacks get, valid as long as the mailbox is. Its owner may also
 * use it between steps, for instance to register signals and timers. Any thread.
 */
corepost_context *corepost_mailbox_context(corepost_mailbox *mailbox);

/**
 * Gives up ownership, so that another thread can adopt the mailbox. A thread does this, or frees
 * the mailbox, before it ends. Owner; not from a callback.
 */
corepost_status corepost_mailbox_disown(corepost_mailbox *mailbox);

/** Makes this thread the owner of a mailbox that has none. Any thread. */
corepost_status corepost_mailbox_adopt(corepost_mailbox *mailbox);

/**
 * Runs mail, signals, timers and the default action, waiting between them, until the loop is paused
 * or finished or the mailbox is closed. With no default action, a quiesced mailbox closes once it
 * has run dry. `progress` may be NULL. Owner; not from a callback.
 *
 * Errors: a callback's, after which the mailbox is still open and the next call carries on.
 */
corepost_status corepost_mailbox_run(corepost_mailbox *mailbox, corepost_progress *progress);

/**
 * Does what corepost_mailbox_run() would, but never waits, and stops after `count` mails, timers
 * and default actions or `time_ns`; either may be COREPOST_FOREVER. `next_timer_ns` is how long the
 * host may sleep: COREPOST_FOREVER if there is no timer. Both outputs may be NULL. Owner; not from
 * a callback.
 *
 * Errors: as for corepost_mailbox_run().
 */
corepost_status corepost_mailbox_step(corepost_mailbox *mailbox,
                                      uint64_t count,
                                      uint64_t time_ns,
                                      corepost_progress *progress,
                                      uint64_t *next_timer_ns);

/**
 * A descriptor for the host's event loop: when it is readable, step until the progress is not
 * COREPOST_PROGRESS_MORE. Level- and edge-triggered polling both work. Do not read or close it.
 * Owner; not from a callback.
 *
 * Errors: SYSTEM.
 */
corepost_status corepost_mailbox_descriptor(corepost_mailbox *mailbox,
                                            corepost_descriptor *descriptor);

/**
 * Calls `callback` now, as if it were a mail under a step: inside the lock, and with nothing allowed
 * to wait. Owner; not from a callback.
 *
 * Errors: the callback's.
 */
corepost_status corepost_mailbox_enter(corepost_mailbox *mailbox,
                                       corepost_callback_fn callback,
                                       void *user);

/**
 * Runs the mail that is queued now, highest class first. Owner; not from a callback.
 *
 * Errors: a mail's, which leaves the rest queued; CLOSED.
 */
corepost_status corepost_mailbox_drain(corepost_mailbox *mailbox);

/**
 * Stops gracefully: refuses posts, runs every mail whose post succeeded, and closes. It waits for
 * no producer. Owner; not from a callback.
 *
 * Errors: a mail's, which leaves the rest queued for another call. A close, before or meanwhile,
 * releases the rest and is no error.
 */
corepost_status corepost_mailbox_shutdown(corepost_mailbox *mailbox);

/**
 * Refuses posts and releases queued mail unrun, with the timers and signals. It waits for no
 * producer. Owner, also from a mail, signal, timer or default action.
 */
corepost_status corepost_mailbox_close(corepost_mailbox *mailbox);

/**
 * Starts a task that runs the mailbox, which is taken over: make senders first. When the task is
 * stopped, every accepted mail still runs. It frees the mailbox as it ends. `executor` and `options`
 * may be NULL. Waits for the thread's pin and start hook. Owner, or any thread if it has none; not
 * from a callback.
 *
 * Errors: as for corepost_task_spawn().
 */
corepost_status corepost_mailbox_spawn(corepost_mailbox *mailbox,
                                       const corepost_executor *executor,
                                       const corepost_task_options *options,
                                       corepost_task **task);

/**
 * Makes a promise, to send along in a mail's payload, and its reply. Give that mail a release function
 * which frees the promise if the mail has not taken it. Any thread.
 *
 * Errors: OUT_OF_MEMORY; CLOSED if a group stop refuses this thread.
 */
corepost_status corepost_sender_promise(const corepost_sender *sender,
                                        corepost_promise **promise,
                                        corepost_reply **reply);

/**
 * Answers with a copy of the payload, and takes the promise over. `release` gets the copy unless
 * corepost_reply_wait() hands it out, on this thread or the asker's. Any thread.
 *
 * Errors: TOO_LARGE above COREPOST_MAX_MAIL_SIZE; OUT_OF_MEMORY.
 */
corepost_status corepost_promise_answer(corepost_promise *promise,
                                        const void *payload,
                                        size_t size,
                                        corepost_mail_release_fn release);

/** Answers FAILED with a copy of `message`, which may be NULL, and takes the promise over. Any thread. */
corepost_status corepost_promise_fail(corepost_promise *promise,
                                      const char *message);

/** Frees a promise that has not been answered, which answers CLOSED. Any thread. */
corepost_status corepost_promise_free(corepost_promise *promise);

/**
 * Posts `run` with a copy of the payload, waits for it to run, and copies the payload back, all
 * within the timeout. Once the call returns, nothing touches `payload`, though after TIMED_OUT or
 * CANCELLED the mail may still run. If the payload owns something, use corepost_sender_ask() or
 * corepost_sender_call_in_place(). Any thread but the owner.
 *
 * With COREPOST_FOREVER, the payload may point to the caller's memory. So if it is as large as a
 * pointer, a call that is cancelled or finds a deadlock withdraws its mail or, if that is running already, waits for it.
 *
 * A payload of up to 176 bytes costs no allocation, while fewer than 16 other replies of the mailbox
 * are outstanding.
 *
 * Errors: those of corepost_sender_post(); CLOSED if it is released unrun; the mail's own, which
 * then does not fail the task. Its own TIMED_OUT or CANCELLED comes as FAILED.
 */
corepost_status corepost_sender_call(const corepost_sender *sender,
                                     corepost_mail_fn run,
                                     void *payload,
                                     size_t size,
                                     uint64_t timeout_ns);

/**
 * As corepost_sender_call(), for a payload that cannot be copied as bytes. Once there is room, `fill`
 * makes it in place, from `size` zeroed bytes that are aligned to 16. If the mail succeeds in time,
 * `collect` reads the reply. Both get `user`, and a failure of either is the call's.
 *
 * If `fill` has succeeded, `release`, which may be NULL, gets the payload last of all: on this thread
 * or on the owner's. That can be after the call has returned, unless the timeout is COREPOST_FOREVER
 * and the payload is as large as a pointer. Any thread but the owner.
 */
corepost_status corepost_sender_call_in_place(const corepost_sender *sender,
                                              corepost_mail_fn run,
                                              corepost_mail_release_fn release,
                                              size_t size,
                                              corepost_payload_fn fill,
                                              corepost_payload_fn collect,
                                              void *user,
                                              uint64_t timeout_ns);

/**
 * Posts `run` with a copy of the payload, which it may rewrite as its reply. Waits up to the timeout
 * for room. `release` gets the payload only if corepost_reply_wait() does not hand it back, on the
 * owner thread or in a call on the reply. Any thread.
 *
 * Errors: as for corepost_sender_post().
 */
corepost_status corepost_sender_ask(const corepost_sender *sender,
                                    corepost_mail_fn run,
                                    corepost_mail_release_fn release,
                                    const void *payload,
                                    size_t size,
                                    uint64_t timeout_ns,
                                    corepost_reply **reply);

/** Whether corepost_reply_wait() would return at once. One caller. */
bool corepost_reply_is_ready(const corepost_reply *reply);

/**
 * Waits for the mail to run, and copies its payload out. `size` is the one that was posted, or
 * that a promise has answered with. One caller, and not the owner if it would have to wait.
 *
 * Errors: TIMED_OUT, after which it may be called again; CLOSED if the mail was released unrun or
 * the reply has been taken; CANCELLED as for corepost_sender_post(); the mail's own, which then does
 * not fail the task. Its own TIMED_OUT or CANCELLED comes as FAILED.
 */
corepost_status corepost_reply_wait(corepost_reply *reply,
                                    uint64_t timeout_ns,
                                    void *payload,
                                    size_t size);

/**
 * As corepost_reply_wait(), for a reply of any size: it says where the bytes are. They are aligned to
 * 16, and last until corepost_reply_wait() takes them, or until the reply is freed, which releases
 * them. One caller.
 */
corepost_status corepost_reply_bytes(corepost_reply *reply,
                                     uint64_t timeout_ns,
                                     const void **data,
                                     size_t *size);

/** Frees the reply. A mail that is still queued runs all the same. Any thread. */
corepost_status corepost_reply_free(corepost_reply *reply);

/**
 * Claims a slot with `size` payload bytes, waiting up to the timeout for room. Commit or abandon
 * it later, on any thread. Any thread.
 *
 * Errors: as for corepost_sender_post(); TOO_LARGE whenever it does not fit the slot.
 */
corepost_status corepost_sender_reserve(const corepost_sender *sender,
                                        size_t size,
                                        uint64_t timeout_ns,
                                        corepost_reservation *reservation);

/**
 * Posts the payload, to be run by `run`. One caller.
 *
 * Errors: CLOSED, which also ends the reservation; its bytes stay readable, and the caller's to
 * release, as long as the sender lives.
 */
corepost_status corepost_reservation_commit(corepost_reservation *reservation,
                                            corepost_mail_fn run,
                                            corepost_mail_release_fn release);

/** Gives the slot back unused. One caller. */
corepost_status corepost_reservation_abandon(corepost_reservation *reservation);

/**
 * Posts `run` with a copy of the payload, waiting up to the timeout for room. A payload that fits
 * the slot costs no allocation. Any thread.
 *
 * Errors: FULL (with COREPOST_NO_WAIT, or on the owner thread, which never waits for itself);
 * TIMED_OUT; CLOSED; TOO_LARGE; OUT_OF_MEMORY; CANCELLED if it has to wait in a callback whose own
 * task is cancelled, or whose own mailbox is closed.
 */
corepost_status corepost_sender_post(const corepost_sender *sender,
                                     corepost_mail_fn run,
                                     corepost_mail_release_fn release,
                                     const void *payload,
                                     size_t size,
                                     uint64_t timeout_ns);

/**
 * For the header's own corepost_sender_post() alone: the payload is the first `size` bytes of four
 * words, which travel in registers.
 */
corepost_status corepost_sender_post_words(const corepost_sender *sender,
                                           corepost_mail_fn run,
                                           corepost_mail_release_fn release,
                                           size_t size,
                                           uint64_t timeout_ns,
                                           double w0,
                                           double w1,
                                           double w2,
                                           double w3);

/**
 * Posts `count` mails in order, many to a claim. Each gets the next `size` bytes of `payloads`.
 * Waits up to the timeout in all. `accepted`, which may be NULL, is how many were posted, and is
 * written on failure too: those are the first, and will be run or released. Any thread.
 *
 * Errors: as for corepost_sender_post().
 */
corepost_status corepost_sender_post_batch(const corepost_sender *sender,
                                           corepost_mail_fn run,
                                           corepost_mail_release_fn release,
                                           const void *payloads,
                                           size_t size,
                                           size_t count,
                                           uint64_t timeout_ns,
                                           size_t *accepted);

/** Makes another sender with the same class and floor. Any thread. */
corepost_status corepost_sender_clone(const corepost_sender *sender, corepost_sender **clone);

/** Makes a sender to another class of the same mailbox, where 0 is the highest. Any thread. */
corepost_status corepost_sender_with_class(const corepost_sender *sender,
                                           uint32_t class_index,
                                           corepost_sender **other);

/**
 * Makes a sender whose mail may run in a yield at `floor` or below; floors go up to 65,535. The
 * floor of a sender to an operator is fixed. Any thread.
 */
corepost_status corepost_sender_with_floor(const corepost_sender *sender,
                                           uint32_t floor,
                                           corepost_sender **other);

/** The class that the sender posts to. Any thread. */
uint32_t corepost_sender_class(const corepost_sender *sender);

/** The floor of the sender's mail. Any thread. */
uint32_t corepost_sender_floor(const corepost_sender *sender);

/** The mailbox's control, valid as long as the sender is. Any thread. */
const corepost_control *corepost_sender_control(const corepost_sender *sender);

/** Frees the sender. Its mail and its mailbox are unaffected. Any thread. */
corepost_status corepost_sender_free(corepost_sender *sender);

/**
 * Reads the measurements of a mailbox and its feeds, and of the chain that it serves, if any. Their
 * label "task" is empty until a task runs it. Any thread.
 */
corepost_status corepost_control_metrics(const corepost_control *control,
                                         corepost_metrics **metrics);

/**
 * Reads those of a task's mailbox and chain, which stay after its end. There are none until its
 * thread has started on a mailbox. Any thread.
 */
corepost_status corepost_task_metrics(const corepost_task *task, corepost_metrics **metrics);

/** Reads those of all of a job's tasks, and of its checkpoints. Any thread. */
corepost_status corepost_job_metrics(const corepost_job *job, corepost_metrics **metrics);

/** Calls `visit` for each measurement, which is borrowed for that call. Any thread. */
corepost_status corepost_metrics_each(const corepost_metrics *metrics,
                                      void (*visit)(void *user, const corepost_metric *metric),
                                      void *user);

/**
 * Gives all of them in Prometheus's text format, version 0.0.4. The text ends in a NUL, and is valid as
 * long as the handle is. `size`, which leaves the NUL out, may be NULL. Any thread.
 */
corepost_status corepost_metrics_prometheus(const corepost_metrics *metrics,
                                            const char **text,
                                            size_t *size);

/**
 * Makes a copy in which each measurement has one more label, for instance to tell two jobs apart.
 * Any thread.
 *
 * Errors: INVALID_ARGUMENT if the name is in use, or is not one that Prometheus allows.
 */
corepost_status corepost_metrics_with_label(const corepost_metrics *metrics,
                                            const char *label_name,
                                            const char *label_value,
                                            corepost_metrics **labelled);

/**
 * Makes a copy that has the measurements of both, to report them together. A task or job of `second`
 * that would repeat a series gets the label "corepost_copy", with a number from 2. Any thread.
 */
corepost_status corepost_metrics_join(const corepost_metrics *first,
                                      const corepost_metrics *second,
                                      corepost_metrics **both);

/** Frees the copy. Any thread. */
corepost_status corepost_metrics_free(corepost_metrics *metrics);

/** A status in words, such as "timed out", as a static string. Any thread. */
const char *corepost_status_name(corepost_status status);

/**
 * Why this thread's last failed call failed, as UTF-8; never NULL. The text is valid until the
 * thread's next failed call, or its end. Any thread.
 */
const char *corepost_last_error(void);

/**
 * Gives a callback's failure a message, which is copied: `return corepost_fail("why");`.
 * Returns COREPOST_FAILED. The message reaches whoever runs the mailbox or joins the task, as does
 * that of any failed call whose status the callback returns. Any thread.
 */
corepost_status corepost_fail(const char *message);

/**
 * Takes an array and its schema over, marks the structs as released, and makes an object that counts
 * for the bytes of the array's items. Whichever thread lets go of it last releases both. Any thread.
 *
 * Errors: INVALID_ARGUMENT if they do not fit together; TOO_LARGE for 2^32 rows or more.
 */
corepost_status corepost_arrow_import(struct ArrowArray *array,
                                      struct ArrowSchema *schema,
                                      corepost_object **object);

/** The batch that an object holds, or NULL if it is none. Any thread. */
const corepost_arrow *corepost_object_arrow(const corepost_object *object);

/** The batch that a record is, or NULL. Only in the callback that was lent the record. */
const corepost_arrow *corepost_record_arrow(const corepost_record *record);

/** How many rows it has. Any thread. */
size_t corepost_arrow_rows(const corepost_arrow *batch);

/**
 * Which rows of the array are a part's, in rising order, or NULL if the batch has them all. It lasts
 * as long as the batch. Any thread.
 */
const uint32_t *corepost_arrow_selection(const corepost_arrow *batch);

/**
 * Fills in the array and its schema for another consumer, which must release each. Nothing is copied,
 * so a part gives the whole array: see corepost_arrow_selection(). Any thread.
 */
corepost_status corepost_arrow_export(const corepost_arrow *batch,
                                      struct ArrowArray *array,
                                      struct ArrowSchema *schema);

/**
 * Reads a column into `count` cells, one for each row. Their text lasts as long as the batch. Any thread.
 *
 * Errors: NOT_FOUND; INVALID_ARGUMENT at an item that is not of the type; OUT_OF_MEMORY.
 */
corepost_status corepost_arrow_read(const corepost_arrow *batch,
                                    corepost_column column,
                                    corepost_cell *cells,
                                    size_t count);

/**
 * Makes the part that has the rows for which `keep` is not 0. That has `count` bytes, one for each
 * row. Any thread.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_arrow_filter(const corepost_arrow *batch,
                                      const uint8_t *keep,
                                      size_t count,
                                      corepost_object **part);

/**
 * As corepost_chain_add_event_time(), for batches and the times in their `column`. Each row counts as a
 * record, but a watermark comes only between batches. An Arrow timestamp or date is rounded down to
 * milliseconds, and an integer is taken to be in them. A null fails the task. One caller.
 */
corepost_status corepost_chain_add_column_time(corepost_chain *chain,
                                               const corepost_watermark_options *options,
                                               const char *column);

/**
 * Appends a stage that replaces each batch with a part for each of `parallelism` subtasks that owns any
 * of its rows, for COREPOST_EDGE_BY_KEY to take there. A row goes where a record with its key would,
 * and a null hashes as 0. No column is copied. One caller.
 */
corepost_status corepost_chain_add_split(corepost_chain *chain,
                                         corepost_column key,
                                         size_t parallelism);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_async_options_init(corepost_async_options *options, size_t size);

/**
 * Appends an operator that starts a request for each record, and emits the results with that record's
 * meta. At its limit it pauses the input. A checkpoint waits for the requests in flight. `options`
 * may be NULL. One caller.
 */
corepost_status corepost_chain_add_async(corepost_chain *chain,
                                         const corepost_async_options *options,
                                         corepost_request_fn request,
                                         void *state,
                                         corepost_release_fn release);

/**
 * Adds a copy of a result, of which a request may have any number. One caller.
 *
 * Errors: TOO_LARGE, OUT_OF_MEMORY.
 */
corepost_status corepost_completer_push(corepost_completer *completer,
                                        const void *data,
                                        size_t size);

/** The same for an object, which is borrowed. One caller. */
corepost_status corepost_completer_push_object(corepost_completer *completer,
                                               const corepost_object *object);

/** Completes the request with the results pushed so far, and frees the completer. One caller. */
corepost_status corepost_completer_finish(corepost_completer *completer);

/** Fails the task with a copy of `message`, which may be NULL, and frees the completer. One caller. */
corepost_status corepost_completer_fail(corepost_completer *completer, const char *message);

/**
 * Reads the key of a window from corepost_chain_add_column_window(), given the type of its column. A
 * text lasts as long as the key. Any thread.
 */
corepost_status corepost_key_cell(const corepost_key *key,
                                  corepost_cell_type cell_type,
                                  corepost_cell *cell);

/**
 * Starts a chain with a source, which needs a name, and takes its state over. `options` are those of
 * the chain's mailbox, and may be NULL. Any thread.
 */
corepost_status corepost_chain_from_source(const corepost_mailbox_options *options,
                                           const corepost_operator *source,
                                           corepost_chain **chain);

/**
 * Starts a chain with an inlet that any thread pushes into. Checkpoints keep its position under
 * `name`. Both sets of options may be NULL. Any thread.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_chain_from_inlet(const corepost_mailbox_options *options,
                                          const char *name,
                                          const corepost_inlet_options *inlet_options,
                                          corepost_inlet **inlet,
                                          corepost_chain **chain);

/**
 * Starts a chain with the records that other chains of a job send, or that the host hands to
 * corepost_chain_push(). `options` may be NULL. Any thread.
 */
corepost_status corepost_chain_from_input(const corepost_mailbox_options *options,
                                          corepost_chain **chain);

/**
 * Frees the chain, and releases its operators' states. If it was started and has not ended, this
 * cancels it and closes its operators first. One caller, or its owner.
 */
corepost_status corepost_chain_free(corepost_chain *chain);

/**
 * Makes a sender to the operator that has this name. Its mail gets that operator's context and state.
 * One caller, or its owner.
 *
 * Errors: NOT_FOUND.
 */
corepost_status corepost_chain_sender(corepost_chain *chain,
                                      const char *name,
                                      uint32_t class_index,
                                      corepost_sender **sender);

/** Makes a handle that steers and watches the chain from any thread. One caller, or its owner. */
corepost_status corepost_chain_stream(corepost_chain *chain, corepost_stream **stream);

/**
 * Tells a chain that is in no job which of a host's parallel copies it is. By default it is the only
 * one, with 128 key groups. One caller, before it starts.
 */
corepost_status corepost_chain_set_subtask(corepost_chain *chain,
                                           size_t index,
                                           size_t parallelism,
                                           uint32_t max_parallelism);

/**
 * Has a chain that is in no job start from a copy of `checkpoint`, all of which goes to this chain.
 * One caller, before it starts and after corepost_chain_set_subtask().
 *
 * Errors: BAD_CHECKPOINT if it does not fit the chain or its max parallelism.
 */
corepost_status corepost_chain_restore(corepost_chain *chain,
                                       const corepost_checkpoint *checkpoint);

/**
 * Starts a task that runs the chain, which is taken over: make senders first. Stopping the task ends
 * the chain's input. `executor` and `options` may be NULL. Waits for the thread's pin and start hook.
 * One caller.
 *
 * Errors: as for corepost_task_spawn().
 */
corepost_status corepost_chain_spawn(corepost_chain *chain,
                                     const corepost_executor *executor,
                                     const corepost_task_options *options,
                                     corepost_task **task);

/**
 * Runs the chain to its end on this thread, waiting as it needs to. Free it afterwards. One caller.
 *
 * Errors: its first failure; CANCELLED if its mailbox is closed.
 */
corepost_status corepost_chain_run(corepost_chain *chain);

/**
 * Reads a stored checkpoint. Any thread.
 *
 * Errors: BAD_CHECKPOINT, with a message that says whether it is truncated, corrupt or newer;
 * OUT_OF_MEMORY.
 */
corepost_status corepost_checkpoint_from_bytes(const void *data,
                                               size_t size,
                                               corepost_checkpoint **checkpoint);

/**
 * Lends the versioned, checksummed bytes for the host to store, which every later release can read.
 * They are valid until the checkpoint is changed or freed. Any thread.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_checkpoint_bytes(const corepost_checkpoint *checkpoint,
                                          const void **data,
                                          size_t *size);

/** The checkpoint's id. Any thread. */
uint64_t corepost_checkpoint_id(const corepost_checkpoint *checkpoint);

/** The number of key groups in the job that took it. Any thread. */
uint32_t corepost_checkpoint_max_parallelism(const corepost_checkpoint *checkpoint);

/** Calls `visit` with each operator's name, which is borrowed, and its number of subtasks. Any thread. */
corepost_status corepost_checkpoint_each_operator(const corepost_checkpoint *checkpoint,
                                                  void (*visit)(void *user,
                                                                const char *name,
                                                                size_t parallelism),
                                                  void *user);

/**
 * Lends what one subtask of an operator or inlet saved, until the checkpoint is changed or freed. Any
 * thread.
 *
 * Errors: NOT_FOUND.
 */
corepost_status corepost_checkpoint_snapshot(const corepost_checkpoint *checkpoint,
                                             const char *name,
                                             size_t subtask,
                                             const corepost_snapshot **snapshot);

/**
 * Drops an operator's state on purpose, so that a job without it can restore the rest. One caller.
 *
 * Errors: NOT_FOUND.
 */
corepost_status corepost_checkpoint_remove(corepost_checkpoint *checkpoint, const char *name);

/**
 * Forgets how far event time had come, and keeps all state and timers. That undoes a timestamp from the
 * far future, which has made every later record late. A window that has fired may fire again. One caller.
 */
corepost_status corepost_checkpoint_reset_watermarks(corepost_checkpoint *checkpoint);

/**
 * For a host that moves key groups by itself: calls `visit` with a borrowed part for each key group
 * in use, and then, if any operator has plain state, lists or a position, with a part for
 * COREPOST_NO_KEY_GROUP. The checkpoint is unchanged. Any thread.
 *
 * Errors: OUT_OF_MEMORY; the first of `visit`, which ends the walk.
 */
corepost_status corepost_checkpoint_split(const corepost_checkpoint *checkpoint,
                                          corepost_part_fn visit,
                                          void *user);

/**
 * Adds a copy of another part of the same checkpoint. Its items go to the ends of their lists. One caller.
 *
 * Errors: BAD_CHECKPOINT if the ids, the parallelisms or a list's format or sharing differ, or the parts
 * overlap; OUT_OF_MEMORY.
 */
corepost_status corepost_checkpoint_merge(corepost_checkpoint *checkpoint,
                                          const corepost_checkpoint *part);

/**
 * Makes a copy, for instance of a borrowed checkpoint. Any thread.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_checkpoint_clone(const corepost_checkpoint *checkpoint,
                                          corepost_checkpoint **clone);

/**
 * Frees the checkpoint. Any thread.
 *
 * Errors: WRONG_STATE for a borrowed one.
 */
corepost_status corepost_checkpoint_free(corepost_checkpoint *checkpoint);

/**
 * Adds a copy of a name, which is UTF-8. One caller.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_names_add(corepost_names *names, const char *name);

/**
 * Starts a chain with its subtask's share of some partitions, and takes their state over. Checkpoints keep
 * the offsets for any parallelism, and the chain's first corepost_chain_add_event_time() keeps a watermark
 * and idleness for each partition. `options` may be NULL. Any thread.
 */
corepost_status corepost_chain_from_partitions(const corepost_mailbox_options *options,
                                               const corepost_partitions *partitions,
                                               corepost_chain **chain);

/**
 * Ends the chain in a sink whose transactions are prepared at each checkpoint, and committed when that is
 * complete. With no final checkpoint, the rest is committed when the task ends well. It takes the sink's
 * state over. One caller.
 */
corepost_status corepost_chain_add_two_phase_sink(corepost_chain *chain,
                                                  const corepost_two_phase_sink *sink);

/**
 * Ends the chain in a sink that keeps its records in checkpoints, and sends them when one is complete. With
 * no final checkpoint, it sends the rest when the task ends well. It takes the sink's state over. One caller.
 */
corepost_status corepost_chain_add_write_ahead_sink(corepost_chain *chain,
                                                    const corepost_write_ahead_sink *sink);

/**
 * Hands a record to the next operator, with `meta` or, for NULL, that of the current record. Given
 * the data and size of an object that it was lent, it passes the object on. corepost_emit() is the
 * faster form. If the chain's outputs are overdrawn, this waits for room. A callback that
 * emits without end should watch corepost_control_lifecycle() for a cancel. Owner.
 *
 * Errors: a later operator's, which fails the task even if it is ignored; WOULD_BLOCK in place of a
 * wait under a step; CLOSED if a cancel ends a wait, after `finish`, and in `snapshot` and `close`; TOO_LARGE.
 */
corepost_status corepost_context_emit(corepost_context *context,
                                      const void *data,
                                      size_t size,
                                      const corepost_meta *meta);

/**
 * The current meta, which corepost_emit() gives a record: that of the record, timer, window or pair
 * being handled, or else COREPOST_META_NONE. It is borrowed for the callback. Owner.
 */
const corepost_meta *corepost_context_meta(corepost_context *context);

/** Fails the task with a status that the next operator has returned. This is for corepost_emit() alone. */
corepost_status corepost_context_emit_failed(corepost_context *context,
                                             corepost_status status);

/** Fails the task with a relay's own failure. This is for the C++ header alone. */
corepost_status corepost_context_relay_failed(corepost_context *context,
                                              corepost_status status);

/** As corepost_context_emit(), for an object, which is borrowed. Owner. */
corepost_status corepost_context_emit_object(corepost_context *context,
                                             const corepost_object *object,
                                             const corepost_meta *meta);

/**
 * Promises that no later record has a timestamp up to `time`. Owner.
 *
 * Errors: as for corepost_context_emit().
 */
corepost_status corepost_context_emit_watermark(corepost_context *context, int64_t time);

/**
 * Says that this stream has nothing for now and should hold back no watermark, or undoes that. A
 * source's next record or watermark undoes it too. Owner.
 *
 * Errors: as for corepost_context_emit().
 */
corepost_status corepost_context_emit_idle(corepost_context *context, bool idle);

/**
 * Gives the chain no more records until this operator resumes the input, while mail and timers go
 * on. A source's pause also ends with corepost_stream_resume(). Owner.
 */
corepost_status corepost_context_pause_input(corepost_context *context);

/** Ends this operator's pause, if it has one. Owner. */
corepost_status corepost_context_resume_input(corepost_context *context);

/** Ends the input of a chain that starts with a source, which is not called for records again. Owner. */
corepost_status corepost_context_end_input(corepost_context *context);

/**
 * Asks for the operator's `on_timer` at `time`, for a key that is copied. A key has at most one timer
 * at each time, so asking again does nothing. Checkpoints keep the timer in the key group of
 * `key_hash`, which is usually that of the current record. Owner.
 *
 * Errors: TOO_LARGE for a key of more than 64 KiB.
 */
corepost_status corepost_context_register_timer(corepost_context *context,
                                                corepost_time_domain domain,
                                                int64_t time,
                                                const void *key,
                                                size_t size,
                                                int32_t key_hash);

/** Takes such a timer back, if it is pending. Owner. */
corepost_status corepost_context_delete_timer(corepost_context *context,
                                              corepost_time_domain domain,
                                              int64_t time,
                                              const void *key,
                                              size_t size,
                                              int32_t key_hash);

/** The highest watermark that has reached this operator, at first INT64_MIN. Owner. */
int64_t corepost_context_watermark(corepost_context *context);

/** Milliseconds since 1970. It follows the calendar, but never goes back. Owner. */
int64_t corepost_context_processing_time(corepost_context *context);

/** The operator's position in its chain, counted from 1: the floor of its mail and yields. Owner. */
uint32_t corepost_context_floor(corepost_context *context);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_watermark_options_init(corepost_watermark_options *options, size_t size);

/**
 * Appends a stage that gives each record its timestamp, and emits watermarks in place of those from
 * before. `options` may be NULL. One caller.
 */
corepost_status corepost_chain_add_event_time(corepost_chain *chain,
                                              const corepost_watermark_options *options,
                                              corepost_timestamp_fn timestamp,
                                              void *state,
                                              corepost_release_fn release);

/**
 * Emits a record from an event-time stage with this timestamp, and any watermark that is then due. This is
 * for the C++ header alone.
 */
corepost_status corepost_context_stamp(corepost_context *context,
                                       const corepost_record *record,
                                       int64_t time);

/**
 * Has a chain that is in no job behave as in Flink's BATCH mode. The watermark INT64_MAX fires each
 * operator's pending processing-time timers too, after those in event time. One that is registered from
 * then on is ignored, so that a timer which renews itself comes to an end. Keyed state takes any key, as
 * the host may share key groups out by their size. One caller, before it starts.
 */
corepost_status corepost_chain_set_batch_mode(corepost_chain *chain);

/** Whether any operator has a `snapshot` callback. A chain with none saves no lists. One caller. */
corepost_status corepost_chain_has_snapshot_callback(corepost_chain *chain, bool *has_one);

/**
 * Opens the operators on this thread, which becomes the chain's owner and drives it with the functions
 * that follow. None of those waits: one that answers WOULD_BLOCK has done no harm, so step and make
 * it again. When an operator fails, all are closed, and each later call gives that error. One caller.
 *
 * Errors: an operator's, after which the chain can only be freed.
 */
corepost_status corepost_chain_start(corepost_chain *chain);

/**
 * For a host whose thread may block: lets operators wait, inside steps and direct calls, as they do on a
 * task's own thread. An async operator needs that if one input can bring it more records than it has
 * room for. A call that cannot begin still answers WOULD_BLOCK. It is off at first. Owner.
 */
corepost_status corepost_chain_allow_waiting(corepost_chain *chain,
                                             bool allowed);

/**
 * Runs mail, timers and input, as corepost_mailbox_step() does. COREPOST_PROGRESS_DRAINED means that
 * the chain has finished and its operators are closed. Owner.
 *
 * Errors: the chain's first failure; CANCELLED if its mailbox is closed.
 */
corepost_status corepost_chain_step(corepost_chain *chain,
                                    uint64_t count,
                                    uint64_t time_ns,
                                    corepost_progress *progress,
                                    uint64_t *next_timer_ns);

/** As corepost_mailbox_descriptor(). Step after a direct call too, which may have set a timer. Owner. */
corepost_status corepost_chain_descriptor(corepost_chain *chain,
                                          corepost_descriptor *descriptor);

/**
 * Passes a record down a chain from corepost_chain_from_input(), with no copy. `meta` may be NULL.
 * It reads no clock, so its time does not count as the mailbox's busy time. Owner.
 *
 * Errors: an operator's; WOULD_BLOCK while one pauses the input; CLOSED once the input has ended.
 */
corepost_status corepost_chain_push(corepost_chain *chain,
                                    const void *data,
                                    size_t size,
                                    const corepost_meta *meta);

/**
 * The same for `count` records, for the price of one call. `metas` has one for each record, or is NULL.
 * No mail runs in between. `accepted`, which may be NULL, is how many were passed on, and is written
 * on failure too: after WOULD_BLOCK, step and push the rest. Owner.
 */
corepost_status corepost_chain_push_many(corepost_chain *chain,
                                         const corepost_bytes *records,
                                         const corepost_meta *metas,
                                         size_t count,
                                         size_t *accepted);

/** As corepost_chain_push(), for an object, which is borrowed. Owner. */
corepost_status corepost_chain_push_object(corepost_chain *chain,
                                           const corepost_object *object,
                                           const corepost_meta *meta);

/** The same for a watermark, which fires the timers that it makes due. Owner. */
corepost_status corepost_chain_push_watermark(corepost_chain *chain, int64_t time);

/** The same for the news that the input is idle, or active again. Owner. */
corepost_status corepost_chain_push_idle(corepost_chain *chain, bool idle);

/**
 * Takes a checkpoint of the chain now. It is complete at once, unless an operator defers its snapshot.
 * Owner.
 *
 * Errors: an operator's; DECLINED for an id that does not rise; WOULD_BLOCK while an operator has work
 * in flight.
 */
corepost_status corepost_chain_snapshot(corepost_chain *chain,
                                        uint64_t checkpoint,
                                        corepost_pending_checkpoint **pending);

/**
 * Tells the operators that a checkpoint is stored. Owner.
 *
 * Errors: an operator's; DECLINED for an id that does not rise.
 */
corepost_status corepost_chain_checkpoint_complete(corepost_chain *chain,
                                                   uint64_t checkpoint);

/**
 * Tells them that it never will be. Owner.
 *
 * Errors: an operator's; DECLINED for an id that does not rise.
 */
corepost_status corepost_chain_checkpoint_aborted(corepost_chain *chain, uint64_t checkpoint);

/**
 * Sends the last watermark down a chain from corepost_chain_from_input(), and finishes its operators,
 * which then stay for a final checkpoint until corepost_chain_close(). Owner.
 *
 * Errors: an operator's; WOULD_BLOCK while one has work in flight.
 */
corepost_status corepost_chain_end_input(corepost_chain *chain);

/**
 * Closes the operators and releases their states. If the input has ended, all accepted mail runs
 * first; if not, this is a cancel. Free the chain afterwards. Owner.
 *
 * Errors: the chain's first failure; it is closed all the same.
 */
corepost_status corepost_chain_close(corepost_chain *chain);

/** Gives up ownership, so that another thread can start, run or spawn the chain from where it is. Owner. */
corepost_status corepost_chain_disown(corepost_chain *chain);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_inlet_options_init(corepost_inlet_options *options, size_t size);

/**
 * Pushes a copy of a record, waiting up to the timeout for room. `meta` may be NULL. A checkpoint
 * holds the `position` of the last record processed that had one, which tells the host where to
 * replay from. Any thread.
 *
 * Errors: FULL with COREPOST_NO_WAIT; TIMED_OUT; CLOSED once the input or the chain has ended;
 * TOO_LARGE; WRONG_THREAD if the chain's own thread would have to wait.
 */
corepost_status corepost_inlet_push(const corepost_inlet *inlet,
                                    const void *data,
                                    size_t size,
                                    const corepost_meta *meta,
                                    uint64_t position,
                                    uint64_t timeout_ns);

/**
 * Pushes copies of `count` records in turn, and wakes the chain only at the end or before a wait.
 * `metas` and `positions` have one for each, or are NULL. The timeout is for them all. Each takes a
 * place of the capacity, and other threads' records may come between them. `accepted`, if it is not
 * NULL, is how many were pushed, also after a failure: those are the first. Any thread.
 *
 * Errors: as for corepost_inlet_push().
 */
corepost_status corepost_inlet_push_many(const corepost_inlet *inlet,
                                         const corepost_bytes *records,
                                         const corepost_meta *metas,
                                         const uint64_t *positions,
                                         size_t count,
                                         uint64_t timeout_ns,
                                         size_t *accepted);

/** As corepost_inlet_push(), for an object, which is borrowed. Any thread. */
corepost_status corepost_inlet_push_object(const corepost_inlet *inlet,
                                           const corepost_object *object,
                                           const corepost_meta *meta,
                                           uint64_t position,
                                           uint64_t timeout_ns);

/** The same for a watermark, in line with the records. Any thread. */
corepost_status corepost_inlet_push_watermark(const corepost_inlet *inlet,
                                              int64_t time,
                                              uint64_t timeout_ns);

/**
 * The same for the news that the inlet is idle and should hold back no watermark, or is active again.
 * A record or a watermark makes it active too. Any thread.
 */
corepost_status corepost_inlet_push_idle(const corepost_inlet *inlet,
                                         bool idle,
                                         uint64_t timeout_ns);

/** Ends the input, for every handle. What was accepted is still processed. Any thread. */
corepost_status corepost_inlet_end(const corepost_inlet *inlet);

/** Makes another handle to the same inlet. Any thread. */
corepost_status corepost_inlet_clone(const corepost_inlet *inlet, corepost_inlet **clone);

/** Frees the handle. Freeing the last one ends the input. Any thread. */
corepost_status corepost_inlet_free(corepost_inlet *inlet);

/**
 * Frees the handle after a failure. If it is the last, and the input has not ended, the chain is
 * cancelled, so that it does not finish and commit as if the input were complete. Any thread.
 */
corepost_status corepost_inlet_abandon(corepost_inlet *inlet);

/** Ends the input of every source and inlet, after which the job finishes as usual. Any thread. */
corepost_status corepost_job_stop(const corepost_job *job);

/**
 * Ends the job at a checkpoint, from which it can start again as if it had never stopped. Each task halts
 * once it has saved its state. When the job's store or listener has confirmed the checkpoint, every
 * operator gets `checkpoint_complete` and `close`, but no last watermark and no `finish`. It returns once
 * the tasks have ended, or at the timeout if they are still closing. `checkpoint` gets the id, and may be
 * NULL. Any thread but the job's own, and no signal handler.
 *
 * Errors: the checkpoint's, DECLINED or TIMED_OUT, after which the job carries on; WRONG_STATE if there is
 * no store or listener; those of corepost_job_join().
 */
corepost_status corepost_job_suspend(const corepost_job *job,
                                     uint64_t timeout_ns,
                                     uint64_t *checkpoint);

/** Cancels every task. Any thread. */
corepost_status corepost_job_cancel(const corepost_job *job);

/**
 * Waits until every task has ended. Any thread but the job's own.
 *
 * Errors: the job's first failure, with its message; CANCELLED; TIMED_OUT.
 */
corepost_status corepost_job_join(const corepost_job *job, uint64_t timeout_ns);

/**
 * Makes a handle to the task whose failure ended the job. Any thread.
 *
 * Errors: NOT_FOUND if none has failed.
 */
corepost_status corepost_job_failed_task(const corepost_job *job, corepost_task **task);

/** Calls `visit` for each task, in the order of their chains and subtasks. `task` is borrowed. Any thread. */
corepost_status corepost_job_each_task(const corepost_job *job,
                                       void (*visit)(void *user, const corepost_task *task),
                                       void *user);

/**
 * Makes a handle to one subtask of one chain, for its counters. Any thread.
 *
 * Errors: NOT_FOUND.
 */
corepost_status corepost_job_stream(const corepost_job *job,
                                    size_t chain,
                                    size_t subtask,
                                    corepost_stream **stream);

/**
 * Gives `write` the job's graph in Graphviz's language, as UTF-8 with no NUL. It waits for no task.
 *
 * A chain shows how busy its busiest subtask has been, and an edge the records that have been read from it
 * each second, both since the last call or else the job's start. An edge also shows how full its fullest
 * channel is now. Any thread.
 *
 * Errors: that of `write`.
 */
corepost_status corepost_job_graphviz(const corepost_job *job,
                                      corepost_write_fn write,
                                      void *user);

/** The job's coordinator, valid as long as the handle is. Any thread. */
const corepost_coordinator *corepost_job_coordinator(const corepost_job *job);

/** Makes another handle to the same job. Any thread. */
corepost_status corepost_job_clone(const corepost_job *job, corepost_job **clone);

/** Frees the handle. The job carries on. Any thread. */
corepost_status corepost_job_free(corepost_job *job);

/**
 * Takes a checkpoint and waits for it. Store it, and then confirm it. Any thread but the job's tasks'.
 *
 * Errors: TIMED_OUT; DECLINED, with a reason such as a task that has ended. The job carries on.
 */
corepost_status corepost_coordinator_take(const corepost_coordinator *coordinator,
                                          uint64_t timeout_ns,
                                          corepost_checkpoint **checkpoint);

/**
 * The same, but each task halts once it has saved its state. To confirm the checkpoint then ends the job as
 * corepost_job_suspend() does. If it fails or is aborted, the job carries on. No other checkpoint starts
 * until this one has its answer. Any thread but the job's tasks'.
 */
corepost_status corepost_coordinator_take_and_halt(const corepost_coordinator *coordinator,
                                                   uint64_t timeout_ns,
                                                   corepost_checkpoint **checkpoint);

/**
 * Asks for a checkpoint that goes to the job's listener or store. Requests coalesce. Any thread.
 *
 * Errors: WRONG_STATE if there is neither; DECLINED once the job is ending.
 */
corepost_status corepost_coordinator_trigger(const corepost_coordinator *coordinator);

/**
 * Says that a checkpoint is stored, on which operators get `checkpoint_complete`. A task that has
 * gone gets none; only a job with a listener or a store keeps its tasks for the last notice. Any thread.
 *
 * Errors: DECLINED if that id is unknown, has had its answer, or is older than one that was confirmed.
 */
corepost_status corepost_coordinator_confirm(const corepost_coordinator *coordinator,
                                             uint64_t checkpoint);

/**
 * Says that a checkpoint will not be stored. Any thread.
 *
 * Errors: as for corepost_coordinator_confirm().
 */
corepost_status corepost_coordinator_abort(const corepost_coordinator *coordinator,
                                           uint64_t checkpoint);

/** Makes a coordinator that is the caller's, and may outlive the job. Any thread. */
corepost_status corepost_coordinator_clone(const corepost_coordinator *coordinator,
                                           corepost_coordinator **clone);

/**
 * Frees a coordinator that is the caller's. Any thread.
 *
 * Errors: WRONG_STATE for a borrowed one.
 */
corepost_status corepost_coordinator_free(corepost_coordinator *coordinator);

/** Makes a job with no chains yet. `options` may be NULL. Any thread. */
corepost_status corepost_job_builder_new(const corepost_job_options *options,
                                         corepost_job_builder **builder);

/** Frees a job that was not submitted, with its chains. One caller. */
corepost_status corepost_job_builder_free(corepost_job_builder *builder);

/**
 * Adds a chain, given as one copy for each of its `parallelism` subtasks. The copies are taken over:
 * make senders first. Its tasks are named "name/0" and so on. Chains are numbered from 0 in the order
 * in which they are added; `index` may be NULL. One caller.
 */
corepost_status corepost_job_builder_add_chain(corepost_job_builder *builder,
                                               const char *name,
                                               corepost_chain *const *subtasks,
                                               size_t parallelism,
                                               size_t *index);

/**
 * Adds an edge, as the next output of chain `from` and the next input of chain `to`. One caller.
 *
 * Errors: NOT_FOUND; INVALID_ARGUMENT, naming the chains, if they do not fit or would make a cycle.
 */
corepost_status corepost_job_builder_connect(corepost_job_builder *builder,
                                             size_t from,
                                             size_t to,
                                             corepost_edge edge);

/**
 * The same for the records that any operator of `from` emits to the side output `name`. Such an edge
 * has no number among the outputs, but `from` must end in outputs all the same. It cannot be by key.
 * One caller.
 */
corepost_status corepost_job_builder_connect_side(corepost_job_builder *builder,
                                                  size_t from,
                                                  const char *name,
                                                  size_t to,
                                                  corepost_edge edge);

/**
 * Sets the options of one subtask's thread, all but its name. Their `user` is released once the task
 * has ended and the submit has returned, or with the builder. One caller.
 *
 * Errors: NOT_FOUND.
 */
corepost_status corepost_job_builder_set_task_options(corepost_job_builder *builder,
                                                      size_t chain,
                                                      size_t subtask,
                                                      const corepost_task_options *options);

/**
 * Has the job start from a copy of `checkpoint` or, with NULL, afresh. The submit checks that it fits.
 * One caller.
 */
corepost_status corepost_job_builder_restore(corepost_job_builder *builder,
                                             const corepost_checkpoint *checkpoint);

/**
 * Sets the job's checkpoint listener. The job then ends only once a final checkpoint, taken after every
 * operator has finished, is confirmed. `user` is released before a join returns. One caller.
 */
corepost_status corepost_job_builder_on_checkpoint(corepost_job_builder *builder,
                                                   corepost_checkpoint_listener_fn listener,
                                                   void *user,
                                                   corepost_release_fn release);

/**
 * Starts every task of the job, whose builder is taken over. The tasks take free slots in the order of
 * their chains and subtasks. Waits for the threads' pins and start hooks. If it fails, no operator has
 * been called. One caller.
 *
 * Errors: INVALID_ARGUMENT, naming a chain that is unconnected; BAD_CHECKPOINT; OUT_OF_MEMORY; those of
 * corepost_task_spawn().
 */
corepost_status corepost_job_builder_submit(corepost_job_builder *builder,
                                            const corepost_executor *executor,
                                            corepost_job **job);

/**
 * Instead of submitting the job, connects its subtasks and hands them back, in the order of their chains
 * and subtasks, for the host to run or step on threads of its own. If one fails, it is for the host to
 * close the others. `count` is how many there are. The builder is taken over. Operators cannot be
 * looked up in these chains, so make senders beforehand. `coordinator` may be NULL. One caller.
 *
 * Errors: as for corepost_job_builder_submit(); WRONG_STATE if there is a listener, a store or a
 * watchdog, which need the job's own threads.
 */
corepost_status corepost_job_builder_take_chains(corepost_job_builder *builder,
                                                 corepost_chain **chains,
                                                 size_t count,
                                                 corepost_coordinator **coordinator);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_job_options_init(corepost_job_options *options, size_t size);

/**
 * Lends the current key, until the callback returns. Its fields are what
 * corepost_context_register_timer() takes. Owner.
 */
corepost_status corepost_context_key(corepost_context *context, corepost_key *key);

/**
 * Calls `callback` at once, with `key` as the current key. This is how mail reaches state. Owner.
 *
 * Errors: that of `callback`; TOO_LARGE.
 */
corepost_status corepost_context_with_key(corepost_context *context,
                                          const corepost_key *key,
                                          corepost_callback_fn callback,
                                          void *user);

/**
 * Lends the current key's value in a value state, or NULL if it has none. Like every pointer into a
 * state, it is valid until that state is next changed, or the callback yields or returns. Owner.
 */
corepost_status corepost_value_get(corepost_context *context,
                                   size_t state,
                                   const void **value);

/**
 * The same, to change in place. With `create`, a new value is made if there is none. Owner.
 *
 * Errors: OUT_OF_MEMORY; INVALID_ARGUMENT if the key belongs to another subtask.
 */
corepost_status corepost_value_change(corepost_context *context,
                                      size_t state,
                                      bool create,
                                      void **value);

/**
 * Removes all that the current key has in a state of any kind. Owner.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_state_clear(corepost_context *context, size_t state);

/**
 * Appends a copy of `value` to the current key's list. Owner.
 *
 * Errors: as for corepost_value_change().
 */
corepost_status corepost_list_push(corepost_context *context,
                                   size_t state,
                                   const void *value);

/**
 * Calls `visit` with each value of the current key's list, oldest first. That may emit, and may
 * change any other state. Owner.
 *
 * Errors: the first of `visit`, which ends the walk.
 */
corepost_status corepost_list_each(corepost_context *context,
                                   size_t state,
                                   corepost_status (*visit)(void *user, const void *value),
                                   void *user);

/**
 * Lets `keep` change each value of that list in place, and removes those that it refuses. Owner.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_list_retain(corepost_context *context,
                                     size_t state,
                                     bool (*keep)(void *user, void *value),
                                     void *user);

/** Lends the value of a field of the current key's map, or NULL if it has none. Owner. */
corepost_status corepost_map_get(corepost_context *context,
                                 size_t state,
                                 const void *field,
                                 size_t size,
                                 const void **value);

/**
 * The same, to change in place. A new value is made if there is none. Owner.
 *
 * Errors: as for corepost_value_change(); TOO_LARGE.
 */
corepost_status corepost_map_change(corepost_context *context,
                                    size_t state,
                                    const void *field,
                                    size_t size,
                                    void **value);

/**
 * Removes a field, if the map has it. Owner.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_map_remove(corepost_context *context,
                                    size_t state,
                                    const void *field,
                                    size_t size);

/** As corepost_list_each(), for the fields of a map, in the order of their bytes. Owner. */
corepost_status corepost_map_each(corepost_context *context,
                                  size_t state,
                                  corepost_status (*visit)(void *user,
                                                           const void *field,
                                                           size_t size,
                                                           const void *value),
                                  void *user);

/**
 * As corepost_chain_add_window(), for batches, in which each row is a record. The windows count as one
 * operator. One caller.
 *
 * `options` needs an accumulator, and its `key` is not used: see corepost_key_cell(). `add` gets a record
 * whose data is a corepost_cell for each of the `count` columns in `values`, and whose meta is the batch's.
 * `on_late` gets the late rows of a batch as one part. The column `time` is read as by
 * corepost_chain_add_column_time(), and not at all in processing time.
 */
corepost_status corepost_chain_add_column_window(corepost_chain *chain,
                                                 const corepost_window_options *options,
                                                 corepost_column key,
                                                 const char *time,
                                                 const corepost_column *values,
                                                 size_t count);

/**
 * The accumulator to which the `process` of windows is to add a record, or NULL if it is to emit that with
 * its key set. This is for the C++ header alone.
 */
void *corepost_context_accumulator(corepost_context *context,
                                   const corepost_key *key,
                                   int64_t time);

/**
 * Appends an interval join, which counts as two operators, and takes its state over. A record with no
 * timestamp fails the task. One caller.
 */
corepost_status corepost_chain_add_interval_join(corepost_chain *chain,
                                                 const corepost_join_options *options);

/**
 * Appends an operator whose states belong to the current key: that of the record in `process`, and
 * that of the timer in `on_timer`. It needs a name. Checkpoints save the states without stopping the
 * task, and they move with their keys to any other parallelism. Takes its state over. One caller.
 *
 * It moves no record to another subtask: an edge by key does. Every call on the state or timers of a
 * key that belongs to another subtask answers INVALID_ARGUMENT.
 */
corepost_status corepost_chain_add_keyed(corepost_chain *chain,
                                         const corepost_operator *stage,
                                         const corepost_keyed_options *options);

/**
 * Appends bytes. One caller.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_encoder_append(corepost_encoder *encoder, const void *data, size_t size);

/**
 * Calls `callback` once for each key of this subtask that has state now, in no order, with that as the
 * current key. It may emit, and change any state: the keys are copied first, and nothing expires meanwhile.
 * The task does nothing else until this returns. Owner.
 *
 * Errors: the first of `callback`, which ends the walk; OUT_OF_MEMORY; WRONG_STATE while a list or a map is
 * being visited.
 */
corepost_status corepost_context_each_key(corepost_context *context,
                                          corepost_callback_fn callback,
                                          void *user);

/**
 * Appends windows, which count as two operators, and takes their state over. A record in a sliding
 * window costs one `add`, whatever the overlap. In event time, a record with no timestamp fails the
 * task. One caller.
 */
corepost_status corepost_chain_add_window(corepost_chain *chain,
                                          const corepost_window_options *options);

/** Describes the operator's subtask. `size` is `sizeof *subtask`. Owner. */
corepost_status corepost_context_subtask(corepost_context *context,
                                         corepost_subtask *subtask,
                                         size_t size);

/** The key group, in the operator's job, of a key with this hash. Owner. */
uint32_t corepost_context_key_group(corepost_context *context, int32_t key_hash);

/** Java's `hashCode` of the string that this UTF-8 encodes. Any thread. */
int32_t corepost_hash_utf8(const void *text, size_t size);

/** Java's `Arrays.hashCode` of these bytes. Any thread. */
int32_t corepost_hash_bytes(const void *data, size_t size);

/** Java's `Long.hashCode`. A 32-bit integer is its own hash. Any thread. */
int32_t corepost_hash_int64(int64_t key);

/** The key group of a key with this hash, or 0 if `max_parallelism` is out of range. Any thread. */
uint32_t corepost_key_group(int32_t key_hash, uint32_t max_parallelism);

/** The subtask that owns a key with this hash, or 0 if a parallelism is out of range. Any thread. */
size_t corepost_key_subtask(int32_t key_hash, uint32_t max_parallelism, size_t parallelism);

/** The number of key groups that Flink picks for `parallelism` when none is set. Any thread. */
uint32_t corepost_default_max_parallelism(size_t parallelism);

/**
 * Makes a handle to the operator's counter of this name, which starts at 0. The name is its label
 * "metric", and has 1 to 256 characters. Owner.
 *
 * Errors: TOO_LARGE if the operator has 1,024 counters and gauges.
 */
corepost_status corepost_context_counter(corepost_context *context,
                                         const char *name,
                                         corepost_counter **counter);

/** Adds to a counter. One caller, for all its handles. */
corepost_status corepost_counter_add(const corepost_counter *counter, uint64_t count);

/** Frees the handle. The counter stays in the metrics. Any thread. */
corepost_status corepost_counter_free(corepost_counter *counter);

/** As corepost_context_counter(), for a gauge. Owner. */
corepost_status corepost_context_gauge(corepost_context *context,
                                       const char *name,
                                       corepost_gauge **gauge);

/** Sets a gauge. Any thread. */
corepost_status corepost_gauge_set(const corepost_gauge *gauge, double value);

/** Frees the handle. The gauge stays in the metrics. Any thread. */
corepost_status corepost_gauge_free(corepost_gauge *gauge);

/** The checkpoint's id. One caller. */
uint64_t corepost_pending_checkpoint_id(const corepost_pending_checkpoint *pending);

/**
 * Once it has been handed out: the position that one subtask of an inlet had reached, or
 * COREPOST_NO_POSITION. One caller.
 */
uint64_t corepost_pending_checkpoint_position(const corepost_pending_checkpoint *pending,
                                              const char *inlet,
                                              size_t subtask);

/**
 * Waits until every snapshot is finished, and hands the checkpoint out, once. One caller.
 *
 * Errors: TIMED_OUT, after which it may be called again unless the checkpoint is a job's; DECLINED.
 */
corepost_status corepost_pending_checkpoint_wait(corepost_pending_checkpoint *pending,
                                                 uint64_t timeout_ns,
                                                 corepost_checkpoint **checkpoint);

/**
 * The same, but gives the checkpoint to `write` piece by piece, on this thread, and never holds it
 * whole. corepost_checkpoint_read() reads it back. After an error, discard what was written. One caller.
 *
 * Errors: as for a wait; the first of `write`.
 */
corepost_status corepost_pending_checkpoint_write(corepost_pending_checkpoint *pending,
                                                  corepost_write_fn write,
                                                  void *user,
                                                  uint64_t timeout_ns);

/**
 * Frees the handle. Any thread.
 *
 * Errors: WRONG_STATE for a borrowed one.
 */
corepost_status corepost_pending_checkpoint_free(corepost_pending_checkpoint *pending);

/**
 * Makes a sender to the operator that has this name, in the subtask that owns a key with this hash. It is
 * in the normal class, or the only one. Any thread.
 *
 * Errors: NOT_FOUND; INVALID_ARGUMENT for a stage of the library's, such as an inlet or windows.
 */
corepost_status corepost_job_sender(const corepost_job *job,
                                    const char *name,
                                    int32_t key_hash,
                                    corepost_sender **sender);

/**
 * As corepost_sender_call() to the keyed operator that has this name, in the subtask that owns `key`. That
 * is the current key in `run`, which reads its state into the payload. It runs between two records, so the
 * answer may be ahead of the last checkpoint. Any thread but that subtask's.
 *
 * Errors: those of corepost_job_sender() and corepost_sender_call(), which has CLOSED once the operator has
 * finished or the job has ended; WRONG_STATE if the operator is no keyed one.
 */
corepost_status corepost_job_query(const corepost_job *job,
                                   const char *name,
                                   const corepost_key *key,
                                   corepost_mail_fn run,
                                   void *payload,
                                   size_t size,
                                   uint64_t timeout_ns);

/**
 * Wraps a pointer as a record. `size` is what it counts for in back-pressure, and 0 for a size that is
 * unknown counts as 4 KiB. `release` runs on whichever thread lets go of it last, after every reader.
 * Any thread.
 */
corepost_status corepost_object_new(void *pointer,
                                    size_t size,
                                    corepost_release_fn release,
                                    corepost_object **object);

/** The pointer that the object wraps. Any thread. */
void *corepost_object_pointer(const corepost_object *object);

/** Lets go of this reference. Any thread. */
corepost_status corepost_object_free(corepost_object *object);

/** Whether the record is an object, not bytes. Only in the callback that was lent it. */
bool corepost_record_is_object(const corepost_record *record);

/**
 * Makes a reference that keeps a record's object beyond the callback. Only in the callback that was
 * lent the record.
 */
corepost_status corepost_record_retain(const corepost_record *record, corepost_object **object);

/**
 * Whether this stage is the only reader of an object from corepost_object_new(), and so may change
 * it or move its contents out. The release function still runs. Only in the callback that was lent
 * the record.
 *
 * It is false once the object has been broadcast, sent to several outputs, retained or shared. The
 * library cannot see whether its maker still uses it, or hands it on twice.
 */
bool corepost_record_is_exclusive(const corepost_record *record);

/**
 * Keeps later stages from taking an object as theirs alone. A stage calls this before it passes one
 * on that it will read or emit again. Only in the callback that was lent the record.
 */
corepost_status corepost_record_share(const corepost_record *record);

/**
 * Sends a record to the side output of this name, with the current meta. The later operators do not
 * see it. A side output leads to corepost_chain_add_side_sink(), or by
 * corepost_job_builder_connect_side() to another chain. Owner.
 *
 * Errors: as for corepost_context_emit(); NOT_FOUND if it leads nowhere.
 */
corepost_status corepost_context_emit_side(corepost_context *context,
                                           const char *name,
                                           const void *data,
                                           size_t size);

/**
 * Has `consume` take the records that any operator of this chain emits to the side output `name`. It
 * is no stage, and can be added at any time until the chain is built. One caller.
 */
corepost_status corepost_chain_add_side_sink(corepost_chain *chain,
                                             const char *name,
                                             corepost_status (*consume)(void *state,
                                                                        const corepost_record *record),
                                             void *state,
                                             corepost_release_fn release);

/** The id of the checkpoint being taken, or 0 once the writer is spent. One caller. */
uint64_t corepost_snapshot_writer_checkpoint(const corepost_snapshot_writer *writer);

/**
 * Appends to the plain state, which can be restored only at the same parallelism. In a job that has a
 * store, about every 1 MiB goes on to the store at once, and this waits while the store is behind. One caller.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_snapshot_writer_append(corepost_snapshot_writer *writer,
                                                const void *data,
                                                size_t size);

/**
 * The same for the state of a key group that this subtask owns, which can be restored at any
 * parallelism. One caller.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_snapshot_writer_append_keyed(corepost_snapshot_writer *writer,
                                                      uint32_t key_group,
                                                      const void *data,
                                                      size_t size);

/** Moves the snapshot to a handle of the caller's, to be finished later on any thread. One caller. */
corepost_status corepost_snapshot_writer_defer(corepost_snapshot_writer *writer,
                                               corepost_snapshot_writer **deferred);

/** Hands the snapshot in. A deferred writer must still be freed. One caller. */
corepost_status corepost_snapshot_writer_finish(corepost_snapshot_writer *writer);

/**
 * Gives the checkpoint up, and tells its requester `reason`, which may be NULL. The job carries on.
 * One caller.
 */
corepost_status corepost_snapshot_writer_decline(corepost_snapshot_writer *writer,
                                                 const char *reason);

/**
 * Frees a deferred writer. If it is unfinished, the checkpoint is declined. Any thread.
 *
 * Errors: WRONG_STATE for a borrowed writer.
 */
corepost_status corepost_snapshot_writer_free(corepost_snapshot_writer *writer);

/** Lends the plain state, which is empty if none was saved. Any thread. */
corepost_status corepost_snapshot_state(const corepost_snapshot *snapshot,
                                        const void **data,
                                        size_t *size);

/**
 * Calls `visit` with the state of each key group that has any, in rising order. Any thread.
 *
 * Errors: the first of `visit`, which ends the walk.
 */
corepost_status corepost_snapshot_each_key_group(const corepost_snapshot *snapshot,
                                                 corepost_status (*visit)(void *user,
                                                                          uint32_t key_group,
                                                                          const void *data,
                                                                          size_t size),
                                                 void *user);

/**
 * For an inlet, the position of the last record processed. COREPOST_NO_POSITION if there is none, as
 * for a null handle. Any thread.
 */
uint64_t corepost_snapshot_position(const corepost_snapshot *snapshot);

/**
 * Adds a copy of an item to the operator's list of this name, which can be restored at any
 * parallelism. `format` is the name and version of its bytes. All items of a list have the same
 * sharing and format. One caller.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_snapshot_writer_add_item(corepost_snapshot_writer *writer,
                                                  const char *list,
                                                  corepost_sharing sharing,
                                                  const char *format,
                                                  const void *data,
                                                  size_t size);

/**
 * Compares the lines of `format` that say what its structs hold, as in corepost_type, with those that
 * a list was stored with. Any thread.
 *
 * Errors: BAD_CHECKPOINT if a struct held something else.
 */
corepost_status corepost_snapshot_check_list(const corepost_snapshot *snapshot,
                                             const char *list,
                                             const char *format);

/**
 * Calls `visit` with each item that this subtask gets of a list, and the first line of the format that
 * it was stored in. Any thread.
 *
 * Errors: the first of `visit`, which ends the walk.
 */
corepost_status corepost_snapshot_each_item(const corepost_snapshot *snapshot,
                                            const char *list,
                                            corepost_status (*visit)(void *user,
                                                                     const char *format,
                                                                     const void *data,
                                                                     size_t size),
                                            void *user);

/** Appends a general operator, and takes its state over. One caller. */
corepost_status corepost_chain_add_operator(corepost_chain *chain,
                                            const corepost_operator *stage);

/**
 * Appends an operator that has no name and only a `process`. This is the fastest kind of stage, and
 * serves as a map or a filter too. One caller.
 */
corepost_status corepost_chain_add_flat_map(corepost_chain *chain,
                                            corepost_process_fn process,
                                            void *state,
                                            corepost_release_fn release);

/**
 * The same for a *relay*, whose `process` ends in a jump through its link, and which reports its own
 * failures to corepost_context_relay_failed(). This is for the C++ header alone.
 */
corepost_status corepost_chain_add_relay(corepost_chain *chain,
                                         corepost_process_fn process,
                                         void *state,
                                         corepost_release_fn release);

/**
 * As corepost_chain_add_flat_map(), for the last stage. A general operator can be last as well: what
 * the last stage emits is dropped. One caller.
 */
corepost_status corepost_chain_add_sink(corepost_chain *chain,
                                        corepost_process_fn process,
                                        void *state,
                                        corepost_release_fn release);

/** Ends the chain in the outputs that a job connects to other chains. One caller. */
corepost_status corepost_chain_add_outputs(corepost_chain *chain);

/** Appends a map. One caller. */
corepost_status corepost_chain_add_map(corepost_chain *chain,
                                       corepost_map_fn map,
                                       void *state,
                                       corepost_release_fn release);

/** Appends a filter. One caller. */
corepost_status corepost_chain_add_filter(corepost_chain *chain,
                                          corepost_filter_fn keep,
                                          void *state,
                                          corepost_release_fn release);

/** Appends a stage that sets each record's key hash. One caller. */
corepost_status corepost_chain_add_key_by(corepost_chain *chain,
                                          corepost_key_fn hash,
                                          void *state,
                                          corepost_release_fn release);

/** Makes a handle to the operator's own chain. Owner. */
corepost_status corepost_context_stream(corepost_context *context, corepost_stream **stream);

/** Ends the source's pause. If this races with the source pausing, it counts. Any thread. */
corepost_status corepost_stream_resume(const corepost_stream *stream);

/**
 * Ends the input in good order: a source is not called again, and an inlet refuses pushes. A chain
 * that reads from other chains ignores this, and ends when they do. Any thread.
 */
corepost_status corepost_stream_stop(const corepost_stream *stream);

/**
 * The control of the chain's mailbox, valid as long as the handle is. Closing it cancels the chain.
 * Any thread.
 */
const corepost_control *corepost_stream_control(const corepost_stream *stream);

/** Reads the counters. `size` is `sizeof *counters`. Any thread. */
corepost_status corepost_stream_read_counters(const corepost_stream *stream,
                                              corepost_stream_counters *counters,
                                              size_t size);

/** Makes another handle to the same chain. Any thread. */
corepost_status corepost_stream_clone(const corepost_stream *stream, corepost_stream **clone);

/** Frees the handle. The chain carries on. Any thread. */
corepost_status corepost_stream_free(corepost_stream *stream);

/**
 * Has the job keep its last `keep` checkpoints in `directory`, and start from the newest there if there
 * is any. The directory is made if need be, and is locked until the job has ended. Checkpoints are then
 * stored as by corepost_job_builder_store_with(). One caller.
 *
 * Errors: those of corepost_store_open() and corepost_store_load(), but for NOT_FOUND.
 */
corepost_status corepost_job_builder_store_in(corepost_job_builder *builder,
                                              const char *directory,
                                              size_t keep);

/**
 * Has `store` keep the periodic, triggered and final checkpoints, on a thread of its own. The job ends
 * only once a final checkpoint is stored, and fails if ten attempts at that do. A job cannot have both a
 * store and a listener. `user` is released before a join returns, unless `store` is then more than a
 * second past its checkpoint's timeout: it is released once that call returns. One caller.
 */
corepost_status corepost_job_builder_store_with(corepost_job_builder *builder,
                                                corepost_store_fn store,
                                                void *user,
                                                corepost_release_fn release);

/**
 * Tells `listener`, on the store's thread, what has become of each checkpoint. `user` is released with
 * the store's. One caller.
 */
corepost_status corepost_job_builder_on_stored(corepost_job_builder *builder,
                                               corepost_stored_fn listener,
                                               void *user,
                                               corepost_release_fn release);

/** The id of the checkpoint that the job will start from, or 0 if it starts afresh. One caller. */
uint64_t corepost_job_builder_restored_id(corepost_job_builder *builder);

/** As corepost_checkpoint_reset_watermarks(), for that checkpoint if there is one by now. One caller. */
corepost_status corepost_job_builder_reset_watermarks(corepost_job_builder *builder);

/**
 * Lends what one subtask of an operator or inlet saved in that checkpoint, until the builder's next
 * change. An inlet's position tells its host where to read on. One caller.
 *
 * Errors: NOT_FOUND.
 */
corepost_status corepost_job_builder_restored(corepost_job_builder *builder,
                                              const char *name,
                                              size_t subtask,
                                              const corepost_snapshot **snapshot);

/**
 * Makes the directory if need be, and locks it until the store is freed. It will hold the last `keep`
 * checkpoints, which is at least 1. Any thread.
 *
 * Errors: WOULD_BLOCK if another store has the lock; SYSTEM.
 */
corepost_status corepost_store_open(const char *directory,
                                    size_t keep,
                                    corepost_store **store);

/**
 * Reads the newest checkpoint. If that fails, the message names its file and the older ones. To go back
 * to one of those, move the newer files away. One caller.
 *
 * Errors: NOT_FOUND if there is none; BAD_CHECKPOINT; SYSTEM; OUT_OF_MEMORY.
 */
corepost_status corepost_store_load(const corepost_store *store,
                                    corepost_checkpoint **checkpoint);

/**
 * Stores a checkpoint for good, and then removes those that are too old. Confirm it after this. One
 * caller.
 *
 * Errors: DECLINED if its id is not above the newest; SYSTEM. The earlier ones are then as they were.
 */
corepost_status corepost_store_save(const corepost_store *store,
                                    const corepost_checkpoint *checkpoint);

/** Unlocks the directory, and frees the handle. Any thread. */
corepost_status corepost_store_free(corepost_store *store);

/**
 * Gives `write` the bytes of corepost_checkpoint_bytes(), a few at a time. Any thread.
 *
 * Errors: the first of `write`.
 */
corepost_status corepost_checkpoint_write(const corepost_checkpoint *checkpoint,
                                          corepost_write_fn write,
                                          void *user);

/**
 * Reads a stored checkpoint from `read`, up to its end. Any thread.
 *
 * Errors: as for corepost_checkpoint_from_bytes(); the first of `read`.
 */
corepost_status corepost_checkpoint_read(corepost_read_fn read,
                                         void *user,
                                         corepost_checkpoint **checkpoint);

/**
 * As corepost_job_builder_restore(), but makes no copy. Unless the checkpoint is borrowed, it is
 * freed whatever the answer. One caller.
 */
corepost_status corepost_job_builder_restore_and_free(corepost_job_builder *builder,
                                                      corepost_checkpoint *checkpoint);

/**
 * As corepost_chain_restore(), but makes no copy. Unless the checkpoint is borrowed, it is freed
 * whatever the answer. One caller.
 */
corepost_status corepost_chain_restore_and_free(corepost_chain *chain,
                                                corepost_checkpoint *checkpoint);

/**
 * As corepost_checkpoint_split(), but makes no copy. Unless the checkpoint is borrowed, it is freed
 * whatever the answer. One caller.
 */
corepost_status corepost_checkpoint_split_and_free(corepost_checkpoint *checkpoint,
                                                   corepost_part_fn visit,
                                                   void *user);

/**
 * The same for a host that shares lists out too. Their items leave the part for COREPOST_NO_KEY_GROUP,
 * which may then hold only watermarks, and `visit_item` first gets a borrowed part for each. Ahead of an
 * operator's items it gets a NULL `list`, and a part with only the operator's name. Give that one to every
 * subtask, so that one with no item counts as restored. One caller.
 */
corepost_status corepost_checkpoint_split_lists_and_free(corepost_checkpoint *checkpoint,
                                                         corepost_part_fn visit,
                                                         corepost_status (*visit_item)(void *user,
                                                                                       const char *operator_name,
                                                                                       const char *list,
                                                                                       corepost_sharing sharing,
                                                                                       const corepost_checkpoint *part),
                                                         void *user);

/**
 * Makes an executor with `slots` slots. `cores` is NULL, or holds for each slot a core or
 * COREPOST_ANY_CORE. The kernel's word on a core comes when a task is started there. Any thread.
 *
 * Errors: OUT_OF_MEMORY.
 */
corepost_status corepost_executor_new(const int64_t *cores,
                                      size_t slots,
                                      corepost_executor **executor);

/** Frees the executor. Its tasks carry on. Any thread. */
corepost_status corepost_executor_free(corepost_executor *executor);

/**
 * Registers `invoke` under a name that is not yet taken. All its tasks share `user`, which is
 * released when they and the executor are gone, by the thread that lets go last. Any thread.
 */
corepost_status corepost_executor_register(const corepost_executor *executor,
                                           const char *name,
                                           corepost_invoke_fn invoke,
                                           void *user,
                                           corepost_release_fn release);

/**
 * Starts a task that runs the function registered as `name`, with a copy of the argument. `options`
 * may be NULL. Waits for the thread's pin and start hook. Any thread.
 *
 * Errors: NOT_FOUND; those of corepost_task_spawn().
 */
corepost_status corepost_executor_submit(const corepost_executor *executor,
                                         const corepost_task_options *options,
                                         const char *name,
                                         const void *argument,
                                         size_t size,
                                         corepost_task **task);

/**
 * Starts all `count` tasks or, if one cannot start, none. Writes a handle for each to `tasks`. Waits
 * for the threads' pins and start hooks. Any thread.
 *
 * Errors: as for corepost_task_spawn().
 */
corepost_status corepost_executor_submit_all(const corepost_executor *executor,
                                             const corepost_submission *submissions,
                                             size_t count,
                                             corepost_task **tasks);

/**
 * Calls `visit` for each task that holds a slot, in the order of the slots. `task` is borrowed. Any
 * thread.
 */
corepost_status corepost_executor_each_task(const corepost_executor *executor,
                                            void (*visit)(void *user, const corepost_task *task),
                                            void *user);

/** How many slots the executor has. Any thread. */
size_t corepost_executor_slots(const corepost_executor *executor);

/** How many slots hold no task. A slot is free as soon as its task has cleaned up. Any thread. */
size_t corepost_executor_free_slots(const corepost_executor *executor);

/**
 * Refuses further tasks, cancels those it has, and waits for them to end. Any thread but theirs.
 *
 * Errors: TIMED_OUT, with a message that names a task that is still alive; the cancel stands.
 */
corepost_status corepost_executor_shutdown(const corepost_executor *executor, uint64_t timeout_ns);

/**
 * Asks for a graceful end: the default action is not called again, and every mail whose post
 * succeeded still runs. Any thread.
 */
corepost_status corepost_task_stop(const corepost_task *task);

/**
 * Stops `count` tasks so that nothing which they send each other is refused, and waits for their end.
 *
 * Their mailboxes refuse posts and pushes from every other thread, and their default actions end. They
 * run on until no mail, feed value or promise is left among them, and then stop. Timers and watched
 * descriptors work until then. A chain is stopped at the start, and the others serve it until it has
 * ended. A task that has no mailbox is asked to stop, and is served until it ends or attaches one, with
 * which it joins the others. Any thread but theirs.
 *
 * Errors: the first task's failure, as from corepost_task_join(); TIMED_OUT, which names the tasks that
 * were still busy, and after which each task has had a plain stop.
 */
corepost_status corepost_task_stop_together(corepost_task *const *tasks,
                                            size_t count,
                                            uint64_t timeout_ns);

/**
 * Asks for an end at once: the mailbox closes, which ends every wait on it, and queued mail is
 * released unrun. It does nothing to a task whose outcome is decided. Any thread.
 */
corepost_status corepost_task_cancel(const corepost_task *task);

/**
 * Like corepost_task_cancel(), but the task is FAILED at once, with a copy of `message`, which may
 * be NULL. Any thread.
 */
corepost_status corepost_task_fail(const corepost_task *task, const char *message);

/**
 * Waits for the task to end, and gives every caller the same answer. It also waits for the
 * thread's thread-local destructors; if the timeout passes during those, the answer is still the task's
 * outcome. Any thread but the task's.
 *
 * Errors: the task's first failure, with its message; CANCELLED; TIMED_OUT while it is still alive,
 * with a message that says so if it is ignoring a cancel.
 */
corepost_status corepost_task_join(const corepost_task *task,
                                   uint64_t timeout_ns);

/** The status and message of the task's first failure so far, or COREPOST_OK. Any thread. */
corepost_status corepost_task_failure(const corepost_task *task);

/** The task's present state. Any thread. */
corepost_task_state corepost_task_get_state(const corepost_task *task);

/** Whether the task has cleaned up and told its listener, so that a join would not wait. Any thread. */
bool corepost_task_has_ended(const corepost_task *task);

/**
 * How long ago the task was cancelled or failed, if it has still not cleaned up; otherwise 0. A
 * thread cannot be killed safely, so the host decides what to do about one that stays. Any thread.
 */
uint64_t corepost_task_ignoring_cancel_ns(const corepost_task *task);

/** The task's name, valid as long as the handle is, or "" if there is no memory for it. Any thread. */
const char *corepost_task_name(const corepost_task *task);

/** The core that the task is pinned to, or COREPOST_ANY_CORE, as for a null handle. Any thread. */
int64_t corepost_task_core(const corepost_task *task);

/** Whether two handles are to the same task. Any thread. */
bool corepost_task_equals(const corepost_task *task, const corepost_task *other);

/** Makes another handle to the same task. Any thread. */
corepost_status corepost_task_clone(const corepost_task *task, corepost_task **clone);

/**
 * Frees the handle. The task carries on. Any thread.
 *
 * Errors: WRONG_STATE for a borrowed handle.
 */
corepost_status corepost_task_free(corepost_task *task);

/**
 * Starts a task that runs `invoke`, and then releases `user` on its thread. With an `executor` it
 * takes a slot there; that and `options` may be NULL. Waits for the thread's pin and start hook.
 * Any thread.
 *
 * Errors: NO_FREE_SLOT; CLOSED if the executor is shut down; INVALID_ARGUMENT if the kernel refuses
 * the core; the start hook's; OUT_OF_MEMORY; SYSTEM.
 */
corepost_status corepost_task_spawn(const corepost_executor *executor,
                                    const corepost_task_options *options,
                                    corepost_invoke_fn invoke,
                                    void *user,
                                    corepost_release_fn release,
                                    corepost_task **task);

/** Moves the task from INITIALIZING to RUNNING. Its invoke function only. */
corepost_status corepost_task_running(const corepost_task *task);

/**
 * Sends cancel and stop to this mailbox, even one that has come already. A cancel closes it. After a
 * stop, its loop refuses posts, runs every accepted mail, and ends with COREPOST_PROGRESS_FINISHED;
 * freeing the mailbox before that mail has run fails the task. The task's invoke function only.
 */
corepost_status corepost_task_attach(const corepost_task *task,
                                     const corepost_control *control);

/**
 * Whether the task has been cancelled or has failed, and so should end at once. Its invoke function
 * only.
 */
bool corepost_task_is_cancelled(const corepost_task *task);

/** Whether the task has been asked to stop gracefully. Its invoke function only. */
bool corepost_task_is_stop_requested(const corepost_task *task);

/** Fills in the defaults. `size` is `sizeof *options`. Any thread. */
corepost_status corepost_task_options_init(corepost_task_options *options, size_t size);

/**
 * Lists the cores on which an unpinned task started from this thread may run, in rising order. It
 * writes up to `capacity` of them, and sets `count` to how many there are. Any thread.
 */
corepost_status corepost_allowed_cores(int64_t *cores, size_t capacity, size_t *count);

/**
 * States the cores for every unpinned task that starts from now on, a job's coordinator included. Such
 * a task fails to start if the kernel allows none of them. Any thread.
 *
 * A `count` of 0 goes back to the default: the starting thread's cores or, if it has just one, those
 * that the process had when the library was loaded. That is wrong if OpenMP had pinned the main
 * thread by then, or if `taskset` has moved the process since.
 */
corepost_status corepost_set_allowed_cores(const int64_t *cores,
                                           size_t count);

/**
 * Pins the calling thread, for a host that runs a mailbox on a thread of its own. Any thread.
 *
 * Errors: INVALID_ARGUMENT if the kernel knows no such core, or does not allow it; SYSTEM.
 */
corepost_status corepost_pin_current_thread(int64_t core);

/**
 * Starts a watchdog's thread, which calls `on_stall` when work has run for `limit_ns`, and again each
 * time that its age has doubled. The limit is at least a millisecond, and it looks at least four
 * times within each. Work that waits in a yield, or for room in a chain's outputs, is not running.
 * Any thread.
 *
 * Errors: SYSTEM if the thread cannot start.
 */
corepost_status corepost_watchdog_start(uint64_t limit_ns,
                                        corepost_stall_fn on_stall,
                                        void *user,
                                        corepost_release_fn release,
                                        corepost_watchdog **watchdog);

/**
 * Stops the watchdog and frees the handle. Its tasks carry on unwatched. Except inside `on_stall`, it
 * waits until that has returned and its pointer has been released. Any thread.
 */
corepost_status corepost_watchdog_free(corepost_watchdog *watchdog);

/**
 * Registers a callback that any thread can raise, however full the mailbox is. It may run in a yield
 * at `floor` or below. `user` is released when it is unregistered, or the mailbox closes. Owner.
 *
 * Errors: CLOSED; OUT_OF_MEMORY.
 */
corepost_status corepost_context_signal(corepost_context *context,
                                        uint32_t floor,
                                        corepost_callback_fn callback,
                                        void *user,
                                        corepost_release_fn release,
                                        corepost_signal **signal);

/**
 * Calls `callback` when `timer` says, needing no room. `user` is released when the timer is over or
 * cancelled, or the mailbox closes. `id`, which may be NULL, is never 0 and never reused. Owner.
 *
 * Errors: CLOSED; OUT_OF_MEMORY.
 */
corepost_status corepost_context_schedule(corepost_context *context,
                                          const corepost_timer *timer,
                                          corepost_callback_fn callback,
                                          void *user,
                                          corepost_release_fn release,
                                          uint64_t *id);

/**
 * Cancels a timer from corepost_context_schedule(), from its own callback too. Owner.
 *
 * Errors: NOT_FOUND if it would not have fired again.
 */
corepost_status corepost_context_cancel_timer(corepost_context *context, uint64_t id);

/** The loaded library's version, such as "1.2.3", as a static string. Any thread. */
const char *corepost_version(void);

/** The loaded library's COREPOST_VERSION_NUMBER. Any thread. */
uint32_t corepost_version_number(void);

/**
 * Calls `done` when the reply has come, in place of corepost_reply_wait() and with its errors. Like a
 * signal, that needs no room in this context's mailbox. The reply is taken over. Owner.
 *
 * `user` is released after the call, or without one if the mailbox closes first. `signal` may be NULL;
 * corepost_signal_unregister() on it gives the wait up.
 *
 * Errors: CLOSED; OUT_OF_MEMORY.
 */
corepost_status corepost_context_on_reply(corepost_context *context,
                                          corepost_reply *reply,
                                          corepost_done_fn done,
                                          void *user,
                                          corepost_release_fn release,
                                          corepost_signal **signal);

/**
 * Waits in line for room in the sender's class, and then calls `done`, as corepost_context_on_reply()
 * does. Its status is CLOSED if there will be none. Another post may take the room first, so post with
 * COREPOST_NO_WAIT, and wait again after FULL. Owner.
 */
corepost_status corepost_context_on_room(corepost_context *context,
                                         const corepost_sender *sender,
                                         corepost_done_fn done,
                                         void *user,
                                         corepost_release_fn release,
                                         corepost_signal **signal);

/**
 * The same for room in a feed: for `length` more values or, in a byte feed, one record of `length`
 * bytes. The status may also be TOO_LARGE. Owner, who is also the feed's one caller.
 */
corepost_status corepost_context_on_feed_room(corepost_context *context,
                                              const corepost_feed *feed,
                                              size_t length,
                                              corepost_done_fn done,
                                              void *user,
                                              corepost_release_fn release,
                                              corepost_signal **signal);

/**
 * Calls `done` when every mail posted to that mailbox before this call has run, as
 * corepost_context_on_reply() does. Its status is CLOSED if that mailbox closes first. It may be this
 * context's own. Owner.
 */
corepost_status corepost_context_on_flush(corepost_context *context,
                                          const corepost_control *control,
                                          corepost_done_fn done,
                                          void *user,
                                          corepost_release_fn release,
                                          corepost_signal **signal);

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

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* COREPOST_H */
