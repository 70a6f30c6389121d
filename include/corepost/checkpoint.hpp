// Saving state, and reading it back.

#ifndef COREPOST_CHECKPOINT_HPP
#define COREPOST_CHECKPOINT_HPP

#include <string_view>

#include "detail.hpp"
#include "duration.hpp"

namespace corepost {

namespace detail {

inline std::string_view view(const void *data, std::size_t size) noexcept {
  return {static_cast<const char *>(data), size};
}

/// The bytes that `lend` lends, or none.
template <class Native>
std::string_view lent_bytes(corepost_status (*lend)(const Native *, const void **, std::size_t *),
                            const Native *handle) noexcept {
  const void *data = nullptr;
  std::size_t size = 0;
  if (handle) lend(handle, &data, &size);
  return view(data, size);
}

/// The C form of `write(std::string_view)`.
template <class F>
corepost_status write_with(void *write, const void *data, std::size_t size) noexcept {
  return guarded([&] { return (*static_cast<F *>(write))(view(data, size)); });
}

}  // namespace detail

/// What one subtask of one operator saved, borrowed. It is false if there is nothing to restore.
class Snapshot {
 public:
  explicit Snapshot(const corepost_snapshot *snapshot) noexcept : snapshot_(snapshot) {}
  const corepost_snapshot *native() const noexcept { return snapshot_; }
  explicit operator bool() const noexcept { return snapshot_ != nullptr; }

  /// The plain state.
  std::string_view state() const noexcept {
    return detail::lent_bytes(corepost_snapshot_state, snapshot_);
  }

  /// Calls `visit(key_group, bytes)` for each key group that has state.
  template <class F>
  Status each_key_group(F visit) const {
    auto each = [](void *user, std::uint32_t group, const void *data, std::size_t size) noexcept {
      return detail::guarded(
          [&] { return (*static_cast<F *>(user))(group, detail::view(data, size)); });
    };
    if (!snapshot_) return {};
    return Status::of(corepost_snapshot_each_key_group(snapshot_, each, std::addressof(visit)));
  }

  /// For an inlet, that of the last record processed; or COREPOST_NO_POSITION.
  std::uint64_t position() const noexcept { return corepost_snapshot_position(snapshot_); }

 private:
  const corepost_snapshot *snapshot_;
};

/// Where an operator saves its state for one checkpoint. One caller.
class SnapshotWriter
    : public detail::Owner<corepost_snapshot_writer, corepost_snapshot_writer_free> {
 public:
  using Owner::Owner;

  std::uint64_t checkpoint() const noexcept {
    return corepost_snapshot_writer_checkpoint(native());
  }

  /// Appends to the plain state, which can be restored only at the same parallelism.
  Status append(std::string_view bytes) const noexcept {
    return Status::of(corepost_snapshot_writer_append(native(), bytes.data(), bytes.size()));
  }
  /// Appends to the state of a key group, which can be restored at any parallelism.
  Status append_keyed(std::uint32_t key_group, std::string_view bytes) const noexcept {
    return Status::of(
        corepost_snapshot_writer_append_keyed(native(), key_group, bytes.data(), bytes.size()));
  }

  /// A writer to finish later, on any thread. Destroying it unfinished declines the checkpoint.
  Result<SnapshotWriter> defer() const {
    return detail::fetch<SnapshotWriter>(corepost_snapshot_writer_defer, native());
  }
  Status finish() const noexcept { return Status::of(corepost_snapshot_writer_finish(native())); }
  /// Gives the checkpoint up. The job carries on.
  Status decline(const std::string &why) const noexcept {
    return Status::of(corepost_snapshot_writer_decline(native(), why.c_str()));
  }
};

/// The snapshots of a job's operators at one barrier.
class Checkpoint : public detail::Owner<corepost_checkpoint, corepost_checkpoint_free> {
 public:
  using Owner::Owner;

  /// Errors: BAD_CHECKPOINT.
  static Result<Checkpoint> from_bytes(std::string_view bytes) {
    return detail::fetch<Checkpoint>(corepost_checkpoint_from_bytes, bytes.data(), bytes.size());
  }
  /// For the host to store. They are valid until the checkpoint is changed or destroyed.
  std::string_view bytes() const noexcept {
    return detail::lent_bytes(corepost_checkpoint_bytes, native());
  }

  /// Reads one from `read(char *data, std::size_t capacity)`, which returns how many bytes it has
  /// put there, and 0 only at the end. To fail, it throws or returns a Result<std::size_t>.
  template <class F>
  static Result<Checkpoint> read_from(F read) {
    auto call = [](void *user, void *data, std::size_t capacity, std::size_t *size) noexcept {
      return detail::guarded([&] {
        auto count = (*static_cast<F *>(user))(static_cast<char *>(data), capacity);
        if constexpr (detail::is_answer<decltype(count)>) {
          if (!count) return count.status();
          *size = count.value();
        } else {
          *size = static_cast<std::size_t>(count);
        }
        return Status();
      });
    };
    return detail::fetch<Checkpoint>(corepost_checkpoint_read, +call, std::addressof(read));
  }
  /// Gives `write(std::string_view)` its bytes, a few at a time.
  template <class F>
  Status write_to(F write) const {
    return Status::of(
        corepost_checkpoint_write(native(), detail::write_with<F>, std::addressof(write)));
  }

  std::uint64_t id() const noexcept { return corepost_checkpoint_id(native()); }
  std::uint32_t max_parallelism() const noexcept {
    return corepost_checkpoint_max_parallelism(native());
  }

