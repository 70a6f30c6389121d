// Steering a loop: Control and Signal from any thread, and Context from inside it.

#ifndef COREPOST_CONTEXT_HPP
#define COREPOST_CONTEXT_HPP

#include "detail.hpp"
#include "duration.hpp"
#include "metrics.hpp"

namespace corepost {

template <class State>
class Sender;
template <class State>
class Context;
class Signal;

/// Steers a mailbox however full it is. It is valid as long as what it came from. Any thread.
class Control {
 public:
  explicit Control(const corepost_control *control) noexcept : control_(control) {}
  const corepost_control *native() const noexcept { return control_; }

  /// Resumes the default action.
  void resume() const noexcept { corepost_control_resume(control_); }
  /// Ends the loop for good. Mail stays queued.
  void finish() const noexcept { corepost_control_finish(control_); }
  /// Refuses posts. A loop with no default action then runs what is queued, and ends.
  void quiesce() const noexcept { corepost_control_quiesce(control_); }
  /// Refuses posts, and has the owner release queued mail unrun.
  void close() const noexcept { corepost_control_close(control_); }
  /// Has the owner look again at its clock, or at the condition that it waits for.
  void wake() const noexcept { corepost_control_wake(control_); }

  /// Waits until every mail posted before this call has run.
  Status flush(Duration timeout = forever) const noexcept {
    return Status::of(corepost_control_flush(control_, timeout.ns()));
  }

  /// The same without blocking: the loop of `context` calls `done` with a Status, as for
  /// Future::then().
  template <class State, class F>
  Result<Signal> on_flush(Context<State> context, F done) const;

  corepost_lifecycle lifecycle() const noexcept { return corepost_control_lifecycle(control_); }
  bool is_owner() const noexcept { return corepost_control_is_owner(control_); }

  corepost_mailbox_stats stats() const noexcept {
    corepost_mailbox_stats stats{};
    corepost_control_stats(control_, &stats, sizeof stats);
    return stats;
  }

  /// The measurements of the mailbox and its feeds, and of the chain that it serves, if any.
  Result<Metrics> metrics() const {
    return detail::fetch<Metrics>(corepost_control_metrics, control_);
  }

 private:
  const corepost_control *control_;
};

namespace detail {

/// What a callback gets beside its state: a Context, or for an operator its Output.
template <class State, class = void>
struct View {
  using Type = Context<State>;
};
template <class State>
struct View<State, std::void_t<typename State::CorepostView>> {
  using Type = typename State::CorepostView;
};

/// The normal class, or the only one.
inline std::uint32_t usual_class(Control control) noexcept {
  return control.stats().class_count > COREPOST_NORMAL ? COREPOST_NORMAL : 0;
}

}  // namespace detail

/// Raises a callback that was registered with Context::signal(). Any thread.
class Signal : public detail::Owner<corepost_signal, corepost_signal_free> {
 public:
  using Owner::Owner;

  /// Has the owner call it ahead of any mail. Raises coalesce, and need no room.
  void raise() const noexcept { corepost_signal_raise(native()); }
  /// Has the owner destroy the callback, which is then no longer called. Destroying the handle
  /// does not.
  void unregister() const noexcept { corepost_signal_unregister(native()); }
  Result<Signal> clone() const { return detail::fetch<Signal>(corepost_signal_clone, native()); }
};

/// When a timer fires.
class Timer {
 public:
  static Timer after(Duration delay) noexcept { return Timer(delay, false); }
  /// At a time on the mailbox's clock.
  static Timer at(Duration time) noexcept { return Timer(time, true); }
  /// One period from now, and then once a period.
  static Timer every(Duration period) noexcept { return after(period).then_every(period); }

  Timer &then_every(Duration period) noexcept { return timer_.period_ns = period.ns(), *this; }
  /// It may fire in a yield at this floor or below.
  Timer &floor(std::uint32_t floor) noexcept { return timer_.floor = floor, *this; }

  const corepost_timer *native() const noexcept { return &timer_; }

