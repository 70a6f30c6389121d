// Feeds: rings with one writer, for bulk data.
//
// Order holds within a feed, but not between two feeds, nor between a feed and mail.

#ifndef COREPOST_FEED_HPP
#define COREPOST_FEED_HPP

#include "sender.hpp"

namespace corepost {

/// Values that lie end to end.
template <class T>
class Slice {
 public:
  Slice(T *first, std::size_t count) noexcept : first_(first), count_(count) {}

  T *data() const noexcept { return first_; }
  std::size_t size() const noexcept { return count_; }
  T *begin() const noexcept { return first_; }
  T *end() const noexcept { return first_ + count_; }
  T &operator[](std::size_t index) const noexcept { return first_[index]; }

 private:
  T *first_;
  std::size_t count_;
};

/// The records that a byte feed's handler is given, oldest first.
using Records = Slice<const std::string_view>;

namespace detail {

/// Calls a feed's handler, an `F`, with a slice.
template <class State, class F, class T>
corepost_status run_slice(corepost_context *context, void *state, void *user,
                          Slice<const T> slice) noexcept {
  return run_with<State>(context, state, *static_cast<F *>(user), [&] { return slice; });
}

/// What feeds of values and of records have in common. A `T` is a value, or a byte.
template <class T>
class FeedWriter : public Owner<corepost_feed, corepost_feed_free> {
 public:
  using Owner::Owner;

  /// Waits up to the timeout for room to fill in place: `length` values, or one record of `length`
  /// bytes. It holds old data, and is the caller's until the next commit, push or reservation.
  Result<Slice<T>> reserve(std::size_t length, Duration timeout = forever) noexcept {
    void *room = nullptr;
    Status status = Status::of(corepost_feed_reserve(native(), length, timeout.ns(), &room));
    if (!status) return status;
    return {std::in_place, Slice<T>(static_cast<T *>(room), length)};
  }

  /// Pushes the first `length` values or bytes of the room that was reserved.
  Status commit(std::size_t length) noexcept {
    return Status::of(corepost_feed_commit(native(), length));
  }

  /// As Sender::on_room(), for `length` more values or one record of `length` bytes.
  template <class State, class F>
  Result<Signal> on_room(Context<State> context, std::size_t length, F done) const {
    return listen_for(context, std::move(done), corepost_context_on_feed_room, native(), length);
  }

  Control control() const noexcept { return Control(corepost_feed_control(native())); }
};

}  // namespace detail

/// Writes values that the owner hands to one handler, in slices. Destroying it ends the feed, and
/// the owner still handles what was pushed. One caller.
template <class T>
class Feed : public detail::FeedWriter<T> {
  static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 64,
                "a feed's values are copied as bytes, into a ring that is aligned to 64");

 public:
  using detail::FeedWriter<T>::FeedWriter;

  /// Opens a feed of exactly `capacity` values, in the sender's class and at its floor. The handler
  /// takes (State &, Slice<const T>) or (State &, Context &, Slice<const T>).
  template <class State, class F>
  static Result<Feed> open(const Sender<State> &sender, std::size_t capacity, F handler) {
    return detail::hand_over(detail::boxed(std::move(handler)), [&](void *user, auto release) {
      return detail::fetch<Feed>(corepost_sender_feed, sender.native(), sizeof(T), capacity,
                                 run<State, F>, user, release);
    });
  }

  /// Pushes a copy of `value`, waiting up to the timeout for room.
  ///
  /// Errors: FULL; TIMED_OUT; CLOSED; CANCELLED as for Sender::post().
  COREPOST_ALWAYS_INLINE Status push(const T &value, Duration timeout = forever) noexcept {
    return Status::of(corepost_feed_push(this->native(), &value, sizeof value, timeout.ns()));
  }

  /// Pushes `count` values, waiting up to the timeout in all. `accepted` is how many were, also
  /// after a failure: those are the first.
  Status push_many(const T *values, std::size_t count, Duration timeout = forever,
                   std::size_t *accepted = nullptr) noexcept {
    return Status::of(
        corepost_feed_push_values(this->native(), values, count, timeout.ns(), accepted));
  }

 private:
  template <class State, class F>
  static corepost_status run(corepost_context *context, void *state, void *user, const void *values,
                             std::size_t count) noexcept {
    return detail::run_slice<State, F, T>(context, state, user,
                                          {static_cast<const T *>(values), count});
  }
};

/// A Feed of records of any length, in a ring that is bounded by bytes. One caller.
class ByteFeed : public detail::FeedWriter<char> {
 public:
  using FeedWriter::FeedWriter;

  /// Opens a feed of `capacity` bytes. A record takes 8, plus its length rounded up to a multiple
  /// of 8. The handler takes (State &, Records) or (State &, Context &, Records).
  template <class State, class F>
  static Result<ByteFeed> open(const Sender<State> &sender, std::size_t capacity, F handler) {
    return detail::hand_over(detail::boxed(std::move(handler)), [&](void *user, auto release) {
      return detail::fetch<ByteFeed>(corepost_sender_byte_feed, sender.native(), capacity,
                                     run<State, F>, user, release);
    });
  }

  /// Pushes a copy of `record`, waiting up to the timeout for room.
  ///
  /// Errors: as for Feed::push(); TOO_LARGE if it would not fit the empty ring.
  COREPOST_ALWAYS_INLINE Status push(std::string_view record, Duration timeout = forever) noexcept {
    return Status::of(corepost_feed_push(native(), record.data(), record.size(), timeout.ns()));
  }

  /// As Feed::push_many().
  Status push_many(const corepost_bytes *records, std::size_t count, Duration timeout = forever,
                   std::size_t *accepted = nullptr) noexcept {
    return Status::of(corepost_feed_push_records(native(), records, count, timeout.ns(), accepted));
  }

 private:
  template <class State, class F>
  static corepost_status run(corepost_context *context, void *state, void *user,
                             const corepost_bytes *records, std::size_t count) noexcept {
    // Raw storage, as clearing a whole slice's views would cost more than most slices do.
    alignas(std::string_view) char storage[COREPOST_MAX_FEED_SLICE * sizeof(std::string_view)];
    auto *views = reinterpret_cast<std::string_view *>(storage);
    for (std::size_t i = 0; i < count; i++) {
      new (views + i) std::string_view(static_cast<const char *>(records[i].data), records[i].size);
    }
    return detail::run_slice<State, F, std::string_view>(context, state, user, {views, count});
  }
};

}  // namespace corepost

#endif