  /// What one subtask of an operator or inlet saved, valid as long as the bytes are.
  Result<Snapshot> snapshot(const std::string &name, std::size_t subtask = 0) const {
    return detail::fetch<Snapshot>(corepost_checkpoint_snapshot, native(), name.c_str(), subtask);
  }
  /// Drops an operator's state on purpose, so that a job without it can restore the rest.
  Status remove(const std::string &name) noexcept {
    return Status::of(corepost_checkpoint_remove(native(), name.c_str()));
  }
  /// Forgets how far event time had come, and keeps all state and timers.
  Status reset_watermarks() noexcept {
    return Status::of(corepost_checkpoint_reset_watermarks(native()));
  }

  /// Calls `visit(name, parallelism)` for each operator and inlet.
  template <class F>
  Status each_operator(F visit) const {
    return detail::walk<const char *, std::size_t>(corepost_checkpoint_each_operator, native(),
                                                   visit);
  }

  /// For a host that moves key groups by itself: calls `visit(key_group, const Checkpoint &part)`
  /// for each in use, and with COREPOST_NO_KEY_GROUP for plain state and positions.
  template <class F>
  Status split(F visit) const {
    return Status::of(corepost_checkpoint_split(native(), visit_part<F>, std::addressof(visit)));
  }
  /// The same with no copy. This is left empty.
  template <class F>
  Status split_and_free(F visit) {
    return Status::of(
        corepost_checkpoint_split_and_free(release(), visit_part<F>, std::addressof(visit)));
  }
  /// Adds a copy of another part of the same checkpoint.
  Status merge(const Checkpoint &part) noexcept {
    return Status::of(corepost_checkpoint_merge(native(), part.native()));
  }

  Result<Checkpoint> clone() const {
    return detail::fetch<Checkpoint>(corepost_checkpoint_clone, native());
  }

 private:
  template <class F>
  static corepost_status visit_part(void *visit, std::int32_t group,
                                    const corepost_checkpoint *part) noexcept {
    return detail::guarded(
        [&] { return (*static_cast<F *>(visit))(group, *detail::Borrowed<Checkpoint>(part)); });
  }
};

/// A checkpoint that is still being taken. It is handed out once, by wait or write_to. One caller.
class PendingCheckpoint
    : public detail::Owner<corepost_pending_checkpoint, corepost_pending_checkpoint_free> {
 public:
  using Owner::Owner;

  /// Waits until every snapshot is finished, and hands the checkpoint out, once.
  Result<Checkpoint> wait(Duration timeout = forever) {
    return detail::fetch<Checkpoint>(corepost_pending_checkpoint_wait, native(), timeout.ns());
  }
  /// The same, but gives it to `write(std::string_view)` piece by piece, and never holds it whole.
  template <class F>
  Status write_to(F write, Duration timeout = forever) {
    return Status::of(corepost_pending_checkpoint_write(native(), detail::write_with<F>,
                                                        std::addressof(write), timeout.ns()));
  }

  std::uint64_t id() const noexcept { return corepost_pending_checkpoint_id(native()); }
  /// Once it has been handed out: how far an inlet had come, or COREPOST_NO_POSITION.
  std::uint64_t position(const std::string &inlet, std::size_t subtask = 0) const noexcept {
    return corepost_pending_checkpoint_position(native(), inlet.c_str(), subtask);
  }
};

/// A locked directory of checkpoints, for a host that takes them itself. A job needs only
/// JobBuilder::store_in(). One caller.
class CheckpointStore : public detail::Owner<corepost_store, corepost_store_free> {
 public:
  using Owner::Owner;

  /// Errors: WOULD_BLOCK if another store has the lock; SYSTEM.
  static Result<CheckpointStore> open(const std::string &directory, std::size_t keep = 3) {
    return detail::fetch<CheckpointStore>(corepost_store_open, directory.c_str(), keep);
  }
  /// The newest checkpoint. Errors: NOT_FOUND if there is none; BAD_CHECKPOINT; SYSTEM.
  Result<Checkpoint> load() const {
    return detail::fetch<Checkpoint>(corepost_store_load, native());
  }
  /// Stores it for good, and then removes those that are too old.
  Status save(const Checkpoint &checkpoint) noexcept {
    return Status::of(corepost_store_save(native(), checkpoint.native()));
  }
};

/// Takes a job's checkpoints. It may outlive the job. Any thread.
class Coordinator : public detail::Owner<corepost_coordinator, corepost_coordinator_free> {
 public:
  using Owner::Owner;

  /// Takes a checkpoint and waits for it. Store it, and then confirm it.
  Result<Checkpoint> take(Duration timeout = forever) const {
    return detail::fetch<Checkpoint>(corepost_coordinator_take, native(), timeout.ns());
  }
  /// The same, but the tasks halt. To confirm it suspends the job, and to abort it has them go on.
  Result<Checkpoint> take_and_halt(Duration timeout = forever) const {
    return detail::fetch<Checkpoint>(corepost_coordinator_take_and_halt, native(), timeout.ns());
  }
  /// Asks for one that goes to the job's listener or store.
  Status trigger() const noexcept { return Status::of(corepost_coordinator_trigger(native())); }

  /// Says that a checkpoint is stored, or that it will not be.
  Status confirm(std::uint64_t id) const noexcept {
    return Status::of(corepost_coordinator_confirm(native(), id));
  }
  Status abort(std::uint64_t id) const noexcept {
    return Status::of(corepost_coordinator_abort(native(), id));
  }

  Result<Coordinator> clone() const {
    return detail::fetch<Coordinator>(corepost_coordinator_clone, native());
  }
};

}  // namespace corepost

#endif
