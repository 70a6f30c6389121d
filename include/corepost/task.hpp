// Named, pinned threads, and the executor that gives them slots.

#ifndef COREPOST_TASK_HPP
#define COREPOST_TASK_HPP

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "context.hpp"
#include "watchdog.hpp"

namespace corepost {

class Executor;
class TaskOptions;

/// One thread and its state machine. Any thread may use it.
///
/// The one that starting a task returns is like std::jthread: its destructor stops the task and
/// waits for it. If an exception is the cause, it cancels the task first, so that no half-done work
/// is finished. Call join() first to hear of a failure.
class Task {
 public:
  Task() noexcept = default;
  /// Takes the handle over, with the duty to stop and join.
  explicit Task(corepost_task *task) noexcept : task_(task, End{Duty::join, {}}) {}
  /// For a handle that stays somebody else's.
  static Task borrow(const corepost_task *task) noexcept {
    return Task(const_cast<corepost_task *>(task), Duty::none);
  }
  corepost_task *native() const noexcept { return task_.get(); }

  /// Starts a task that calls `body(Environment &)` once, in a slot of `executor` if there is one.
  template <class F>
  static Result<Task> spawn(const TaskOptions &options, F body, const Executor *executor = nullptr);

  /// Asks for a graceful end: every mail whose post succeeded still runs.
  void stop() const noexcept { corepost_task_stop(native()); }
  /// Asks for an end at once: queued mail is released unrun.
  void cancel() const noexcept { corepost_task_cancel(native()); }
  /// Like cancel(), but the task fails with this message.
  void fail(const std::string &why) const noexcept { corepost_task_fail(native(), why.c_str()); }

  /// Waits for the end. Errors: the task's first failure, with its text; CANCELLED; TIMED_OUT.
  Status join(Duration timeout = forever) const noexcept {
    return Status::of(corepost_task_join(native(), timeout.ns()));
  }

  /// Lets go of the task, which carries on.
  void detach() noexcept {
    if (task_.get_deleter().duty == Duty::join) task_.get_deleter().duty = Duty::free;
    task_.reset();
  }

  /// Another handle, whose destructor leaves the task alone.
  Result<Task> share() const {
    auto shared = detail::fetch<Task>(corepost_task_clone, native());
    if (shared) shared->task_.get_deleter().duty = Duty::free;
    return shared;
  }

  /// The first failure so far, or ok.
  Status failure() const noexcept { return Status::of(corepost_task_failure(native())); }
  corepost_task_state state() const noexcept { return corepost_task_get_state(native()); }
  bool has_ended() const noexcept { return corepost_task_has_ended(native()); }
  /// How long ago it was cancelled or failed, if it has still not cleaned up; otherwise zero.
  std::chrono::nanoseconds ignoring_cancel_for() const noexcept {
    return Duration::from_ns(corepost_task_ignoring_cancel_ns(native())).chrono();
  }
  std::string_view name() const noexcept { return task_ ? corepost_task_name(native()) : ""; }
  /// Or COREPOST_ANY_CORE.
  std::int64_t core() const noexcept { return corepost_task_core(native()); }

  /// The measurements of its mailbox and its chain, which stay after its end.
  Result<Metrics> metrics() const {
    return detail::fetch<Metrics>(corepost_task_metrics, native());
  }

  bool operator==(const Task &other) const noexcept {
    return corepost_task_equals(native(), other.native());
  }
  bool operator!=(const Task &other) const noexcept { return !(*this == other); }

 private:
  enum class Duty { none, free, join };

  struct End {
    void operator()(corepost_task *task) const noexcept {
      if (duty == Duty::join && !corepost_task_has_ended(task)) {
        if (unwinding) corepost_task_cancel(task);
        corepost_task_stop(task);
        corepost_task_join(task, COREPOST_FOREVER);
      }
      if (duty != Duty::none) corepost_task_free(task);
    }
    Duty duty;
    detail::Unwinding unwinding;
  };

  Task(corepost_task *task, Duty duty) noexcept : task_(task, End{duty, {}}) {}

