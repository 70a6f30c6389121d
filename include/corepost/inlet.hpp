// Pushing records into a chain from the host's threads.

#ifndef COREPOST_INLET_HPP
#define COREPOST_INLET_HPP

#include "duration.hpp"
#include "record.hpp"

namespace corepost {

/// The limits of an inlet, which are the fields of the C struct.
struct InletOptions : corepost_inlet_options {
  InletOptions() noexcept { corepost_inlet_options_init(this, sizeof(corepost_inlet_options)); }

  InletOptions &drain_time(Duration it) noexcept { return drain_time_ns = it.ns(), *this; }
};

/// Pushes records into a chain, with back-pressure. Destroying the last one ends the input or, if
/// an exception does that, cancels the chain. Any thread.
template <class T>
class Inlet
    : public detail::WorkOwner<corepost_inlet, corepost_inlet_free, corepost_inlet_abandon> {
 public:
  using WorkOwner::WorkOwner;

  /// Waits up to the timeout for room. A refused record is still the caller's. A checkpoint holds
  /// the `position` of the last record processed that had one.
  template <class V = T>
  Status push(V &&value, const Meta &meta = {}, std::uint64_t position = COREPOST_NO_POSITION,
              Duration timeout = forever) const {
    const auto push_with = [&](auto function, auto... record) {
      return function(native(), record..., &meta, position, timeout.ns());
    };
    return detail::encode<T>(
        std::forward<V>(value),
        [&](auto... bytes) { return push_with(corepost_inlet_push, bytes...); },
        [&](auto *object) { return push_with(corepost_inlet_push_object, object); });
  }

  template <class V = T>
  Status push(V &&value, Duration timeout) const {
    return push(std::forward<V>(value), {}, COREPOST_NO_POSITION, timeout);
  }

  /// One attempt.
  template <class V = T>
  Status try_push(V &&value, const Meta &meta = {},
                  std::uint64_t position = COREPOST_NO_POSITION) const {
    return push(std::forward<V>(value), meta, position, no_wait);
  }

  /// Pushes copies of `count` records, as corepost_inlet_push_many() does. `metas` and `positions`
  /// have one for each, or are null. `accepted` is how many were pushed, also after a failure.
  Status push_many(const T *values, std::size_t count, const Meta *metas = nullptr,
                   const std::uint64_t *positions = nullptr, Duration timeout = forever,
                   std::size_t *accepted = nullptr) const noexcept {
    static_assert(std::is_trivially_copyable_v<T>, "records that travel by pointer go one by one");
    static_assert(sizeof(Meta) == sizeof(corepost_meta));
    corepost_bytes few[256];
    std::unique_ptr<corepost_bytes[]> many;
    if (count > std::size(few)) many.reset(new (std::nothrow) corepost_bytes[count]);
    if (accepted) *accepted = 0;
    if (count > std::size(few) && !many) return Status::of(COREPOST_OUT_OF_MEMORY);
    corepost_bytes *const records = many ? many.get() : few;
    for (std::size_t at = 0; at < count; at++) records[at] = detail::bytes_of(values[at]);
    return Status::of(corepost_inlet_push_many(native(), count ? records : nullptr, metas,
                                               positions, count, timeout.ns(), accepted));
  }

  Status push_watermark(std::int64_t time, Duration timeout = forever) const noexcept {
    return Status::of(corepost_inlet_push_watermark(native(), time, timeout.ns()));
  }
  Status push_idle(bool idle, Duration timeout = forever) const noexcept {
    return Status::of(corepost_inlet_push_idle(native(), idle, timeout.ns()));
  }

  /// Ends the input, for every handle. What was accepted is still processed.
  void end() const noexcept { corepost_inlet_end(native()); }

  Result<Inlet> clone() const { return detail::fetch<Inlet>(corepost_inlet_clone, native()); }
};

}  // namespace corepost

#endif
