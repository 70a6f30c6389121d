// How a C++ value travels as a record.
//
// std::string_view and trivially copyable types travel as bytes, which a channel copies: what such
// a value points to is not copied.
//
// Any other type goes from one C++ operator to the next by reference. It crosses a channel through
// its Codec if it is a struct with fields(), and so does every type with a Codec in a Flow.
//
// Otherwise, and on its way to an async stage or a C operator, it is moved to the heap and travels
// by pointer. Its readers share it, and the last one destroys it, on whichever thread that is.
//
// A stage that takes a `T &&`, or a move-only `T`, takes the record over. That fails if the record
// has other readers: after a broadcast, or if an earlier stage has passed it on as a `const T &`.
//
// A record that is refused is moved back, given that it is of the record's own type and can be
// assigned.

#ifndef COREPOST_RECORD_HPP
#define COREPOST_RECORD_HPP

#include <iterator>
#include <string_view>

#include "codec.hpp"

namespace corepost {

class ArrowBatch;

/// What travels beside a record. A new one has no timestamp, and goes to every output.
struct Meta : corepost_meta {
  Meta() noexcept : corepost_meta COREPOST_META_NONE {}
  Meta(const corepost_meta &meta) noexcept : corepost_meta(meta) {}

  /// The same with one field changed.
  Meta at(std::int64_t time) const noexcept { return with(&Meta::timestamp, time); }
  Meta keyed(std::int32_t hash) const noexcept { return with(&Meta::key_hash, hash); }
  Meta to_output(std::uint32_t index) const noexcept { return with(&Meta::output, index); }
  Meta to_subtask(std::uint32_t index) const noexcept { return with(&Meta::subtask, index); }