 private:
  Timer(Duration time, bool absolute) noexcept {
    timer_.size = sizeof timer_;
    timer_.time_ns = time.ns();
    timer_.absolute = absolute;
  }

  corepost_timer timer_{};
};

/// A callback's view of the loop that runs it. Owner thread only.
template <class State>
class Context {
 public:
  explicit Context(corepost_context *context) noexcept : context_(context) {}
  corepost_context *native() const noexcept { return context_; }

  /// Stops calling the default action until it is resumed, here or by Control::resume().
  Status suspend() const noexcept { return Status::of(corepost_context_suspend(context_)); }
  Status resume() const noexcept { return Status::of(corepost_context_resume(context_)); }
  /// Has the loop end for good before it runs anything else.
  Status finish() const noexcept { return Status::of(corepost_context_finish(context_)); }
  /// Has the loop return; the next run or step carries on.
  Status pause() const noexcept { return Status::of(corepost_context_pause(context_)); }

  bool is_suspended() const noexcept { return corepost_context_is_suspended(context_); }
  /// A quick look, for a long default action to decide when to return.
  bool has_mail() const noexcept { return corepost_context_has_mail(context_); }
  /// False under a step.
  bool can_wait() const noexcept { return corepost_context_can_wait(context_); }
  /// The time on the mailbox's clock.
  std::chrono::nanoseconds now() const noexcept {
    return Duration::from_ns(corepost_context_now(context_)).chrono();
  }
  Duration next_timer() const noexcept {
    return Duration::from_ns(corepost_context_next_timer(context_));
  }

  Control control() const noexcept { return Control(corepost_context_control(context_)); }
  Result<Sender<State>> sender(std::uint32_t class_index) const {
    return detail::fetch<Sender<State>>(corepost_context_sender, context_, class_index);
  }
  /// A sender to the normal class, or to the only one.
  Result<Sender<State>> sender() const { return sender(detail::usual_class(control())); }

  /// Runs one thing whose floor is at least `floor`, and says whether there was one.
  Result<bool> try_yield(std::uint32_t floor = 0) const {
    return detail::fetch<bool, bool>(corepost_context_try_yield, context_, floor);
  }
  /// The same, but waits until something has run.
  Status yield(std::uint32_t floor = 0) const noexcept {
    return Status::of(corepost_context_yield(context_, floor));
  }

  /// Waits, running nothing, until `condition()` holds. Whoever makes it hold calls
  /// Control::wake().
  template <class F>
  Status wait_until(F condition) const {
    Status thrown;
    auto settled = [&]() noexcept {
      bool holds = true;
      thrown = Status::of(detail::guarded([&] { holds = static_cast<bool>(condition()); }));
      return holds;
    };
    auto look = [](void *user) { return (*static_cast<decltype(settled) *>(user))(); };
    Status waited = Status::of(corepost_context_wait_until(context_, look, &settled));
    return thrown ? waited : thrown;
  }

  /// Registers a callback until it is unregistered or the mailbox closes. It may run in a yield at
  /// `floor` or below.
  template <class F>
  Result<Signal> signal(F callback, std::uint32_t floor = 0) const {
    return detail::hand_over(detail::boxed(std::move(callback)), [&](void *user, auto release) {
      return detail::fetch<Signal>(corepost_context_signal, context_, floor, run<F>, user, release);
    });
  }

  /// Calls `callback` when `timer` says, and returns the timer's id.
  template <class F>
  Result<std::uint64_t> schedule(const Timer &timer, F callback) const {
    return detail::hand_over(detail::boxed(std::move(callback)), [&](void *user, auto release) {
      return detail::fetch<std::uint64_t, std::uint64_t>(corepost_context_schedule, context_,
                                                         timer.native(), run<F>, user, release);
    });
  }

  Status cancel_timer(std::uint64_t id) const noexcept {
    return Status::of(corepost_context_cancel_timer(context_, id));
  }