  std::unique_ptr<corepost_task, End> task_{nullptr, End{Duty::none, {}}};
};

/// Stops tasks so that nothing which they send each other is refused, and waits for their end.
///
/// Errors: the first task's failure; TIMED_OUT, after which each task has had a plain stop.
inline Status stop_together(const std::vector<std::reference_wrapper<const Task>> &tasks,
                            Duration timeout = forever) {
  std::vector<corepost_task *> handles;
  for (const Task &task : tasks) handles.push_back(task.native());
  return Status::of(corepost_task_stop_together(handles.data(), handles.size(), timeout.ns()));
}

namespace detail {

/// A shared handle to each task that `each` visits.
template <class Each, class Native>
Result<std::vector<Task>> share_tasks(Each each, const Native *handle) {
  std::vector<Task> tasks;
  auto keep = [&](const corepost_task *task) {
    auto shared = Task::borrow(task).share();
    if (shared) tasks.push_back(std::move(shared).value());
    return shared.status();
  };
  Status status = walk<const corepost_task *>(each, handle, keep);
  if (!status) return status;
  return {std::in_place, std::move(tasks)};
}

}  // namespace detail

/// What a task's function gets, for its own thread only.
class Environment {
 public:
  const Task &task() const noexcept { return task_; }
  /// That of Executor::submit(), and otherwise empty.
  std::string_view argument() const noexcept { return argument_; }

  /// Moves the task from INITIALIZING to RUNNING.
  void running() const noexcept { corepost_task_running(task_.native()); }
  /// Has a cancel close this mailbox, and a stop finish its loop once the accepted mail has run.
  void attach(Control control) const noexcept {
    corepost_task_attach(task_.native(), control.native());
  }

  bool is_cancelled() const noexcept { return corepost_task_is_cancelled(task_.native()); }
  bool is_stop_requested() const noexcept {
    return corepost_task_is_stop_requested(task_.native());
  }
  /// Either of the two.
  bool should_end() const noexcept { return is_cancelled() || is_stop_requested(); }

  /// The corepost_invoke_fn that calls the `F` at `user`.
  template <class F>
  static corepost_status run(const corepost_task *task, void *user, const void *argument,
                             std::size_t size) noexcept {
    Environment environment(task, {static_cast<const char *>(argument), size});
    return detail::guarded([&] { return (*static_cast<F *>(user))(environment); });
  }

 private:
  Environment(const corepost_task *task, std::string_view argument) noexcept
      : task_(Task::borrow(task)), argument_(argument) {}

  Task task_;
  std::string_view argument_;
};

/// The options of a task. Each task that is started with them gets a copy of the callbacks.
class TaskOptions {
 public:
  TaskOptions() noexcept { corepost_task_options_init(&options_, sizeof options_); }
  /// Linux shows the first 15 bytes as the thread's name.
  explicit TaskOptions(std::string name) : TaskOptions() { name_ = std::move(name); }

  /// Pins the thread before any callback runs.
  TaskOptions &core(std::int64_t core) noexcept { return options_.core = core, *this; }
  TaskOptions &stack_size(std::size_t bytes) noexcept { return options_.stack_size = bytes, *this; }
  /// Has the thread block exactly these signals. By default it blocks all but those of its own
  /// faults and a profiler's.
  TaskOptions &blocked_signals(std::vector<int> signals) noexcept {
    return blocked_signals_ = std::move(signals), *this;
  }

  /// Has `it` look at the task. It must still exist when the task is started.
  TaskOptions &watchdog(const Watchdog &it) noexcept {
    return options_.watchdog = it.native(), *this;
  }

  /// Calls `hook()` on the thread once it is pinned. If that fails, the task does not start.
  template <class F>
  TaskOptions &on_start(F hook) {
    hooks_.start = [hook = std::move(hook)]() mutable { return detail::guarded(hook); };
    return *this;
  }

  /// Tells `listener` of each state, on the task's thread. An exception fails the task, unless its
  /// outcome is decided.
  TaskOptions &on_state(std::function<void(const Task &, corepost_task_state)> listener) {
    hooks_.state = std::move(listener);
    return *this;
  }

  /// Lends `start` the C struct, whose callbacks are the library's if it succeeds.
  template <class Start>
  auto with_native(Start start) const {
    return detail::hand_over(detail::boxed(hooks_), [&](void *user, auto release) {
      corepost_task_options options = options_;
      if (!name_.empty()) options.name = name_.c_str();
      if (blocked_signals_) {
        static constexpr int none = 0;  // An empty vector's pointer may be null.
        options.blocked_signals = blocked_signals_->empty() ? &none : blocked_signals_->data();
        options.blocked_signal_count = blocked_signals_->size();
      }
      if (hooks_.start) options.on_start = Hooks::on_start;
      if (hooks_.state) options.on_state = Hooks::on_state;
      options.user = user;
      options.release = release;
      return start(&options);
    });
  }

