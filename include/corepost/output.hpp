// What an operator can do to its chain, and what other threads can.

#ifndef COREPOST_OUTPUT_HPP
#define COREPOST_OUTPUT_HPP

#include "context.hpp"
#include "record.hpp"

namespace corepost {

/// Steers and watches a chain from any thread. It may outlive the chain.
class Stream : public detail::Owner<corepost_stream, corepost_stream_free> {
 public:
  using Owner::Owner;

  /// Ends the source's pause.
  void resume() const noexcept { corepost_stream_resume(native()); }
  /// Ends the input in good order.
  void stop() const noexcept { corepost_stream_stop(native()); }
  /// That of the chain's mailbox. Closing it cancels the chain.
  Control control() const noexcept { return Control(corepost_stream_control(native())); }

  corepost_stream_counters counters() const noexcept {
    corepost_stream_counters counters{};
    corepost_stream_read_counters(native(), &counters, sizeof counters);
    return counters;
  }

  Result<Stream> clone() const { return detail::fetch<Stream>(corepost_stream_clone, native()); }
};

/// A timer that belongs to a key, and is kept in checkpoints.
struct KeyedTimer {
  /// COREPOST_EVENT_TIME or COREPOST_PROCESSING_TIME.
  corepost_time_domain domain;
  std::int64_t time;
  std::string_view key;
  /// Usually that of the current record.
  std::int32_t key_hash;
};

namespace detail {
class KeyScope;
}

template <class T>
class SideOutput;

/// An operator's way to emit records of type `T`, for the length of one callback.
///
/// It keeps the first failure, such as a later operator's, and the callback then fails with that.
/// Until then its calls return true; from then on they do nothing and return false.
template <class T>
class Output {
  struct Nothing {};
  using Value = std::conditional_t<std::is_void_v<T>, Nothing, T>;

 public:
  /// `state` is the operator and `record` the one being handled. Either may be null.
  Output(corepost_context *context, const void *state, const corepost_record *record) noexcept
      : context_(context), state_(state), record_(record) {}
  Output(corepost_context *context, const void *state, const corepost_record *record,
         const detail::Lending &lending, bool is_record_a_t) noexcept
      : context_(context),
        state_(state),
        record_(record),
        lending_(&lending),
        is_record_a_t_(is_record_a_t) {}
  Output(const Output &) = delete;
  Output &operator=(const Output &) = delete;
  COREPOST_ALWAYS_INLINE ~Output() {}

  corepost_context *native() const noexcept { return context_; }
  const Status &status() const noexcept { return status_; }

  /// What emit() gives a record: that of the record, keyed timer, window or pair being handled.
  Meta meta() const noexcept {
    const corepost_meta *current = current_meta();
    return current ? Meta(*current) : Meta();
  }

  /// Calls the next operator, with the current meta. The record being handled is passed on without
  /// a copy, even if it is move-only.
  template <class V = Value>
  bool emit(V &&value) {
    auto as_bytes = [&](auto... bytes) { return corepost_emit(context_, bytes...); };
    return send(std::forward<V>(value), as_bytes, nullptr);
  }

  template <class V = Value>
  bool emit(V &&value, const Meta &meta) {
    auto as_bytes = [&](auto... bytes) { return corepost_context_emit(context_, bytes..., &meta); };
    return send(std::forward<V>(value), as_bytes, &meta);
  }

  /// Promises that no later record has a timestamp up to `time`.
  bool emit_watermark(std::int64_t time) { return call(corepost_context_emit_watermark, time); }
  /// Says that this stream should hold back no watermark, or undoes that.
  bool emit_idle(bool idle) { return call(corepost_context_emit_idle, idle); }

  /// Gives the chain no more records until this operator resumes, while mail and timers go on.
  bool pause_input() { return call(corepost_context_pause_input); }
  bool resume_input() { return call(corepost_context_resume_input); }
  /// For a source, which is not called for records again.
  bool end_input() { return call(corepost_context_end_input); }

  /// Asks for the operator's on_timer. Asking again for the same key and time does nothing.
  bool register_timer(const KeyedTimer &timer) {
    return change_timer(corepost_context_register_timer, timer);
  }
  bool delete_timer(const KeyedTimer &timer) {
    return change_timer(corepost_context_delete_timer, timer);
  }

  std::int64_t watermark() const noexcept { return corepost_context_watermark(context_); }
  /// Milliseconds since 1970.
  std::int64_t processing_time() const noexcept {
    return corepost_context_processing_time(context_);
  }
  std::uint32_t key_group(std::int32_t key_hash) const noexcept {
    return corepost_context_key_group(context_, key_hash);
  }
  corepost_subtask subtask() const noexcept {
    corepost_subtask subtask{};
    corepost_context_subtask(context_, &subtask, sizeof subtask);
    return subtask;
  }
  Result<Stream> stream() const { return detail::fetch<Stream>(corepost_context_stream, context_); }

