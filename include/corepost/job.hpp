// Chains that start, fail and are checkpointed together.

#ifndef COREPOST_JOB_HPP
#define COREPOST_JOB_HPP

#include "chain.hpp"

namespace corepost {

/// The options of a job, which are the fields of the C struct.
struct JobOptions : corepost_job_options {
  JobOptions() noexcept { corepost_job_options_init(this, sizeof(corepost_job_options)); }

  JobOptions &flush_delay(Duration it) noexcept { return flush_delay_ns = it.ns(), *this; }
  JobOptions &checkpoint_every(Duration it) noexcept {
    return checkpoint_every_ns = it.ns(), *this;
  }
  JobOptions &checkpoint_timeout(Duration it) noexcept {
    return checkpoint_timeout_ns = it.ns(), *this;
  }
  JobOptions &drain_time(Duration it) noexcept { return drain_time_ns = it.ns(), *this; }
  JobOptions &max_watermark_drift(Duration it) noexcept {
    return max_watermark_drift_ns = it.ns(), *this;
  }
  /// Has `it` look at each of the job's tasks, for as long as `it` lives.
  JobOptions &watchdog(const Watchdog &it) noexcept {
    return corepost_job_options::watchdog = it.native(), *this;
  }
};

/// A chain's place in a job, with the types that its edges must have.
template <class In, class Out>
struct Vertex {
  std::size_t index;
};

/// A running job. Like a Task, its destructor stops it and waits, or cancels it and waits if an
/// exception is the cause. Any thread.
class Job {
 public:
  Job() noexcept = default;
  /// Takes the handle over, with the duty to stop and join.
  explicit Job(corepost_job *job) noexcept : job_(job) {}
  corepost_job *native() const noexcept { return job_.native(); }

  /// Ends the input of every source and inlet, after which the job finishes as usual.
  void stop() const noexcept { corepost_job_stop(native()); }
  /// Ends the job at a checkpoint, with no last watermark and no `finish`, and returns its id. If
  /// that checkpoint is not confirmed, the error says why and the job carries on.
  Result<std::uint64_t> suspend(Duration timeout = forever) const {
    return detail::fetch<std::uint64_t, std::uint64_t>(corepost_job_suspend, native(),
                                                       timeout.ns());
  }
  void cancel() const noexcept { corepost_job_cancel(native()); }
  /// Waits for the end. Errors: the job's first failure, with its text; CANCELLED; TIMED_OUT.
  Status join(Duration timeout = forever) const noexcept {
    return Status::of(corepost_job_join(native(), timeout.ns()));
  }
  /// Lets go of the job, which carries on.
  void detach() noexcept { corepost_job_free(job_.release()); }

  Coordinator coordinator() const noexcept {
    corepost_coordinator *clone = nullptr;
    corepost_coordinator_clone(corepost_job_coordinator(native()), &clone);
    return Coordinator(clone);
  }

  /// A shared handle to the task whose failure ended the job. Errors: NOT_FOUND.
  Result<Task> failed_task() const {
    corepost_task *task = nullptr;
    if (Status status = Status::of(corepost_job_failed_task(native(), &task)); !status)
      return status;
    const detail::Owner<corepost_task, corepost_task_free> handle(task);
    return Task::borrow(task).share();
  }

  /// A shared handle to each task, in the order of their chains and subtasks.
  Result<std::vector<Task>> tasks() const {
    return detail::share_tasks(corepost_job_each_task, native());
  }

  /// The measurements of all its tasks and of its checkpoints.
  Result<Metrics> metrics() const { return detail::fetch<Metrics>(corepost_job_metrics, native()); }

  /// Its graph in Graphviz's language, with each edge's rate since the last call, and its fullness.
  Result<std::string> graphviz() const {
    std::string text;
    auto append = [&](std::string_view piece) { text += piece; };
    Status status =
        Status::of(corepost_job_graphviz(native(), detail::write_with<decltype(append)>, &append));
    if (!status) return status;
    return {std::in_place, std::move(text)};
  }

