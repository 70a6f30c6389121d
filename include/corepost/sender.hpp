// Posting lambdas, and waiting for what they return.

#ifndef COREPOST_SENDER_HPP
#define COREPOST_SENDER_HPP

#include "promise.hpp"

namespace corepost {

namespace detail {

/// The library may copy such a mail as bytes, and forget it.
template <class F>
inline constexpr bool is_plain = std::is_trivially_copyable_v<F> && alignof(F) <= 16;

inline const Status &status_of(const Status &status) noexcept { return status; }
template <class T>
const Status &status_of(const Result<T> &result) noexcept {
  return result.status();
}

template <class State, class F>
using Returned = std::decay_t<decltype(call_with_some(
    std::declval<F &>(), std::declval<State &>(), std::declval<typename View<State>::Type &>()))>;

template <class State, class F, class T = Returned<State, F>>
struct Question final : Reply<T> {
  explicit Question(F &&callback) : callback(std::move(callback)) {}

  static std::unique_ptr<Question> boxed(F &&callback) {
    return std::make_unique<Question>(std::move(callback));
  }

  void operator()(State &state, typename View<State>::Type &context) {
    if constexpr (std::is_void_v<T>) {
      call_with_some(callback, state, context);
      this->answer.emplace();
    } else if constexpr (is_answer<T>) {
      this->answer.emplace(call_with_some(callback, state, context));
    } else {
      this->answer.emplace(std::in_place, call_with_some(callback, state, context));
    }
  }

  /// Answers. The library takes TIMED_OUT and CANCELLED for its own, so that they cannot be
  /// mistaken for the end of the wait.
  corepost_status run(corepost_context *context, void *state) noexcept {
    const corepost_status status = Context<State>::template run<Question>(context, state, this);
    if (status != COREPOST_OK) return status;
    const Status &own = status_of(*this->answer);
    const bool ends_a_wait = own.code() == COREPOST_TIMED_OUT || own.code() == COREPOST_CANCELLED;
    return ends_a_wait ? own.pass_on() : COREPOST_OK;
  }

  /// The mail of an ask, whose payload points to the question.
  static corepost_status run_boxed(corepost_context *context, void *state, void *payload,
                                   std::size_t) noexcept {
    return static_cast<Question *>(pointer_in<Reply<T>>(payload))->run(context, state);
  }

  F callback;
};

/// The caller's side of a call, whose question is made in the library's memory.
template <class State, class F>
struct Call {
  using Asked = Question<State, F>;
  /// That memory is aligned to 16, so it can only point to a question that needs more.
  static constexpr bool is_boxed = alignof(Asked) > 16;
  using Payload = std::conditional_t<is_boxed, std::unique_ptr<Asked>, Asked>;

  static Asked &asked(void *payload) noexcept {
    if constexpr (is_boxed) {
      return **static_cast<Payload *>(payload);
    } else {
      return *static_cast<Payload *>(payload);
    }
  }

  static corepost_status fill(void *call, void *payload) noexcept {
    return guarded([&] {
      F &callback = static_cast<Call *>(call)->callback;
      if constexpr (is_boxed) {
        new (payload) Payload(new Asked(std::move(callback)));
      } else {
        new (payload) Payload(std::move(callback));
      }
    });
  }

  static corepost_status run(corepost_context *context, void *state, void *payload,
                             std::size_t) noexcept {
    return asked(payload).run(context, state);
  }

  static corepost_status collect(void *call, void *payload) noexcept {
    return guarded(
        [&] { static_cast<Call *>(call)->answer.emplace(std::move(*asked(payload).answer)); });
  }

  static void release(void *payload, std::size_t) noexcept {
    static_cast<Payload *>(payload)->~Payload();
  }

  F &callback;
  std::optional<Answer<Returned<State, F>>> answer;
};

/// The mail that calls an `F`, which has no state, with the payload's bytes.
template <class State, class F>
corepost_status run_bytes(corepost_context *context, void *state, void *payload,
                          std::size_t size) noexcept {
  static_assert(std::is_empty_v<F> && is_plain<F>, "a handler of bytes captures nothing");
  return run_with<State>(context, state, *static_cast<F *>(payload), [&] {
    return std::string_view(static_cast<const char *>(payload), size);
  });
}

}  // namespace detail

/// A claimed slot whose bytes are filled in place. It holds one mail's room and delays nobody.
/// Destroying it gives the room back, and its sender must outlive it. One caller.
template <class State>
class [[nodiscard]] Reservation {
 public:
  Reservation(Reservation &&other) noexcept : room_(std::exchange(other.room_, {})) {}
  Reservation &operator=(Reservation other) noexcept {
    std::swap(room_, other.room_);
    return *this;
  }
  ~Reservation() {
    if (room_.payload) corepost_reservation_abandon(&room_);
  }