 private:
  template <class Field>
  Meta with(Field corepost_meta::*field, Field value) const noexcept {
    Meta changed = *this;
    changed.*field = value;
    return changed;
  }
};

/// A key's hash, which is Java's for a String, an Integer or a Long.
inline std::int32_t key_hash(std::string_view utf8) noexcept {
  return corepost_hash_utf8(utf8.data(), utf8.size());
}

template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer>>>
std::int32_t key_hash(Integer key) noexcept {
  if constexpr (sizeof key <= sizeof(std::int32_t)) return static_cast<std::int32_t>(key);
  const auto bits = static_cast<std::uint64_t>(key);
  return static_cast<std::int32_t>(bits ^ bits >> 32);
}

namespace detail {

template <class T, class = void>
inline constexpr bool is_contiguous = false;
template <class T>
inline constexpr bool
    is_contiguous<T, std::void_t<decltype(sizeof *std::data(std::declval<const T &>())),
                                 decltype(std::size(std::declval<const T &>()))>> = true;

}  // namespace detail

/// The bytes that a record which travels by pointer counts for in back-pressure, or 0 if they are
/// unknown. That counts as 4 KiB, so specialise this for a type that owns much more or much less.
template <class T, class = void>
struct RecordSize {
  std::size_t operator()(const T &) const noexcept {
    return std::is_trivially_destructible_v<T> || sizeof(T) > 4096 ? sizeof(T) : 0;
  }
};

/// A string or vector counts with its elements.
template <class T>
struct RecordSize<T, std::enable_if_t<detail::is_contiguous<T>>> {
  std::size_t operator()(const T &all) const noexcept {
    using Element = std::decay_t<decltype(*std::data(all))>;
    std::size_t size = sizeof all + std::size(all) * sizeof(Element);
    if constexpr (!std::is_trivially_destructible_v<Element>) {
      for (std::size_t at = 0; at < std::size_t(std::size(all)); at++) {
        const std::size_t own = RecordSize<Element>()(std::data(all)[at]);
        if (!own) return size > 4096 ? size : 0;
        size += own > sizeof(Element) ? own - sizeof(Element) : 0;
      }
    }
    return size;
  }
};

/// A smart pointer counts with what it points to.
template <class T>
struct RecordSize<T, std::void_t<decltype(sizeof(typename T::element_type)),
                                 decltype(*std::declval<const T &>())>> {
  std::size_t operator()(const T &pointer) const noexcept {
    using Element = std::remove_const_t<typename T::element_type>;
    const std::size_t own = pointer ? RecordSize<Element>()(*pointer) : 0;
    return own || !pointer ? sizeof pointer + own : 0;
  }
};

namespace detail {

/// The refused record that this thread wants back. Its release clears this and leaves it alive.
inline thread_local void *wanted_back = nullptr;

template <class T>
void release_record(void *record) noexcept {
  if (record == wanted_back) {
    wanted_back = nullptr;
  } else {
    destroy<T>(record);
  }
}

/// Lends `box` to `as_object(object)`. After a failure it is still there, unless a reader holds it.
template <class T, class AsObject>
Status lend(std::unique_ptr<T> &box, AsObject as_object) {
  corepost_object *object = nullptr;
  const std::size_t size = RecordSize<T>()(*box);
  Status status = Status::of(corepost_object_new(box.get(), size, release_record<T>, &object));
  if (!status) return status;
  T *const record = box.release();
  status = Status::of(as_object(object));
  if (!status) wanted_back = record;
  corepost_object_free(object);
  if (!status && !std::exchange(wanted_back, nullptr)) box.reset(record);
  return status;
}

/// What a record that travels as bytes consists of.
template <class T>
corepost_bytes bytes_of(const T &plain) noexcept {
  return {std::addressof(plain), sizeof plain};
}
inline corepost_bytes bytes_of(std::string_view text) noexcept {
  return {text.data(), text.size()};
}

/// Lends a `T` made of `value` to `as_bytes(data, size)` or to `as_object(object)`. A `T` that was
/// moved in and is refused is moved back.
template <class T, class Value, class AsBytes, class AsObject>
Status encode(Value &&value, AsBytes as_bytes, AsObject as_object) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    const T &plain = value;
    const corepost_bytes bytes = detail::bytes_of(plain);
    return Status::of(as_bytes(bytes.data, bytes.size));
  } else if constexpr (std::is_same_v<T, ArrowBatch>) {
    const T &batch = value;
    Status status = Status::of(as_object(batch.native()));
    if constexpr (std::is_same_v<Value, T>) {
      if (status) value = T();
    }
    return status;
  } else {
    static_assert(std::is_convertible_v<Value, T>,
                  "the value does not convert to the record's type");
    auto box = std::make_unique<T>(std::forward<Value>(value));
    Status status = detail::lend(box, as_object);
    if constexpr (std::is_same_v<Value, T> && std::is_move_assignable_v<T>) {
      if (box) value = std::move(*box);
    }
    return status;
  }
}

/// Whether an operator may emit by reference. It is shared by a run of stages that emit one type,
/// and is cleared if that run ends in something that keeps records.
using Lending = std::shared_ptr<bool>;

/// The bytes of a record that goes by reference. While they exist, the chain's current meta holds
/// their address. So no other bytes pass for them, not even a copy, whatever meta they are given.
class Lent {
 public:
  Lent(const void *value, const corepost_meta &current) noexcept
      : value_(value),
        flag_(const_cast<corepost_meta &>(current).reserved),
        outer_(std::exchange(flag_, reinterpret_cast<std::uintptr_t>(this))) {}
  Lent(const Lent &) = delete;
  ~Lent() { flag_ = outer_; }

  /// What the record refers to, if it is one of these, or else null.
  static const void *value_in(const corepost_record &record) noexcept {
    const std::uint64_t flag = record.meta->reserved;
    const bool is_lent = flag && flag == reinterpret_cast<std::uintptr_t>(record.data);
    return is_lent ? static_cast<const Lent *>(record.data)->value_ : nullptr;
  }

 private:
  const void *value_;
  std::uint64_t &flag_;
  std::uint64_t outer_;
};

/// The first byte of a record that has been through its codec, so that no text can pass for one.
inline constexpr char encoded_mark = '\xC0';

/// The bytes in which a record that has a codec or is trivially copyable crosses a channel.
template <class T>
corepost_bytes to_cross(const T &value, [[maybe_unused]] std::string &buffer) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    return detail::bytes_of(value);
  } else {
    buffer = encoded_mark;
    corepost::encode(value, buffer);
    return {buffer.data(), buffer.size()};
  }
}