  /// The operator's senders, signals, timers and yields: `out.context(*this)`. Given anything but
  /// the operator that the chain holds, such as a member of it, the calls answer INVALID_ARGUMENT.
  template <class Operator>
  Context<Operator> context(Operator &self) const noexcept {
    static_assert(std::is_same_v<typename detail::View<Operator>::Type, Output>,
                  "pass the Operator that this is the output of");
    return Context<Operator>(std::addressof(self) == state_ ? context_ : nullptr);
  }

 private:
  friend class detail::KeyScope;
  template <class>
  friend class SideOutput;

  /// It is null if the context cannot be used here.
  const corepost_meta *current_meta() const noexcept {
    return record_ ? record_->meta : corepost_context_meta(context_);
  }

  /// A value that is moved in leaves its place, as it does when it goes to the heap.
  template <class V, class AsBytes>
  bool lend(V &&value, AsBytes as_bytes) {
    const auto pass = [&](const T &it) {
      const corepost_meta *current = current_meta();
      // The emit is refused for the same reason, and says which.
      if (!current) return keep(as_bytes(nullptr, std::size_t()));
      const detail::Lent lent(std::addressof(it), *current);
      return keep(as_bytes(static_cast<const void *>(&lent), sizeof lent));
    };
    if constexpr (std::is_lvalue_reference_v<V> && std::is_same_v<std::decay_t<V>, T>) {
      return pass(value);
    } else {
      T own(std::forward<V>(value));
      if (pass(own)) return true;
      if constexpr (std::is_same_v<V, T> && std::is_move_assignable_v<T>) value = std::move(own);
      return false;
    }
  }

  template <class V, class AsBytes>
  bool send(V &&value, AsBytes as_bytes, const corepost_meta *meta) {
    static_assert(!std::is_void_v<T>, "a sink emits no records");
    if (!status_) return false;
    constexpr bool may_be_lent = std::is_same_v<V, const T &> && !std::is_trivially_copyable_v<T>;
    if constexpr (may_be_lent) {
      // The first member of another type of record has its address too.
      const bool may_be_record = is_record_a_t_ || !std::is_copy_constructible_v<T>;
      if (may_be_record && record_ && record_->data == std::addressof(value)) {
        corepost_record_share(record_);
        return keep(as_bytes(record_->data, record_->size));
      }
    }
    [[maybe_unused]] const bool lends =
        !std::is_trivially_copyable_v<T> && lending_ && *lending_ && **lending_;
    if constexpr (may_be_lent && !std::is_copy_constructible_v<T>) {
      if (lends && record_ && detail::Lent::value_in(*record_) == std::addressof(value)) {
        return keep(as_bytes(record_->data, record_->size));
      }
      return keep(Status::failure("a move-only record was emitted without std::move"));
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      const T &plain = value;
      const corepost_bytes bytes = detail::bytes_of(plain);
      return keep(as_bytes(bytes.data, bytes.size));
    } else {
      if (lends) return lend(std::forward<V>(value), as_bytes);
      auto as_object = [&](auto *it) { return corepost_context_emit_object(context_, it, meta); };
      return keep(detail::encode<T>(std::forward<V>(value), as_bytes, as_object));
    }
  }

  template <class Function, class... Arguments>
  bool call(Function function, Arguments... arguments) noexcept {
    return status_ && keep(function(context_, arguments...));
  }

  template <class Function>
  bool change_timer(Function function, const KeyedTimer &it) noexcept {
    return call(function, it.domain, it.time, it.key.data(), it.key.size(), it.key_hash);
  }

  COREPOST_ALWAYS_INLINE bool keep(corepost_status code) noexcept {
    return code == COREPOST_OK || keep(Status::of(code));
  }

  COREPOST_ALWAYS_INLINE bool keep(Status status) noexcept {
    if (status) return true;
    status_ = std::move(status);
    return false;
  }

  corepost_context *context_;
  const void *state_;
  const corepost_record *record_;
  const detail::Lending *lending_ = nullptr;
  bool is_record_a_t_ = true;
  Status status_;
};

/// Names a second way out of a chain, for records of type `T`. The later operators do not see them.
/// It leads to Chain::side_sink(), or by JobBuilder::connect_side() to another chain.
template <class T>
class SideOutput {
  static_assert(std::is_trivially_copyable_v<T> || detail::has_codec<T>,
                "it needs a corepost::Codec");

 public:
  /// The name is unique in its chain, and is not copied.
  explicit constexpr SideOutput(const char *name) noexcept : name_(name) {}
  constexpr const char *name() const noexcept { return name_; }

  /// As Output::emit(). It fails with NOT_FOUND if the side output leads nowhere.
  template <class Out>
  bool emit(const T &value, Output<Out> &out) const {
    std::string buffer;
    const corepost_bytes bytes = detail::to_cross(value, buffer);
    return out.call(corepost_context_emit_side, name_, bytes.data, bytes.size);
  }

 private:
  const char *name_;
};

}  // namespace corepost

#endif
