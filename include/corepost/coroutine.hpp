// Coroutines that a task runs on its own thread, between mails. This header needs C++20, and
// corepost.hpp does not include it.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Inside a Coroutine, `co_await` takes a Future, another Coroutine, or what the functions in
// corepost::async return. None blocks the thread, so other mail may run at each. A coroutine
// gives way after about 32 of them, even if none has to wait.
//
// A coroutine outlives the call that started it. So pass it values, or references to what lasts as
// long, such as the task's state; a lambda's captures do not last.
//
// GCC before 13 destroys twice what a lambda captures, or an aggregate holds, if that is made
// inside a co_await expression. Make it in a statement of its own. The library's calls refuse to
// compile otherwise, but a call of your own coroutine cannot be checked.

#ifndef COREPOST_COROUTINE_HPP
#define COREPOST_COROUTINE_HPP

#include <coroutine>

#include "../corepost.hpp"

namespace corepost {

template <class T = void>
class Coroutine;

namespace detail {

/// A spawned coroutine with those that it is awaiting. Each wait that is registered holds a count,
/// so a close, which releases the wait, destroys them all.
struct Strand {
  /// The corepost_done_fn of every wait.
  static corepost_status resume(corepost_context *, void *, void *user, corepost_status status,
                                void *payload, std::size_t) noexcept {
    auto &strand = *static_cast<Strand *>(user);
    strand.status = status, strand.payload = payload;
    return strand.run();
  }

  /// The callback of `next_turn`.
  static corepost_status proceed(corepost_context *, void *, void *user) noexcept {
    return static_cast<Strand *>(user)->run();
  }

  static void release(void *user) noexcept {
    auto *strand = static_cast<Strand *>(user);
    if (--strand->holders > 0) return;
    strand->outermost.destroy();
    delete strand;
  }

  /// Runs until the next wait. The coroutines hand on to each other here and not by direct calls,
  /// so the stack stays flat in an unoptimised build too.
  corepost_status run() noexcept {
    for (is_waiting = false;;) {
      current.resume();
      resumptions++;
      if (!current) break;
      if (is_waiting) return COREPOST_OK;
      if (resumptions < resumptions_per_turn) continue;
      resumptions = 0;
      if (uses_library || loop_has_work()) return give_way();
    }
    if (next_turn.native()) next_turn.unregister();
    return outcome(outermost);
  }

  /// An operator's context cannot tell, and so answers that a timer is due.
  bool loop_has_work() const noexcept {
    return corepost_context_next_timer(context) == 0 || corepost_context_has_mail(context);
  }

  /// Goes on in the loop's next pass. A new wait would not do, as it may join the current one.
  corepost_status give_way() noexcept {
    if (!next_turn.native()) {
      corepost_signal *signal = nullptr;
      if (auto refusal = corepost_context_signal(context, 0, proceed, this, release, &signal)) {
        return refusal;
      }
      next_turn = Signal(signal), holders++;
    }
    return next_turn.raise(), COREPOST_OK;
  }

  /// Awaiting a coroutine, such as async::post, takes two.
  static constexpr unsigned resumptions_per_turn = 64;

  corepost_context *context;
  std::coroutine_handle<> outermost, current;
  corepost_status (*outcome)(std::coroutine_handle<>) noexcept;
  std::size_t holders = 1;
  bool is_waiting = false;
  /// Until it does, it only computes, and gives way only to work that is there.
  bool uses_library = false;
  unsigned resumptions = 0;
  Signal next_turn{};
  /// How the last wait ended.
  corepost_status status = COREPOST_OK;
  void *payload = nullptr;
};

/// Begins a call of the library that may succeed with no wait.
struct Attempt : std::suspend_always {
  template <class Frame>
  bool await_suspend(std::coroutine_handle<Frame> caller) const noexcept {
    caller.promise().strand->uses_library = true;
    return false;
  }
};

/// Awaits what `listen(context, done, user, release, signal)` registers, and has `read` the result.
template <auto read, class Listen>
struct [[nodiscard]] Wait {
  bool await_ready() const noexcept { return false; }

  template <class Frame>
  void await_suspend(std::coroutine_handle<Frame> waiter) noexcept {
    strand = waiter.promise().strand;
    refusal = listen(strand->context, Strand::resume, strand, Strand::release, nullptr);
    strand->holders += refusal.ok();
    strand->is_waiting = refusal.ok();
    strand->uses_library = true;
  }