/// What a record holds that is an object or goes by reference, or else null.
inline const void *referent(const corepost_record &record) noexcept {
  if (const void *value = Lent::value_in(record)) return value;
  return corepost_record_is_object(&record) ? record.data : nullptr;
}

/// A larger record is read in place if it is aligned: a copy would wait for the emitter's stores.
inline constexpr std::size_t largest_in_registers = 8;
/// A larger record that is not aligned is read from a copy on the heap.
inline constexpr std::size_t largest_on_stack = 1024;

/// Lends the `T` in `record` to `read`, which returns a C status.
template <class T, class Read>
corepost_status decode(const corepost_record &record, Read read) noexcept {
  constexpr auto mismatch = "a record is not of the type that its operator takes";
  if constexpr (std::is_same_v<T, std::string_view>) {
    return read(std::string_view(static_cast<const char *>(record.data), record.size));
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    if (record.size != sizeof(T)) return corepost_fail(mismatch);
    struct Copy {
      alignas(T) unsigned char bytes[sizeof(T)];
    };
    const auto read_at = [&](const void *it) {
      return read(*std::launder(static_cast<const T *>(it)));
    };
    const bool in_place = sizeof(T) > largest_in_registers &&
                          reinterpret_cast<std::uintptr_t>(record.data) % alignof(T) == 0;
    if constexpr (sizeof(T) <= largest_on_stack) {
      Copy copy;
      return read_at(in_place ? record.data : std::memcpy(&copy, record.data, sizeof(T)));
    } else {
      if (in_place) return read_at(record.data);
      const std::unique_ptr<Copy> copy(new (std::nothrow) Copy);
      if (!copy) return COREPOST_OUT_OF_MEMORY;
      return read_at(std::memcpy(copy.get(), record.data, sizeof(T)));
    }
  } else if constexpr (std::is_same_v<T, ArrowBatch>) {
    if (!corepost_record_arrow(&record)) return corepost_fail(mismatch);
    T batch;
    const corepost_status status = guarded([&] {
      corepost_object *object = nullptr;
      Status retained = Status::of(corepost_record_retain(&record, &object));
      return batch = T(object), retained;
    });
    return status ? status : read(std::as_const(batch));
  } else {
    const T *value = static_cast<const T *>(referent(record));
    [[maybe_unused]] std::conditional_t<has_codec<T>, std::optional<T>, bool> decoded{};
    if constexpr (has_codec<T>) {
      std::string_view bytes(static_cast<const char *>(record.data), record.size);
      if (!value && !bytes.empty() && bytes.front() == encoded_mark) {
        bytes.remove_prefix(1);
        const corepost_status status = guarded([&] {
          if (corepost::decode(decoded.emplace(), bytes) && bytes.empty()) value = &*decoded;
        });
        if (status) return status;
      }
    }
    return value ? read(*value) : corepost_fail(mismatch);
  }
}

/// Whether a callback takes its record over, as it can take no `const T &`.
template <class F, class T, class... Rest>
inline constexpr bool takes_over = !std::is_invocable_v<F &, const T &, Rest...>;

/// Fails if a stage that `takes` over what decode() has lent it is not its only reader.
template <bool takes, class T>
corepost_status check_taking([[maybe_unused]] const T &value,
                             [[maybe_unused]] const corepost_record &record) noexcept {
  if constexpr (takes && !std::is_trivially_copyable_v<T>) {
    if (referent(record) == std::addressof(value) && !corepost_record_is_exclusive(&record)) {
      return corepost_fail(
          "a stage cannot take over a record that has been broadcast, or passed on as a const "
          "reference");
    }
  }
  return COREPOST_OK;
}

/// What such a stage gets.
template <bool takes, class T>
decltype(auto) given(const T &value) noexcept {
  if constexpr (!takes) {
    return value;
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    return T(value);
  } else {
    return std::move(const_cast<T &>(value));
  }
}

}  // namespace detail

}  // namespace corepost

#endif