  /// A copy of what `key` has in a state of the keyed operator `name`, such as `&Totals::sum`. The
  /// subtask that owns the key answers between two records, so perhaps ahead of the last
  /// checkpoint.
  ///
  /// Errors: those of sender() and of Sender::call(), which has CLOSED once the operator has
  /// finished or the job has ended.
  template <class Op, class V>
  Result<std::optional<V>> query(const std::string &name, const typename Op::CorepostKey &key,
                                 ValueState<V> Op::*state, Duration timeout = forever) const {
    auto read = [state](const Op &op, const typename Op::Key &current) {
      const V *value = (op.*state).get(current);
      return value ? std::optional<V>(*value) : std::nullopt;
    };
    return query<Op>(name, key, read, timeout);
  }

  /// The same for what `question(const Op &, const Op::Key &)` returns. With a timeout it may still
  /// run after the call has returned, so it should capture by value.
  template <class Op, class F,
            class Returned =
                std::decay_t<std::invoke_result_t<F &, const Op &, const typename Op::Key &>>>
  detail::Answer<Returned> query(const std::string &name, const typename Op::CorepostKey &key,
                                 F question, Duration timeout = forever) const {
    using Answer = detail::Answer<Returned>;
    const auto owner = sender<Op>(name, key);
    if (!owner) return owner.status();
    auto ask = [key, question = std::move(question)](Op &op, auto &out) mutable -> Answer {
      std::optional<Answer> answer;
      Op::with_key(key, out, [&](const typename Op::Key &current) {
        if constexpr (std::is_void_v<Returned>) {
          question(std::as_const(op), current), answer.emplace();
        } else if constexpr (detail::is_answer<Returned>) {
          answer.emplace(question(std::as_const(op), current));
        } else {
          answer.emplace(std::in_place, question(std::as_const(op), current));
        }
      });
      return out.status() ? std::move(*answer) : Answer(out.status());
    };
    return owner->call(std::move(ask), timeout);
  }

  /// A sender to the keyed operator of this name and type, in the subtask that owns `key`.
  ///
  /// Errors: NOT_FOUND; FAILED if the operator is of another type.
  template <class Op>
  Result<Sender<Op>> sender(const std::string &name, const typename Op::CorepostKey &key) const {
    if (Status fits = detail::check_type<Op>(operator_types_, name); !fits) return fits;
    return detail::fetch<Sender<Op>>(corepost_job_sender, native(), name.c_str(),
                                     detail::hash_of(key));
  }

  /// One subtask of one chain, for its counters.
  template <class In, class Out>
  Result<Stream> stream(Vertex<In, Out> chain, std::size_t subtask = 0) const {
    return detail::fetch<Stream>(corepost_job_stream, native(), chain.index, subtask);
  }

 private:
  friend class JobBuilder;

  static corepost_status end(corepost_job *job) noexcept {
    corepost_job_stop(job);
    corepost_job_join(job, COREPOST_FOREVER);
    return corepost_job_free(job);
  }

  static corepost_status abandon(corepost_job *job) noexcept {
    corepost_job_cancel(job);
    corepost_job_join(job, COREPOST_FOREVER);
    return corepost_job_free(job);
  }

  detail::WorkOwner<corepost_job, end, abandon> job_;
  detail::OperatorTypes operator_types_;
};

/// A job whose subtasks the host runs or steps on threads of its own.
struct HostedJob {
  /// In the order of their chains and subtasks. If one fails, the host closes the others.
  std::vector<Chain<void, void>> chains;
  Coordinator coordinator;
};

/// An acyclic graph of chains, each with a parallelism. One caller.
class JobBuilder : public detail::Owner<corepost_job_builder, corepost_job_builder_free> {
 public:
  using Owner::Owner;

  static Result<JobBuilder> create(const JobOptions &options = {}) {
    return detail::fetch<JobBuilder>(corepost_job_builder_new, &options);
  }

  /// Adds a chain that has one subtask.
  template <class In, class Out>
  Result<Vertex<In, Out>> add(const std::string &name, Chain<In, Out> chain) {
    return add(name, 1, [&](std::size_t) { return std::move(chain); });
  }

