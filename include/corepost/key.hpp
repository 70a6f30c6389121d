// Keys: integers, enums, strings, and the pairs, tuples and structs with fields() of those.

#ifndef COREPOST_KEY_HPP
#define COREPOST_KEY_HPP

#include "record.hpp"

namespace corepost::detail {

/// The key that `F` finds in a `T`. One that is a view of text is kept as a string.
template <class F, class T, class Found = std::decay_t<std::invoke_result_t<F &, const T &>>>
using KeyOf =
    std::conditional_t<std::is_convertible_v<Found, std::string_view>, std::string, Found>;

/// A key of several parts hashes as Flink's Tuple does.
template <class K>
std::int32_t hash_of(const K &key) noexcept {
  if constexpr (std::is_enum_v<K>) {
    return key_hash(std::underlying_type_t<K>(key));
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

/// The bytes of the last key that it was shown.
template <class K>
class KeyBytes {
 public:
  template <class Like>
  corepost_key of(const Like &key) {
    if constexpr (std::is_scalar_v<K>) {
      kept_ = key;
      return {&kept_, sizeof kept_, detail::hash_of(kept_)};
    } else {
      if constexpr (std::is_same_v<K, std::string>) {
        // Short text is stored as a byte for its length and then itself, which needs no appending.
        const std::string_view text = key;
        if (text.size() < 128) {
          if (kept_.size() <= text.size()) kept_.resize(text.size() + 1);
          kept_[0] = char(text.size());
          text.copy(kept_.data() + 1, text.size());
          return {kept_.data(), text.size() + 1, key_hash(text)};
        }
      }
      kept_.clear();
      Codec<K>::encode(key, kept_);
      return {kept_.data(), kept_.size(), detail::hash_of(key)};
    }
  }

 private:
  std::conditional_t<std::is_scalar_v<K>, K, std::string> kept_{};
};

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
    return detail::decode<T>(*record, [&](const T &value) {
      return guarded([&] { *key = self.bytes.of(self.key_of(value)); });
    });
  }

  F key_of;
  KeyBytes<Key> bytes{};
};

}  // namespace corepost::detail

#endif
