// Keys: integers, enums, strings, and the optionals, pairs, tuples and structs with fields() of
// those.

#ifndef COREPOST_KEY_HPP
#define COREPOST_KEY_HPP

#include <array>

#include "stage.hpp"

namespace corepost::detail {

/// The key that `F` finds in a `T`. One that is a view of text is kept as a string.
template <class F, class T, class Found = std::decay_t<std::invoke_result_t<F &, const T &>>>
using KeyOf =
    std::conditional_t<std::is_convertible_v<Found, std::string_view>, std::string, Found>;

template <class K>
inline constexpr bool is_optional = false;
template <class K>
inline constexpr bool is_optional<std::optional<K>> = true;

/// A key of several parts hashes as Flink's Tuple does, and an empty optional as Java's null.
template <class K>
std::int32_t hash_of(const K &key) noexcept {
  if constexpr (std::is_enum_v<K>) {
    return key_hash(std::underlying_type_t<K>(key));
  } else if constexpr (is_optional<K>) {
    return key ? detail::hash_of(*key) : 0;
  } else if constexpr (has_fields<K>) {
    return detail::hash_of(fields_of(key));
  } else if constexpr (std::is_integral_v<K> || std::is_convertible_v<K, std::string_view>) {
    return key_hash(key);
  } else {
    std::uint32_t hash = 0;
    std::apply(
        [&](const auto &...part) {
          ((hash = 31 * hash + std::uint32_t(detail::hash_of(part))), ...);
        },
        key);
    return std::int32_t(hash);
  }
}

template <class... Part>
constexpr std::size_t size_of_numbers(Types<Part...>) {
  return (std::is_arithmetic_v<Part> && ...) ? (sizeof(Part) + ... + 0) : 0;
}

/// How many bytes a key has that is a pair, tuple or struct of numbers, or else 0.
template <class K>
inline constexpr std::size_t size_of_parts = has_fields<K>
                                                 ? size_of_numbers(decltype(parts_of<K>(0))())
                                                 : 0;
template <class... Part>
inline constexpr std::size_t size_of_parts<std::tuple<Part...>> = size_of_numbers(Types<Part...>());
template <class A, class B>
inline constexpr std::size_t size_of_parts<std::pair<A, B>> = size_of_numbers(Types<A, B>());

/// The bytes of the last key that it was shown, which are those of its codec.
template <class K, bool is_number = std::is_scalar_v<K>>
class KeyBytes {
 public:
  template <class Like>
  corepost_key of(const Like &key) {
    const corepost_bytes own = bytes(key);
    return {own.data, own.size, detail::hash_of(key)};
  }

  template <class Like>
  corepost_bytes bytes(const Like &key) {
    if constexpr (is_number) {
      kept_ = key;
      return {&kept_, sizeof kept_};
    } else if constexpr (size_of_parts<K> > 0) {
      char *to = kept_.data();
      auto put = [&](const auto &...part) {
        ((std::memcpy(to, &part, sizeof part), to += sizeof part), ...);
      };
      if constexpr (has_fields<K>) {
        std::apply(put, fields_of(key));
      } else {
        std::apply(put, key);
      }
      return {kept_.data(), kept_.size()};
    } else {
      if constexpr (std::is_same_v<K, std::string>) {
        // Short text is stored as a byte for its length and then itself, which needs no appending.
        const std::string_view text = key;
        if (text.size() < 128) {
          if (kept_.size() <= text.size()) kept_.resize(text.size() + 1);
          kept_[0] = char(text.size());
          text.copy(kept_.data() + 1, text.size());
          return {kept_.data(), text.size() + 1};
        }
      }
      kept_.clear();
      Codec<K>::encode(key, kept_);
      return {kept_.data(), kept_.size()};
    }
  }

 private:
  using Parts = std::array<char, size_of_parts<K>>;
  std::conditional_t<is_number, K, std::conditional_t<(size_of_parts<K> > 0), Parts, std::string>>
      kept_{};
};

/// Runs `call` with `key` as the current key of an operator that has none.
template <class Call>
COREPOST_ALWAYS_INLINE corepost_status with_key(corepost_context *context, const corepost_key &key,
                                                Call call) noexcept {
  corepost_current_key current{key, INT64_MIN};
  link_of(context).key = &current;
  const corepost_status status = call();
  return link_of(context).key = nullptr, status;
}

/// The key that KeyBytes has made these bytes of.
template <class K>
K key_from(const void *data, std::size_t size) {
  K key{};
  std::string_view bytes(static_cast<const char *>(data), size);
  static_cast<void>(corepost::decode(key, bytes));
  return key;
}

/// A function that finds the key of a `T`, as the library calls it.
template <class T, class F>
struct KeyFinder {
  using Key = KeyOf<F, T>;
  static_assert(has_codec<Key>, "a key needs a corepost::Codec");

  /// For a callback whose state is a `Holder` with this as its member `finder`.
  template <class Holder>
  static corepost_status find(void *state, const corepost_record *record,
                              corepost_key *key) noexcept {
    KeyFinder &self = static_cast<Holder *>(state)->finder;
    return detail::decode<T>(*record, [&](const T &value) { return self.find_in(value, *key); });
  }

  corepost_status find_in(const T &value, corepost_key &key) noexcept {
    return guarded([&] { key = bytes.of(key_of(value)); });
  }

  F key_of;
  KeyBytes<Key> bytes{};
};

}  // namespace corepost::detail

#endif