 private:
  struct Hooks {
    static corepost_status on_start(void *user) noexcept {
      return static_cast<Hooks *>(user)->start();
    }

    static void on_state(void *user, const corepost_task *task, corepost_task_state now) noexcept {
      auto tell = [&] { static_cast<Hooks *>(user)->state(Task::borrow(task), now); };
      if (detail::guarded(tell) != COREPOST_OK) corepost_task_fail(task, corepost_last_error());
    }

    std::function<corepost_status()> start;
    std::function<void(const Task &, corepost_task_state)> state;
  };

  corepost_task_options options_;
  std::string name_;
  std::optional<std::vector<int>> blocked_signals_;
  Hooks hooks_;
};

/// Gives each task a slot, and the slot's core if it has one. Its tasks outlive it. Any thread.
class Executor : public detail::Owner<corepost_executor, corepost_executor_free> {
 public:
  using Owner::Owner;

  static Result<Executor> create(std::size_t slots) {
    return detail::fetch<Executor>(corepost_executor_new, nullptr, slots);
  }
  /// One slot for each core, which may be COREPOST_ANY_CORE.
  static Result<Executor> on_cores(const std::vector<std::int64_t> &cores) {
    return detail::fetch<Executor>(corepost_executor_new, cores.data(), cores.size());
  }

  /// Registers `body(Environment &)` under a name. All its tasks share it.
  template <class F>
  Status define(const std::string &name, F body) const {
    return detail::hand_over(detail::boxed(std::move(body)), [&](void *user, auto release) {
      return Status::of(corepost_executor_register(native(), name.c_str(),
                                                   Environment::run<const F>, user, release));
    });
  }

  /// Starts a task that runs the function registered as `name`, with a copy of `argument`.
  Result<Task> submit(const TaskOptions &options, const std::string &name,
                      std::string_view argument = {}) const {
    return options.with_native([&](const corepost_task_options *native_options) {
      return detail::fetch<Task>(corepost_executor_submit, native(), native_options, name.c_str(),
                                 argument.data(), argument.size());
    });
  }

  /// A shared handle to each task that holds a slot.
  Result<std::vector<Task>> tasks() const {
    return detail::share_tasks(corepost_executor_each_task, native());
  }

  std::size_t slots() const noexcept { return corepost_executor_slots(native()); }
  std::size_t free_slots() const noexcept { return corepost_executor_free_slots(native()); }

  /// Refuses further tasks, cancels those it has, and waits for them to end.
  Status shutdown(Duration timeout = forever) const noexcept {
    return Status::of(corepost_executor_shutdown(native(), timeout.ns()));
  }
};

template <class F>
Result<Task> Task::spawn(const TaskOptions &options, F body, const Executor *executor) {
  return options.with_native([&](const corepost_task_options *native_options) {
    return detail::hand_over(detail::boxed(std::move(body)), [&](void *user, auto release) {
      return detail::fetch<Task>(corepost_task_spawn, executor ? executor->native() : nullptr,
                                 native_options, Environment::run<F>, user, release);
    });
  });
}

/// The cores on which an unpinned task started from this thread may run, in rising order.
inline Result<std::vector<std::int64_t>> allowed_cores() {
  for (std::vector<std::int64_t> cores;;) {
    auto count =
        detail::fetch<std::size_t, std::size_t>(corepost_allowed_cores, cores.data(), cores.size());
    if (!count) return count.status();
    const bool fitted = count.value() <= cores.size();
    cores.resize(count.value());
    if (fitted) return {std::in_place, std::move(cores)};
  }
}

/// States the cores for every unpinned task from now on. An empty list goes back to the default.
inline Status set_allowed_cores(const std::vector<std::int64_t> &cores) noexcept {
  return Status::of(corepost_set_allowed_cores(cores.data(), cores.size()));
}

/// For a host that runs a mailbox on a thread of its own.
inline Status pin_current_thread(std::int64_t core) noexcept {
  return Status::of(corepost_pin_current_thread(core));
}

}  // namespace corepost

#endif
