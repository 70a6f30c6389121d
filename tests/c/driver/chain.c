/* Moves on chains, their inlets and their handles. */
#include "driver.h"

/* The chain that this thread is inside a call of. */
static _Thread_local corepost_chain *driven;

DISPOSAL(CHAIN, CALL(chain_free, handle))
DISPOSAL(INLET, ONE_IN(4) ? CALL(inlet_abandon, handle) : CALL(inlet_free, handle))
DISPOSAL(STREAM, CALL(stream_free, handle))

static bool from_inlet(const corepost_mailbox_options *mailbox, corepost_chain **chain) {
  corepost_inlet_options options;
  corepost_inlet *inlet;
  CHECK(CALL(inlet_options_init, &options, sizeof options));
  options.capacity = 1 + number(4);
  options.bytes = 1 + number(200);
  if (ONE_IN(2)) options.drain_time_ns = 1 + number(100000);
  bool made = CALL(chain_from_inlet, mailbox, name(), OR_NULL(&options), OR_NULL(&inlet), chain);
  if (made) keep(INLET, inlet);
  return made;
}

corepost_chain *new_chain(head head) {
  corepost_mailbox_options options;
  corepost_chain *chain = NULL;
  CHECK(CALL(mailbox_options_init, &options, sizeof options));
  options.idle = COREPOST_IDLE_SLEEP;
  for (size_t i = 0; i < options.class_count; i++) options.classes[i].capacity = 1 + number(8);
  if (memory_is_capped && ONE_IN(40)) options.classes[0].capacity = COREPOST_MAX_CAPACITY;
  if (head == FROM_SOURCE && ONE_IN(4)) {
    from_partitions(&options, OR_NULL(&chain));
  } else if (head == FROM_SOURCE) {
    corepost_operator source = new_operator(true);
    settle(source.state, CALL(chain_from_source, &options, OR_NULL(&source), OR_NULL(&chain)));
  } else if (head == FROM_INLET) {
    from_inlet(&options, OR_NULL(&chain));
  } else {
    CALL(chain_from_input, OR_NULL(&options), OR_NULL(&chain));
  }
  for (uint64_t stages = below(4); stages--;) add_stage(chain);
  if (ONE_IN(8)) add_exactly_once_sink(chain);
  return chain;
}

void make_handles(corepost_chain *chain) {
  corepost_sender *sender;
  corepost_stream *stream;
  if (CALL(chain_sender, chain, name(), number(3), OR_NULL(&sender))) keep(SENDER, sender);
  if (ONE_IN(2) && CALL(chain_stream, chain, OR_NULL(&stream))) keep(STREAM, stream);
}

/* Its mailbox is closed first, so that the run ends. */
static void run(corepost_chain *chain) {
  corepost_stream *stream;
  if (!CALL(chain_stream, chain, &stream)) return;
  CHECK(CALL(control_close, corepost_stream_control(stream)) && CALL(stream_free, stream));
  CHECK(corepost_chain_run(chain) != COREPOST_PANICKED);
}

static void take_snapshot(corepost_chain *chain) {
  corepost_pending_checkpoint *pending;
  if (CALL(chain_snapshot, chain, number(9), OR_NULL(&pending))) keep(PENDING, pending);
}

static void use(corepost_chain *chain) {
  corepost_meta storage;
  corepost_progress progress;
  uint64_t next_timer;
  int descriptor;
  switch (below(30)) {
    case 0:
      CALL(chain_close, chain);
      break;
    case 1:
      CALL(chain_end_input, chain);
      break;
    case 2:
      CALL(chain_disown, chain);
      break;
    case 3:
      CALL(chain_descriptor, chain, OR_NULL(&descriptor));
      break;
    case 4:
      CALL(chain_checkpoint_complete, chain, number(9));
      break;
    case 5:
      CALL(chain_checkpoint_aborted, chain, number(9));
      break;
    case 6:
      CALL(chain_push_idle, chain, ONE_IN(2));
      break;
    case 7:
      CALL(chain_push_object, chain, borrow(OBJECT), meta(&storage));
      break;
    case 8:
      CALL(chain_push_watermark, chain, event_time());
      break;
    case 9:
      add_stage(chain);
      break;
    case 10:
      make_handles(chain);
      break;
    case 11:
      if (ONE_IN(3)) run(chain);
      break;
    case 12:
    case 13:
    case 14:
      take_snapshot(chain);
      break;
    case 15: {
      corepost_bytes records[] = {{zeroes, below(9)}, {OR_NULL(zeroes), byte_count()}};
      CALL(chain_push_many, chain, OR_NULL(records), NULL, below(3), NULL);
      break;
    }
    case 16:
    case 17:
    case 18:
    case 19:
      CALL(chain_push, chain, OR_NULL(zeroes), byte_count(), meta(&storage));
      break;
    default:
      CALL(chain_step, chain, below(8), COREPOST_FOREVER, OR_NULL(&progress), OR_NULL(&next_timer));
  }
}