  /// Adds a chain of which `make(subtask)` makes each parallel copy.
  template <class F>
  auto add(const std::string &name, std::size_t parallelism, F make) {
    std::vector<decltype(make(parallelism))> copies;
    while (copies.size() < parallelism) copies.push_back(make(copies.size()));
    return add_copies(name, copies);
  }

  /// Adds an edge, such as COREPOST_EDGE_BY_KEY, as the next output of `from` and input of `to`.
  template <class T, class Before, class After>
  Status connect(Vertex<Before, Outputs<T>> from, Vertex<T, After> to, corepost_edge edge) {
    if (!fits(from) || !fits(to)) return Status::failure("a vertex is from another job");
    return Status::of(corepost_job_builder_connect(native(), from.index, to.index, edge));
  }

  /// Adds an edge for what any operator of `from` emits to `side`. It cannot go by key, as nothing
  /// has said what the key of such a record is.
  template <class T, class Before, class Main, class After>
  Status connect_side(Vertex<Before, Outputs<Main>> from, SideOutput<T> side, Vertex<T, After> to,
                      corepost_edge edge) {
    if (!fits(from) || !fits(to)) return Status::failure("a vertex is from another job");
    return Status::of(
        corepost_job_builder_connect_side(native(), from.index, side.name(), to.index, edge));
  }

  /// Sets the options of one subtask's thread, all but its name.
  template <class In, class Out>
  Status set_task_options(Vertex<In, Out> chain, std::size_t subtask, const TaskOptions &options) {
    return options.with_native([&](const corepost_task_options *native_options) {
      return Status::of(
          corepost_job_builder_set_task_options(native(), chain.index, subtask, native_options));
    });
  }

  /// Has the job start from a copy of `checkpoint`. The submit checks that it fits.
  Status restore(const Checkpoint &checkpoint) noexcept {
    return Status::of(corepost_job_builder_restore(native(), checkpoint.native()));
  }
  /// The same with no copy. `checkpoint` is left empty. If it is empty already, the job starts
  /// afresh.
  Status restore(Checkpoint &&checkpoint) noexcept {
    if (!checkpoint.native()) return restore(std::as_const(checkpoint));
    return Status::of(corepost_job_builder_restore_and_free(native(), checkpoint.release()));
  }
  /// The id of the checkpoint that the job will start from, or 0 if it starts afresh.
  std::uint64_t restored_id() const noexcept { return corepost_job_builder_restored_id(native()); }
  /// Has that checkpoint forget how far event time had come, and keep all state and timers.
  Status reset_watermarks() noexcept {
    return Status::of(corepost_job_builder_reset_watermarks(native()));
  }
  /// What one subtask of an operator or inlet saved in it, until this builder's next change.
  Result<Snapshot> restored(const std::string &name, std::size_t subtask = 0) const {
    return detail::fetch<Snapshot>(corepost_job_builder_restored, native(), name.c_str(), subtask);
  }

  /// Has the job keep its last `keep` checkpoints in `directory`, and start from the newest there.
  /// Errors: WOULD_BLOCK if another store has its lock; BAD_CHECKPOINT; SYSTEM.
  Status store_in(const std::string &directory, std::size_t keep = 3) noexcept {
    return Status::of(corepost_job_builder_store_in(native(), directory.c_str(), keep));
  }

  /// Has `store(PendingCheckpoint &)` write each checkpoint out, on a thread of its own. It returns
  /// once that is safe. The checkpoint is then confirmed, or after a failure aborted.
  template <class F>
  Status store_with(F store) {
    auto call = [](void *user, corepost_pending_checkpoint *borrowed) noexcept {
      PendingCheckpoint pending(borrowed);
      const auto status = detail::guarded([&] { return (*static_cast<F *>(user))(pending); });
      pending.release();
      return status;
    };
    return detail::hand_over(detail::boxed(std::move(store)), [&](void *user, auto release) {
      return Status::of(corepost_job_builder_store_with(native(), call, user, release));
    });
  }