  /// Zeroed at first, and aligned to 16. Null once it is committed.
  char *data() const noexcept { return static_cast<char *>(room_.payload); }
  std::size_t size() const noexcept { return room_.size; }

  /// Posts the bytes, for a handler as in Sender::post_bytes().
  ///
  /// Errors: CLOSED, which also ends the reservation.
  template <class F>
  Status commit(F) noexcept {
    corepost_reservation room = std::exchange(room_, {});
    return Status::of(corepost_reservation_commit(&room, detail::run_bytes<State, F>, nullptr));
  }

 private:
  friend class Sender<State>;

  explicit Reservation(const corepost_reservation &room) noexcept : room_(room) {}

  corepost_reservation room_;
};

/// Posts mail to one class of a mailbox. Threads may share one, and it may outlive its mailbox.
template <class State>
class Sender : public detail::Owner<corepost_sender, corepost_sender_free> {
 public:
  using Owner::Owner;

  /// Has the owner call `mail`, waiting up to the timeout for room.
  ///
  /// A mail of up to 32 bytes costs no allocation, nor does a trivially copyable one that fits the
  /// slot; any other costs one. A refused mail is not moved from, unless the mailbox closes during
  /// the call.
  ///
  /// Errors: FULL; TIMED_OUT; CLOSED; TOO_LARGE; OUT_OF_MEMORY; CANCELLED if it has to wait in a
  /// callback whose own task is cancelled, or whose own mailbox is closed; DEADLOCK.
  template <class F>
  Status post(F &&mail, Duration timeout = forever) const {
    using Mail = std::decay_t<F>;
    if constexpr (detail::is_plain<Mail>) {
      const Mail &plain = mail;
      return Status::of(
          corepost_sender_post(native(), run_plain<Mail>, nullptr, std::addressof(plain),
                               std::is_empty_v<Mail> ? 0 : sizeof plain, timeout.ns()));
    } else if constexpr (sizeof(Mail) <= COREPOST_MIN_SLOT_SIZE && alignof(Mail) <= 16) {
      return post_in_place<Mail>(std::forward<F>(mail), timeout);
    } else {
      return post_boxed<Mail>(std::forward<F>(mail), timeout);
    }
  }

  /// One attempt.
  template <class F>
  Status try_post(F &&mail) const {
    return post(std::forward<F>(mail), no_wait);
  }

  /// Posts `count` trivially copyable mails in order, many to a claim. `accepted`, if it is given,
  /// is set to how many were, on failure too.
  template <class F>
  Status post_batch(const F *mails, std::size_t count, Duration timeout = forever,
                    std::size_t *accepted = nullptr) const noexcept {
    static_assert(detail::is_plain<F>, "a batch is of trivially copyable mail");
    return Status::of(corepost_sender_post_batch(native(), run_plain<F>, nullptr, mails, sizeof(F),
                                                 count, timeout.ns(), accepted));
  }

  /// Has the owner call a handler with a copy of `bytes`, which lasts for that call. The handler is
  /// a lambda that captures nothing, and takes (State &, std::string_view) or (State &, Context &,
  /// std::string_view). Bytes that fit the slot cost no allocation.
  template <class F>
  Status post_bytes(F, std::string_view bytes, Duration timeout = forever) const noexcept {
    return Status::of(corepost_sender_post(native(), detail::run_bytes<State, F>, nullptr,
                                           bytes.data(), bytes.size(), timeout.ns()));
  }

  /// Claims a slot with `size` bytes to fill in place, waiting up to the timeout for room.
  ///
  /// Errors: as for post(); TOO_LARGE whenever they do not fit the slot.
  Result<Reservation<State>> reserve(std::size_t size, Duration timeout = forever) const {
    corepost_reservation room;
    Status status = Status::of(corepost_sender_reserve(native(), size, timeout.ns(), &room));
    if (!status) return status;
    return {std::in_place, Reservation<State>(room)};
  }

  /// Posts `question`, waiting up to the timeout for room, and returns the future of its value.
  template <class F, std::enable_if_t<detail::takes_by_value<F>, int> = 0>
  Future<detail::Returned<State, F>> ask(F question, Duration timeout = forever) const {
    auto asked = detail::Question<State, F>::boxed(std::move(question));
    return ask_boxed(asked, timeout);
  }
  template <class F, std::enable_if_t<!detail::takes_by_value<F>, int> = 0>
  detail::MadeOf<F, Future<detail::Returned<State, std::decay_t<F>>>> ask(
      F &&question, Duration timeout = forever) const {
    std::decay_t<F> own(std::forward<F>(question));
    auto asked = detail::Question<State, decltype(own)>::boxed(std::move(own));
    return ask_boxed(asked, timeout);
  }