static void drive(corepost_chain *chain, bool start) {
  corepost_chain *outer = driven;
  driven = chain;
  /* Any other thread would end while it is the owner. */
  if (start && here.is_main) CALL(chain_start, chain);
  for (uint64_t calls = below(4); calls--;) use(chain);
  driven = outer;
  keep(CHAIN, chain);
}

MOVE(make_chain, 5) {
  corepost_chain *chain = new_chain(below(HEADS));
  if (ONE_IN(6))
    CALL(chain_set_subtask, chain, number(2), 1 + number(2), ONE_IN(2) ? 128 : number(9));
  if (ONE_IN(4)) CALL(chain_set_batch_mode, chain);
  if (ONE_IN(4)) CALL(chain_has_snapshot_callback, chain, OR_NULL(&(bool){false}));
  if (ONE_IN(3)) CALL(chain_restore, chain, borrow(CHECKPOINT));
  if (!ONE_IN(4)) make_handles(chain);
  drive(chain, !ONE_IN(3));
}

MOVE(drive_chain, 16) { drive(take(CHAIN), ONE_IN(4)); }

MOVE(reenter_chain, 6) {
  corepost_task *task;
  if (!driven) return;
  CHECK(!CALL(chain_free, driven));
  CHECK(!CALL(chain_spawn, driven, NULL, NULL, &task));
  use(driven);
}

MOVE(spawn_chain, 2) {
  if (!may_start_tasks()) return;
  corepost_chain *chain = take(CHAIN);
  corepost_task_options storage;
  const corepost_task_options *options = task_options(&storage);
  corepost_task *task;
  bool started =
      CALL(chain_spawn, chain, ONE_IN(2) ? borrow(EXECUTOR) : NULL, options, OR_NULL(&task));
  if (!settle_task(options, started, &task)) keep(CHAIN, chain);
}

MOVE(push, 8) {
  corepost_inlet *inlet = borrow(INLET), *clone;
  corepost_meta storage;
  switch (below(16)) {
    case 0:
      CALL(inlet_end, inlet);
      break;
    case 1:
      if (CALL(inlet_clone, inlet, OR_NULL(&clone))) keep(INLET, clone);
      break;
    case 2:
      CALL(inlet_push_idle, inlet, ONE_IN(2), timeout());
      break;
    case 3:
    case 4:
      CALL(inlet_push_watermark, inlet, event_time(), timeout());
      break;
    case 5:
    case 6:
    case 7:
      CALL(inlet_push_object, inlet, borrow(OBJECT), meta(&storage), number(9), timeout());
      break;
    default:
      CALL(inlet_push, inlet, OR_NULL(zeroes), byte_count(), meta(&storage), number(9), timeout());
  }
}

MOVE(use_stream, 3) {
  corepost_stream *stream = borrow(STREAM), *clone;
  corepost_stream_counters counters;
  CALL(stream_resume, stream);
  CALL(stream_read_counters, stream, OR_NULL(&counters), struct_size(sizeof counters));
  if (ONE_IN(6)) CALL(stream_stop, stream);
  if (ONE_IN(6)) CALL(control_flush, corepost_stream_control(stream), timeout());
  if (ONE_IN(12)) CALL(control_close, corepost_stream_control(stream));
  if (ONE_IN(6) && CALL(stream_clone, stream, OR_NULL(&clone))) keep(STREAM, clone);
}