  auto await_resume() -> decltype(read(COREPOST_OK, nullptr)) {
    if (!refusal) return refusal;
    return read(strand->status, strand->payload);
  }

  Listen listen;
  Status refusal{};
  Strand *strand = nullptr;
};

/// A Wait for one of the corepost_context_on_ functions that bring no payload.
template <class Function, class... Arguments>
auto wait_for(Function function, Arguments... arguments) noexcept {
  auto listen = [=](corepost_context *context, auto... listener) {
    return Status::of(function(context, arguments..., listener...));
  };
  return Wait<status_in, decltype(listen)>{listen};
}

/// What a coroutine's frame holds, whatever it returns.
struct Frame {
  struct HandBack : std::suspend_always {
    template <class Own>
    void await_suspend(std::coroutine_handle<Own> own) noexcept {
      own.promise().strand->current = own.promise().caller;
    }
  };

  std::suspend_always initial_suspend() const noexcept { return {}; }
  HandBack final_suspend() const noexcept { return {}; }
  void unhandled_exception() noexcept { thrown = std::current_exception(); }

  // Nothing else can be awaited, as it would resume on some other thread, or after a close.
  template <auto read, class Listen>
  Wait<read, Listen> await_transform(Wait<read, Listen> wait) const noexcept {
    return wait;
  }
  Attempt await_transform(Attempt attempt) const noexcept { return attempt; }
  template <class T>
  Coroutine<T> await_transform(Coroutine<T> &inner) const noexcept {
    return std::move(inner);
  }
  template <class T>
  Coroutine<T> await_transform(Coroutine<T> &&inner) const noexcept {
    return std::move(inner);
  }
  template <class T>
  auto await_transform(Future<T> &future) const noexcept {
    auto listen = [&future](auto... arguments) { return future.listen(arguments...); };
    return Wait<answer_in<T>, decltype(listen)>{listen};
  }
  template <class T>
  auto await_transform(Future<T> &&future) const noexcept {
    return await_transform(future);
  }
  template <class Awaitable>
  auto await_transform(NeedsName<Awaitable> &&unnamed) const noexcept {
    static_assert(!sizeof(Awaitable),
                  "GCC before 13 destroys a lambda's captures twice inside a co_await expression, "
                  "so name the call first: auto asked = async::call(...); co_await asked;");
    return await_transform(static_cast<Awaitable &>(unnamed));
  }

  void rethrow() const {
    if (thrown) std::rethrow_exception(thrown);
  }

  Strand *strand = nullptr;
  std::coroutine_handle<> caller;
  std::exception_ptr thrown;
};

template <class T>
struct Returning : Frame {
  void return_value(T returned) { value.emplace(std::move(returned)); }
  T take() { return rethrow(), std::move(*value); }
  std::optional<T> value;
};

template <>
struct Returning<void> : Frame {
  void return_void() const noexcept {}
  void take() const { rethrow(); }
};

}  // namespace detail

/// The return type of a coroutine. It starts when it is awaited or spawned, and must not be used
/// after that.
template <class T>
class [[nodiscard]] Coroutine {
 public:
  struct promise_type : detail::Returning<T> {
    Coroutine get_return_object() noexcept { return Coroutine(Handle::from_promise(*this)); }
  };

  Coroutine(Coroutine &&other) noexcept : frame_(std::exchange(other.frame_, {})) {}
  ~Coroutine() {
    if (frame_) frame_.destroy();
  }

