// Replies: waiting for one, hearing of it in a callback, and giving it later.

#ifndef COREPOST_PROMISE_HPP
#define COREPOST_PROMISE_HPP

#include "context.hpp"

namespace corepost {

namespace detail {

/// The payload of a mail or reply that cannot be copied as bytes is a pointer to it.
template <class T>
T *&pointer_in(void *payload) noexcept {
  return *static_cast<T **>(payload);
}

template <class T>
void release_pointer(void *payload, std::size_t) noexcept {
  delete pointer_in<T>(payload);
}

/// Where a question leaves its answer.
template <class T>
struct Reply {
  virtual ~Reply() = default;
  std::optional<Answer<T>> answer;
};

/// What a corepost_done_fn hears of a reply.
template <class T>
Answer<T> answer_in(corepost_status status, void *payload) {
  if (status != COREPOST_OK) return Status::of(status);
  return std::move(*pointer_in<Reply<T>>(payload)->answer);
}

/// GCC before 13 destroys twice what a lambda or aggregate holds that is made inside a co_await
/// expression (its bug 99576). No function can tell such an argument from one that was moved in.
#if __cpp_impl_coroutine && !defined(__clang__) && defined(__GNUC__) && __GNUC__ < 13
inline constexpr bool await_destroys_twice = true;
#else
inline constexpr bool await_destroys_twice = false;
#endif

/// An `Awaitable` that a coroutine refuses to await until it has a name.
template <class Awaitable>
struct [[nodiscard]] NeedsName : Awaitable {
  NeedsName(Awaitable &&it) noexcept : Awaitable(std::move(it)) {}
};

/// Whether a callback is taken by value. By reference, a lambda would be a field of an awaiting
/// coroutine's frame, of which GCC warns if that coroutine is in a header.
template <class F>
inline constexpr bool takes_by_value = std::is_trivially_destructible_v<std::decay_t<F>>;

/// What a function returns in place of `Awaitable` if it takes its callback as a forwarded `F`.
template <class F, class Awaitable>
using MadeOf = std::conditional_t<await_destroys_twice && !std::is_trivially_destructible_v<F>,
                                  NeedsName<Awaitable>, Awaitable>;

}  // namespace detail

/// What a question will return. Dropping it neither waits nor withdraws the question. One caller.
template <class T>
class [[nodiscard]] Future {
 public:
  Future() noexcept = default;

  /// Whether get() would return at once.
  bool is_ready() const noexcept { return !refusal_ || corepost_reply_is_ready(reply_.native()); }

  /// Waits for the answer, and takes it: a Result<T>, or a Status if `T` is void. A question that
  /// returns a Status or Result answers with that itself.
  ///
  /// Errors: the post's; TIMED_OUT, after which it may be called again; CLOSED if the question was
  /// released unrun; the question's own exception, which then does not fail the task. Its own
  /// TIMED_OUT or CANCELLED comes as FAILED. After CANCELLED or DEADLOCK it may still run.
  detail::Answer<T> get(Duration timeout = forever) {
    if (!refusal_) return refusal_;
    detail::Reply<T> *reply = nullptr;
    Status status =
        Status::of(corepost_reply_wait(reply_.native(), timeout.ns(), &reply, sizeof reply));
    if (!status) return status;
    return std::move(*std::unique_ptr<detail::Reply<T>>(reply)->answer);
  }

  /// Has the loop of `context` call `done` with the answer, in place of get(). It takes (State &,
  /// answer) or (State &, Context &, answer), and needs no room in that mailbox. Unregistering the
  /// signal gives the wait up; destroying it does not.
  ///
  /// Errors: the post's, such as FULL, and then `done` is not called; CLOSED.
  template <class State, class F>
  Result<Signal> then(Context<State> context, F done) {
    return detail::listen<State, detail::answer_in<T>>(
        std::move(done), [&](auto... listener) { return listen(context.native(), listener...); });
  }

  /// Why the question was not posted, or ok.
  const Status &refusal() const noexcept { return refusal_; }

  /// corepost_context_on_reply(), which takes this future over if it succeeds.
  Status listen(corepost_context *context, corepost_done_fn done, void *user,
                corepost_release_fn release, corepost_signal **signal) noexcept {
    if (!refusal_) return refusal_;
    Status status = Status::of(
        corepost_context_on_reply(context, reply_.native(), done, user, release, signal));
    if (status) reply_.release();
    return status;
  }

 private:
  template <class>
  friend class Sender;

  Future(Status refusal, corepost_reply *reply) noexcept
      : refusal_(std::move(refusal)), reply_(reply) {}

  Status refusal_;
  detail::Owner<corepost_reply, corepost_reply_free> reply_;
};

/// The duty to answer a Future, which a mail can keep for later. Destroying it answers CLOSED.
template <class T = void>
class Promise : public detail::Owner<corepost_promise, corepost_promise_free> {
 public:
  using Owner::Owner;

  /// Answers with the `T` that is made of `value`, or with nothing if `T` is void. Any thread.
  template <class... V>
  Status answer(V &&...value) {
    auto reply = std::make_unique<detail::Reply<T>>();
    if constexpr (std::is_void_v<T> || detail::is_answer<T>) {
      reply->answer.emplace(std::forward<V>(value)...);
    } else {
      reply->answer.emplace(std::in_place, T(std::forward<V>(value)...));
    }
    return detail::hand_over(std::move(reply), [&](void *pointer, auto) {
      return settle(corepost_promise_answer(native(), &pointer, sizeof pointer,
                                            detail::release_pointer<detail::Reply<T>>));
    });
  }

  /// Answers FAILED, with this message. Any thread.
  Status fail(const std::string &why) noexcept {
    return settle(corepost_promise_fail(native(), why.c_str()));
  }

 private:
  Status settle(corepost_status status) noexcept {
    if (status == COREPOST_OK) release();
    return Status::of(status);
  }
};

}  // namespace corepost

#endif