  /// Calls `listener(const Status &, const PendingCheckpoint &)` on the store's thread, with each
  /// checkpoint that has been stored and confirmed, or with why one was not and an empty handle. If
  /// the listener fails, so does the job.
  template <class F>
  Status on_stored(F listener) {
    auto tell = [](void *user, corepost_status status,
                   const corepost_pending_checkpoint *stored) noexcept {
      const Status why = Status::of(status);
      return detail::guarded([&] {
        return (*static_cast<F *>(user))(why, *detail::Borrowed<PendingCheckpoint>(stored));
      });
    };
    return detail::hand_over(detail::boxed(std::move(listener)), [&](void *user, auto release) {
      return Status::of(corepost_job_builder_on_stored(native(), tell, user, release));
    });
  }

  /// Calls `listener(const Result<Checkpoint> &, const Coordinator &)`, on a thread of its own,
  /// with each periodic, triggered and final checkpoint or with why none was taken. To answer
  /// later, clone both. The job then ends only once the final one is confirmed. If the listener
  /// fails, so does the job.
  template <class F>
  Status on_checkpoint(F listener) {
    auto tell = [](void *user, const corepost_coordinator *coordinator, corepost_status status,
                   const corepost_checkpoint *borrowed) noexcept {
      Result<Checkpoint> taken = Status::of(status);
      if (borrowed)
        taken = {std::in_place, Checkpoint(const_cast<corepost_checkpoint *>(borrowed))};
      status = detail::guarded([&] {
        return (*static_cast<F *>(user))(std::as_const(taken),
                                         *detail::Borrowed<Coordinator>(coordinator));
      });
      if (taken) taken->release();
      return status;
    };
    return detail::hand_over(detail::boxed(std::move(listener)), [&](void *user, auto release) {
      return Status::of(corepost_job_builder_on_checkpoint(native(), tell, user, release));
    });
  }

  /// Starts every task in a slot of `executor`, or none. This object is empty if the call succeeds.
  Result<Job> submit(const Executor &executor) {
    auto job = detail::fetch<Job>(corepost_job_builder_submit, native(), executor.native());
    if (job) release(), job->operator_types_ = std::move(operator_types_);
    return job;
  }

  /// Instead of submitting the job, connects its subtasks and hands them back. Make senders first.
  /// This object is empty if the call succeeds.
  Result<HostedJob> take_chains() {
    std::size_t count = 0;
    for (const auto &chain : chains_) count += chain.second.parallelism;
    std::vector<corepost_chain *> handles(count);
    HostedJob job;
    job.chains.reserve(count);
    auto coordinator = detail::fetch<Coordinator>(corepost_job_builder_take_chains, native(),
                                                  handles.data(), count);
    if (!coordinator) return coordinator.status();
    release();
    job.coordinator = std::move(coordinator).value();
    for (corepost_chain *handle : handles) job.chains.emplace_back(detail::ChainParts(handle));
    return {std::in_place, std::move(job)};
  }

 private:
  template <class>
  friend class Flow;

  struct Added {
    const char *type;
    std::size_t parallelism;
  };

  /// False if the chain at its index has other types.
  template <class In, class Out>
  bool fits(Vertex<In, Out> vertex) const {
    const auto known = chains_.find(vertex.index);
    return known == chains_.end() || known->second.type == &detail::type_mark<Vertex<In, Out>>;
  }

  template <class In, class Out>
  Result<Vertex<In, Out>> add_copies(const std::string &name, std::vector<Chain<In, Out>> &copies) {
    std::vector<corepost_chain *> handles;
    for (const auto &copy : copies) {
      if (!copy.status()) return copy.status();
      handles.push_back(copy.native());
    }
    auto index = detail::fetch<std::size_t, std::size_t>(
        corepost_job_builder_add_chain, native(), name.c_str(), handles.data(), handles.size());
    if (!index) return index.status();
    for (auto &copy : copies) copy.release(), operator_types_.merge(copy.parts_.operator_types);
    chains_[index.value()] = {&detail::type_mark<Vertex<In, Out>>, copies.size()};
    return {std::in_place, {index.value()}};
  }

  std::map<std::size_t, Added> chains_;
  detail::OperatorTypes operator_types_;
};

}  // namespace corepost

#endif