  /// For ask() and async::call(). It takes the question only if that is accepted.
  template <class F, class T>
  Future<T> ask_boxed(std::unique_ptr<detail::Question<State, F, T>> &question,
                      Duration timeout) const {
    detail::Reply<T> *pointer = question.get();
    corepost_reply *reply = nullptr;
    Status status = Status::of(corepost_sender_ask(
        native(), detail::Question<State, F, T>::run_boxed,
        detail::release_pointer<detail::Reply<T>>, &pointer, sizeof pointer, timeout.ns(), &reply));
    if (status) static_cast<void>(question.release());
    return {std::move(status), reply};
  }

  /// A promise to send along in a mail, and its future.
  template <class T = void>
  Result<std::pair<Promise<T>, Future<T>>> promise() const {
    corepost_promise *promise = nullptr;
    corepost_reply *reply = nullptr;
    Status status = Status::of(corepost_sender_promise(native(), &promise, &reply));
    if (!status) return status;
    return {std::in_place, {Promise<T>(promise), Future<T>({}, reply)}};
  }

  /// Waits in line for room, and then has the loop of `context` call `done` with a Status, as
  /// Future::then() does. Another post may take the room first, so follow it with try_post().
  template <class Own, class F>
  Result<Signal> on_room(Context<Own> context, F done) const {
    return detail::listen_for(context, std::move(done), corepost_context_on_room, native());
  }

  /// Asks and waits for the answer, within the timeout in all. A question with a timeout may
  /// still run after the call has returned, so it should capture by value. One with none
  /// never does: a cancel withdraws it or, if it is running, waits for it. The call allocates
  /// nothing if the question and its value have up to 128 bytes together. Any thread but the owner.
  template <class F>
  detail::Answer<detail::Returned<State, F>> call(F question, Duration timeout = forever) const {
    using Call = detail::Call<State, F>;
    Call call{question, std::nullopt};
    Status status = Status::of(corepost_sender_call_in_place(
        native(), Call::run, Call::release, sizeof(typename Call::Payload), Call::fill,
        Call::collect, &call, timeout.ns()));
    if (!status) return status;
    return std::move(*call.answer);
  }

  Result<Sender> clone() const { return detail::fetch<Sender>(corepost_sender_clone, native()); }
  /// A sender to another class of the same mailbox, where 0 is the highest.
  Result<Sender> with_class(std::uint32_t class_index) const {
    return detail::fetch<Sender>(corepost_sender_with_class, native(), class_index);
  }
  /// A sender whose mail may run in a yield at `floor` or below.
  Result<Sender> with_floor(std::uint32_t floor) const {
    return detail::fetch<Sender>(corepost_sender_with_floor, native(), floor);
  }

  std::uint32_t class_index() const noexcept { return corepost_sender_class(native()); }
  std::uint32_t floor() const noexcept { return corepost_sender_floor(native()); }
  Control control() const noexcept { return Control(corepost_sender_control(native())); }

 private:
  template <class Mail>
  static corepost_status run_plain(corepost_context *context, void *state, void *payload,
                                   std::size_t) noexcept {
    return Context<State>::template run<Mail>(context, state, payload);
  }

  template <class Mail>
  static corepost_status run_boxed(corepost_context *context, void *state, void *payload,
                                   std::size_t) noexcept {
    return Context<State>::template run<Mail>(context, state, detail::pointer_in<Mail>(payload));
  }

  template <class Mail>
  static void release_in_place(void *payload, std::size_t) noexcept {
    static_cast<Mail *>(payload)->~Mail();
  }

  /// Claims the room first, so that the caller keeps a mail for which there is none.
  template <class Mail, class F>
  Status post_in_place(F &&mail, Duration timeout) const {
    corepost_reservation room;
    corepost_status code = corepost_sender_reserve(native(), sizeof(Mail), timeout.ns(), &room);
    if (code != COREPOST_OK) return Status::of(code);
    detail::Owner<corepost_reservation, corepost_reservation_abandon> unless_made(&room);
    Mail *const made = ::new (room.payload) Mail(std::forward<F>(mail));
    unless_made.release();
    code = corepost_reservation_commit(&room, run_plain<Mail>, release_in_place<Mail>);
    Status status = Status::of(code);
    if (code != COREPOST_OK) made->~Mail();
    return status;
  }

  /// The same for a mail that may not fit the slot.
  template <class Mail, class F>
  Status post_boxed(F &&mail, Duration timeout) const {
    corepost_reservation room;
    Status status =
        Status::of(corepost_sender_reserve(native(), sizeof(Mail *), timeout.ns(), &room));
    if (!status) return status;
    detail::Owner<corepost_reservation, corepost_reservation_abandon> unless_boxed(&room);
    auto box = detail::boxed(std::forward<F>(mail));
    unless_boxed.release();
    detail::pointer_in<Mail>(room.payload) = box.get();
    return detail::hand_over(std::move(box), [&](void *, auto) {
      return Status::of(
          corepost_reservation_commit(&room, run_boxed<Mail>, detail::release_pointer<Mail>));
    });
  }
};

}  // namespace corepost

#endif
