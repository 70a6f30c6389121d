// How a record gets from one stage to the next, and into the lambda of that.

#ifndef COREPOST_STAGE_HPP
#define COREPOST_STAGE_HPP

#include "record.hpp"

namespace corepost::detail {

inline corepost_link &link_of(corepost_context *context) noexcept {
  return *reinterpret_cast<corepost_link *>(context);
}

/// Calls the next stage from a relay: a stage whose lambda gets no context, so that its link needs
/// no check. As a relay's last step it is a jump.
inline corepost_status relay(corepost_context *context, const corepost_record &record) noexcept {
  using Process = corepost_status (*)(corepost_context *, void *, const corepost_record *) noexcept;
  corepost_link &link = link_of(context);
  link.emitted++;
  return reinterpret_cast<Process>(link.process)(link.next, link.state, &record);
}

/// The same for other bytes, which are not null.
inline corepost_status relay(corepost_context *context, corepost_bytes bytes) noexcept {
  corepost_record &record = link_of(context).record;
  record.data = bytes.data, record.size = bytes.size;
  return relay(context, record);
}

/// Runs `call` with one field of the current meta changed.
template <class Field, class Call>
COREPOST_ALWAYS_INLINE corepost_status with_field(const Field &field, Field value,
                                                  Call call) noexcept {
  const Field outer = std::exchange(const_cast<Field &>(field), value);
  const corepost_status status = call();
  return const_cast<Field &>(field) = outer, status;
}

/// Whether a record of this type is its own bytes.
template <class T>
inline constexpr bool is_flat =
    std::is_trivially_copyable_v<T> && !std::is_same_v<T, std::string_view>;

/// The C callback of a stage that is `Body`, and takes a `T`.
template <class T, class Body, bool is_relay>
struct Stage {
  COREPOST_NOINLINE static corepost_status process(corepost_context *context, void *state,
                                                   const corepost_record *it) noexcept {
    Body &body = *static_cast<Body *>(state);
    if constexpr (is_flat<T>) {
      const bool is_aligned = reinterpret_cast<std::uintptr_t>(it->data) % alignof(T) == 0;
      if (it->size != sizeof(T) || !is_aligned) return process_copy(context, state, it);
      return body(*std::launder(static_cast<const T *>(it->data)), context, *it);
    } else {
      return read(context, *it, [&](const T &value) { return body(value, context, *it); });
    }
  }

  /// Apart, so that the usual path needs no stack for the copy.
  COREPOST_COLD static corepost_status process_copy(corepost_context *context, void *state,
                                                    const corepost_record *it) noexcept {
    return read(context, *it, [&](const T &value) {
      const corepost_record copy{std::addressof(value), it->size, it->meta};
      return process(context, state, &copy);
    });
  }

  template <class Use>
  static corepost_status read(corepost_context *context, const corepost_record &it,
                              Use use) noexcept {
    bool is_read = false;
    const corepost_status status =
        detail::decode<T>(it, [&](const T &value) { return is_read = true, use(value); });
    return is_relay && !is_read ? corepost_context_relay_failed(context, status) : status;
  }
};

}  // namespace corepost::detail

#endif