  bool await_ready() const noexcept { return false; }
  template <class Frame>
  void await_suspend(std::coroutine_handle<Frame> caller) noexcept {
    frame_.promise().caller = caller;
    (frame_.promise().strand = caller.promise().strand)->current = frame_;
  }
  T await_resume() { return frame_.promise().take(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  template <class State, class U>
  friend Status spawn(Context<State>, Coroutine<U>);

  explicit Coroutine(Handle frame) noexcept : frame_(frame) {}

  static corepost_status outcome(std::coroutine_handle<> frame) noexcept {
    return detail::guarded([&] { return Handle::from_address(frame.address()).promise().take(); });
  }

  Handle frame_;
};

/// Runs a coroutine, which returns a Status or nothing, until it first waits or gives way. The loop
/// of `context` runs the rest, and destroys it where it stands if the mailbox closes first. Owner.
///
/// A failure before that is returned here. A later one counts as a mail's.
template <class State, class T>
Status spawn(Context<State> context, Coroutine<T> coroutine) {
  const auto frame = coroutine.frame_;
  auto *strand = new detail::Strand{context.native(), frame, frame, Coroutine<T>::outcome};
  std::exchange(coroutine.frame_, {}).promise().strand = strand;
  Status status = Status::of(strand->run());
  detail::Strand::release(strand);
  return status;
}

namespace detail {

// GCC takes a lambda that is written inside a coroutine for one in an anonymous namespace.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

template <class State, class F>
Coroutine<Status> post_when_room(const Sender<State> &sender, F mail) {
  co_await Attempt();
  for (;;) {
    Status status = sender.try_post(std::move(mail));
    if (status.code() != COREPOST_FULL) co_return status;
    if (status = co_await wait_for(corepost_context_on_room, sender.native()); !status)
      co_return status;
  }
}

template <class State, class F>
Coroutine<Answer<Returned<State, F>>> call_when_room(const Sender<State> &sender, F question) {
  auto asked = Question<State, F>::boxed(std::move(question));
  for (;;) {
    auto future = sender.ask_boxed(asked, no_wait);
    if (!asked) co_return co_await future;
    Status status = future.refusal();
    if (status.code() == COREPOST_FULL)
      status = co_await wait_for(corepost_context_on_room, sender.native());
    if (!status) co_return status;
  }
}

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

}  // namespace detail

/// The calls that would block, to be awaited. What they take by reference must outlast the wait.
namespace async {

/// Waits in line for room in the sender's class. Another post may take that room first.
template <class State>
auto room(const Sender<State> &sender) noexcept {
  return detail::wait_for(corepost_context_on_room, sender.native());
}

/// Waits for room for `length` values, or for one record of `length` bytes.
template <class T>
auto room(const detail::FeedWriter<T> &feed, std::size_t length) noexcept {
  return detail::wait_for(corepost_context_on_feed_room, feed.native(), length);
}

/// Waits until every mail posted to that mailbox so far has run.
inline auto flush(Control control) noexcept {
  return detail::wait_for(corepost_context_on_flush, control.native());
}

/// Posts `mail` when there is room, and gives a Status. To keep two posts in order, await the
/// first.
template <class State, class F>
  requires(detail::takes_by_value<F>)
Coroutine<Status> post(const Sender<State> &sender, F mail) {
  return detail::post_when_room(sender, std::move(mail));
}
template <class State, class F>
  requires(!detail::takes_by_value<F>)
detail::MadeOf<F, Coroutine<Status>> post(const Sender<State> &sender, F &&mail) {
  return detail::post_when_room(sender, std::forward<F>(mail));
}

/// Posts `question` when there is room, and gives its answer, as Sender::call() does.
template <class State, class F>
  requires(detail::takes_by_value<F>)
Coroutine<detail::Answer<detail::Returned<State, F>>> call(const Sender<State> &sender,
                                                           F question) {
  return detail::call_when_room(sender, std::move(question));
}
template <class State, class F>
  requires(!detail::takes_by_value<F>)
detail::MadeOf<F, Coroutine<detail::Answer<detail::Returned<State, std::decay_t<F>>>>> call(
    const Sender<State> &sender, F &&question) {
  return detail::call_when_room(sender, std::forward<F>(question));
}

/// Pushes `value` when there is room.
template <class T>
Coroutine<Status> push(Feed<T> &feed, std::type_identity_t<T> value) {
  co_await detail::Attempt();
  for (;;) {
    Status status = feed.push(value, no_wait);
    if (status.code() != COREPOST_FULL) co_return status;
    if (status = co_await room(feed, 1); !status) co_return status;
  }
}

/// Pushes a copy of `record` when there is room.
inline Coroutine<Status> push(ByteFeed &feed, std::string_view record) {
  co_await detail::Attempt();
  for (;;) {
    Status status = feed.push(record, no_wait);
    if (status.code() != COREPOST_FULL) co_return status;
    if (status = co_await room(feed, record.size()); !status) co_return status;
  }
}

}  // namespace async

}  // namespace corepost

#endif