  /// Has a mailbox call `hook` after each batch, and after the last mail of a graceful stop.
  template <class F>
  Status on_batch_end(F hook) const {
    return keep(std::move(hook), corepost_context_on_batch_end);
  }
  /// Has a mailbox call `hook` when it has run out of work, before it waits.
  template <class F>
  Status on_idle(F hook) const {
    return keep(std::move(hook), corepost_context_on_idle);
  }

  /// Calls `callback` between mails for as long as `fd` is COREPOST_READABLE, or COREPOST_WRITABLE.
  /// Make `fd` non-blocking, and unwatch it before you close it.
  template <class F>
  Status watch(int fd, corepost_readiness readiness, F callback) const {
    return keep(std::move(callback), corepost_context_watch, fd, readiness);
  }
  Status unwatch(int fd, corepost_readiness readiness) const noexcept {
    return Status::of(corepost_context_unwatch(context_, fd, readiness));
  }

  /// The corepost_callback_fn that calls the `F` at `user`.
  template <class F>
  static corepost_status run(corepost_context *native, void *state, void *user) noexcept {
    using View = typename detail::View<State>::Type;
    const auto call = [&](View &view) {
      return detail::guarded([&]() -> decltype(auto) {
        return detail::call_with_some(*static_cast<F *>(user), *static_cast<State *>(state), view);
      });
    };
    if constexpr (std::is_same_v<View, Context>) {
      View context(native);
      return call(context);
    } else {
      View out(native, state, nullptr);
      const corepost_status status = call(out);
      return out.status() ? status : out.status().pass_on();
    }
  }

 private:
  template <class F, class Function, class... Arguments>
  Status keep(F callback, Function function, Arguments... arguments) const {
    return detail::hand_over(detail::boxed(std::move(callback)), [&](void *user, auto release) {
      return Status::of(function(context_, arguments..., run<F>, user, release));
    });
  }

  corepost_context *context_;
};

namespace detail {

/// Calls a handler that takes (State &, value) or (State &, Context &, value), with what `make`
/// makes.
template <class State, class F, class Make>
corepost_status run_with(corepost_context *context, void *state, F &handler, Make make) noexcept {
  using Beside = typename View<State>::Type;
  auto call = [&](State &target, Beside &beside) -> decltype(auto) {
    auto value = make();
    using Value = decltype(value);
    // As an lvalue only for a handler that cannot take it otherwise.
    if constexpr (std::is_invocable_v<F &, State &, Beside &, Value>) {
      return handler(target, beside, std::move(value));
    } else if constexpr (std::is_invocable_v<F &, State &, Value>) {
      return handler(target, std::move(value));
    } else {
      return handler(target, value);
    }
  };
  return Context<State>::template run<decltype(call)>(context, state, &call);
}

inline Status status_in(corepost_status status, void *) noexcept { return Status::of(status); }

/// Has `enlist` register a corepost_done_fn, which calls `done` with what `read` makes of the
/// ending.
template <class State, auto read, class F, class Enlist>
Result<Signal> listen(F done, Enlist enlist) {
  corepost_done_fn tell = [](corepost_context *context, void *state, void *user,
                             corepost_status status, void *payload, std::size_t) noexcept {
    return run_with<State>(context, state, *static_cast<F *>(user),
                           [&] { return read(status, payload); });
  };
  corepost_signal *signal = nullptr;
  Status status = hand_over(boxed(std::move(done)), [&](void *user, auto release) {
    return enlist(tell, user, release, &signal);
  });
  if (!status) return status;
  return {std::in_place, Signal(signal)};
}

/// The same for one of the corepost_context_on_ functions that bring no payload.
template <class State, class F, class Function, class... Arguments>
Result<Signal> listen_for(Context<State> context, F done, Function function,
                          Arguments... arguments) {
  return listen<State, status_in>(std::move(done), [&](auto... listener) {
    return Status::of(function(context.native(), arguments..., listener...));
  });
}

}  // namespace detail

template <class State, class F>
Result<Signal> Control::on_flush(Context<State> context, F done) const {
  return detail::listen_for(context, std::move(done), corepost_context_on_flush, control_);
}

}  // namespace corepost

#endif
