// How a C++ value becomes bytes, for a checkpoint or a channel.

#ifndef COREPOST_CODEC_HPP
#define COREPOST_CODEC_HPP

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "detail.hpp"

namespace corepost {

/// Numbers, enums, std::string, and the pairs, tuples, optionals, variants, arrays, vectors, maps
/// and sets of such types have codecs. A struct gets one by naming its format and its fields:
///
///     struct Order {
///       std::uint64_t price;
///       std::string currency;
///       static constexpr auto format = "order/2";
///       auto fields() { return std::tie(price, currency); }
///     };
///
/// Change the format whenever the fields, or their formats, change. A checkpoint stores both, and
/// is refused if only the fields differ. To read an older format, add
/// `bool migrate(std::string_view format, std::string_view &bytes)`, which fills the fields with
/// decode() and returns false for a format that it does not know.
///
/// For any other type that has a default constructor, specialise this with the static members
/// `std::string format()`, `void encode(const T &, std::string &bytes)`,
/// `bool decode(T &, std::string_view &bytes)` and, if you like, `bool migrate(T &, format,
/// bytes)`.
template <class T, class = void>
struct Codec {};

/// Appends a value's bytes.
template <class T>
void encode(const T &value, std::string &bytes) {
  Codec<T>::encode(value, bytes);
}

/// Fills a new value from the front of `bytes`. It is false if they do not hold one.
template <class T>
[[nodiscard]] bool decode(T &value, std::string_view &bytes) {
  return Codec<T>::decode(value, bytes);
}

namespace detail {

template <class T, class = void>
inline constexpr bool has_codec = false;
template <class T>
inline constexpr bool has_codec<T, std::void_t<decltype(Codec<T>::format())>> = true;

template <class... T>
using IfCodecs = std::enable_if_t<(has_codec<T> && ...)>;

template <class T, class = void>
inline constexpr bool has_fields = false;
template <class T>
inline constexpr bool has_fields<
    T, std::void_t<decltype(std::string(T::format)), decltype(std::declval<T &>().fields())>> =
    true;

/// fields() only ties the members together, and they are only read.
template <class T>
auto fields_of(const T &value) {
  return const_cast<T &>(value).fields();
}

template <class... T>
std::string format_of(const char *name) {
  std::string parts;
  ((parts += (parts.empty() ? "" : ",") + Codec<T>::format()), ...);
  return name + ('<' + parts + '>');
}

template <class... T>
struct Types {};

/// The types that a codec is made of. One of the host's own does not say.
template <class T>
typename Codec<T>::CorepostParts parts_of(int) {
  return {};
}
template <class T>
Types<> parts_of(long) {
  return {};
}

struct TypesOf {
  template <class... T>
  Types<std::decay_t<T>...> operator()(T &&...) const {
    return {};
  }
};

/// Appends a line for each struct in `T`, but not again for one that holds itself.
template <class T, class... Outer, class... Part>
void describe([[maybe_unused]] std::string &lines, Types<Part...>) {
  if constexpr (!(std::is_same_v<T, Outer> || ...) && sizeof...(Part) > 0) {
    if constexpr (has_fields<T>)
      lines += '\n' + Codec<T>::format() + " = " + format_of<Part...>("tuple");
    (detail::describe<Part, T, Outer...>(lines, parts_of<Part>(0)), ...);
  }
}

/// The format of `T`, and the fields of its structs, for the library to compare at a restore.
template <class T>
std::string stored_format() {
  std::string lines = Codec<T>::format();
  detail::describe<T>(lines, parts_of<T>(0));
  return lines;
}

template <class T>
auto migrate(T &value, std::string_view format, std::string_view &bytes, int)
    -> decltype(Codec<T>::migrate(value, format, bytes)) {
  return Codec<T>::migrate(value, format, bytes);
}
template <class T>
bool migrate(T &, std::string_view, std::string_view &, long) {
  return false;
}

/// Reads a value that was stored in `format`, which may or may not be its own.
template <class T>
bool decode_from(T &value, std::string_view format, std::string_view &bytes) {
  return format == Codec<T>::format() ? corepost::decode(value, bytes)
                                      : detail::migrate(value, format, bytes, 0);
}

/// Takes "name<" and ">" off a format.
inline bool unwrap(std::string_view &format, std::string_view opening) noexcept {
  if (format.substr(0, opening.size()) != opening || format.back() != '>') return false;
  format = format.substr(opening.size(), format.size() - opening.size() - 1);
  return true;
}

/// Takes the first of a list of formats off it, with its comma.
inline std::string_view take_format(std::string_view &formats) noexcept {
  std::size_t end = 0;
  for (int depth = 0; end < formats.size() && (depth != 0 || formats[end] != ','); end++)
    depth += (formats[end] == '<') - (formats[end] == '>');
  const std::string_view first = formats.substr(0, end);
  formats.remove_prefix(end + (end < formats.size()));
  return first;
}

/// Seven bits to a byte, lowest first.
inline void encode_length(std::size_t length, std::string &bytes) {
  for (; length > 127; length >>= 7) bytes += char(length | 128);
  bytes += char(length);
}

inline bool decode_length(std::size_t &length, std::string_view &bytes) noexcept {
  length = 0;
  for (unsigned shift = 0; shift < 8 * sizeof length && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    length |= std::size_t(byte & 127) << shift;
    if (byte < 128) return true;
  }
  return false;
}

template <class Tuple, class... Parts>
struct TupleCodec {
  using CorepostParts = Types<Parts...>;
  static std::string format() { return format_of<Parts...>("tuple"); }
  template <class Like = Tuple>
  static void encode(const Like &all, std::string &bytes) {
    std::apply([&](const auto &...part) { (corepost::encode(part, bytes), ...); }, all);
  }
  template <class Like = Tuple>
  static bool decode(Like &all, std::string_view &bytes) {
    return std::apply([&](auto &...part) { return (corepost::decode(part, bytes) && ...); }, all);
  }
  template <class Like = Tuple>
  static bool migrate(Like &all, std::string_view format, std::string_view &bytes) {
    auto read = [&](auto &...part) {
      return (detail::decode_from(part, take_format(format), bytes) && ...);
    };
    return unwrap(format, "tuple<") && std::apply(read, all) && format.empty();
  }
};

/// All containers have one format, so that one may take another's place.
template <class Container, class Item>
struct ListCodec {
  using CorepostParts = Types<Item>;
  static std::string format() { return format_of<Item>("list"); }
  static void encode(const Container &all, std::string &bytes) {
    encode_length(all.size(), bytes);
    for (const auto &item : all) Codec<Item>::encode(item, bytes);
  }
  static bool decode(Container &all, std::string_view &bytes) {
    return fill(all, bytes, [&](Item &item) { return corepost::decode(item, bytes); });
  }
  static bool migrate(Container &all, std::string_view format, std::string_view &bytes) {
    return unwrap(format, "list<") &&
           fill(all, bytes, [&](Item &item) { return decode_from(item, format, bytes); });
  }

 private:
  template <class Read>
  static bool fill(Container &all, std::string_view &bytes, Read read) {
    std::size_t length = 0;
    if (!decode_length(length, bytes)) return false;
    for (all.clear(); length > 0; length--) {
      Item item{};
      if (!read(item)) return false;
      all.insert(all.end(), std::move(item));
    }
    return true;
  }
};

}  // namespace detail

template <class T>
struct Codec<T, std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>> {
  static std::string format() {
    if (std::is_same_v<T, bool>) return "bool";
    const char *kind = std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
    return kind + std::to_string(8 * sizeof(T));
  }
  static void encode(T number, std::string &bytes) {
    bytes.append(reinterpret_cast<const char *>(&number), sizeof number);
  }
  static bool decode(T &number, std::string_view &bytes) noexcept {
    if (bytes.size() < sizeof number) return false;
    if constexpr (std::is_same_v<T, bool>) {
      number = bytes.front() != 0;
    } else {
      std::memcpy(&number, bytes.data(), sizeof number);
    }
    bytes.remove_prefix(sizeof number);
    return true;
  }
};

template <>
struct Codec<std::string> {
  static std::string format() { return "string"; }
  static void encode(std::string_view text, std::string &bytes) {
    detail::encode_length(text.size(), bytes);
    bytes += text;
  }
  static bool decode(std::string &text, std::string_view &bytes) {
    std::size_t length = 0;
    if (!detail::decode_length(length, bytes) || length > bytes.size()) return false;
    text = bytes.substr(0, length);
    bytes.remove_prefix(length);
    return true;
  }
};

template <class T>
struct Codec<T, std::enable_if_t<detail::has_fields<T>>> {
  using CorepostParts = decltype(std::apply(detail::TypesOf(), std::declval<T &>().fields()));
  static std::string format() { return T::format; }
  static void encode(const T &value, std::string &bytes) {
    Fields::encode(detail::fields_of(value), bytes);
  }
  static bool decode(T &value, std::string_view &bytes) {
    auto fields = value.fields();
    return Fields::decode(fields, bytes);
  }
  template <class Own = T>
  static auto migrate(Own &value, std::string_view format, std::string_view &bytes)
      -> decltype(value.migrate(format, bytes)) {
    return value.migrate(format, bytes);
  }

 private:
  using Fields = detail::TupleCodec<void>;
};

template <class... T>
struct Codec<std::tuple<T...>, detail::IfCodecs<T...>>
    : detail::TupleCodec<std::tuple<T...>, T...> {};
template <class A, class B>
struct Codec<std::pair<A, B>, detail::IfCodecs<A, B>> : detail::TupleCodec<std::pair<A, B>, A, B> {
};

template <class T>
struct Codec<std::vector<T>, detail::IfCodecs<T>> : detail::ListCodec<std::vector<T>, T> {};
template <class T>
struct Codec<std::set<T>, detail::IfCodecs<T>> : detail::ListCodec<std::set<T>, T> {};
template <class T>
struct Codec<std::unordered_set<T>, detail::IfCodecs<T>>
    : detail::ListCodec<std::unordered_set<T>, T> {};
template <class K, class V>
struct Codec<std::map<K, V>, detail::IfCodecs<K, V>>
    : detail::ListCodec<std::map<K, V>, std::pair<K, V>> {};
template <class K, class V>
struct Codec<std::unordered_map<K, V>, detail::IfCodecs<K, V>>
    : detail::ListCodec<std::unordered_map<K, V>, std::pair<K, V>> {};

/// It is a list too, whose length must be right.
template <class T, std::size_t size>
struct Codec<std::array<T, size>, detail::IfCodecs<T>> : detail::ListCodec<std::array<T, size>, T> {
  static bool decode(std::array<T, size> &all, std::string_view &bytes) {
    return fill(all, bytes, [&](T &item) { return corepost::decode(item, bytes); });
  }
  static bool migrate(std::array<T, size> &all, std::string_view format, std::string_view &bytes) {
    return detail::unwrap(format, "list<") &&
           fill(all, bytes, [&](T &item) { return detail::decode_from(item, format, bytes); });
  }

 private:
  template <class Read>
  static bool fill(std::array<T, size> &all, std::string_view &bytes, Read read) {
    std::size_t length = 0;
    return detail::decode_length(length, bytes) && length == size &&
           std::all_of(all.begin(), all.end(), read);
  }
};

template <class T>
struct Codec<std::optional<T>, detail::IfCodecs<T>> {
  using CorepostParts = detail::Types<T>;
  static std::string format() { return detail::format_of<T>("option"); }
  static void encode(const std::optional<T> &value, std::string &bytes) {
    corepost::encode(value.has_value(), bytes);
    if (value) corepost::encode(*value, bytes);
  }
  static bool decode(std::optional<T> &value, std::string_view &bytes) {
    bool is_there = false;
    value.reset();
    return corepost::decode(is_there, bytes) &&
           (!is_there || corepost::decode(value.emplace(), bytes));
  }
  static bool migrate(std::optional<T> &value, std::string_view format, std::string_view &bytes) {
    bool is_there = false;
    return detail::unwrap(format, "option<") && corepost::decode(is_there, bytes) &&
           (!is_there || detail::decode_from(value.emplace(), format, bytes));
  }
};

template <class... T>
struct Codec<std::variant<T...>, detail::IfCodecs<T...>> {
  using CorepostParts = detail::Types<T...>;
  static std::string format() { return detail::format_of<T...>("variant"); }
  static void encode(const std::variant<T...> &value, std::string &bytes) {
    detail::encode_length(value.index(), bytes);
    std::visit([&](const auto &it) { corepost::encode(it, bytes); }, value);
  }
  static bool decode(std::variant<T...> &value, std::string_view &bytes) {
    std::size_t index = 0;
    return detail::decode_length(index, bytes) &&
           pick(value, index, bytes, std::index_sequence_for<T...>());
  }

 private:
  template <std::size_t... each>
  static bool pick(std::variant<T...> &value, std::size_t index, std::string_view &bytes,
                   std::index_sequence<each...>) {
    return ((index == each && corepost::decode(value.template emplace<each>(), bytes)) || ...);
  }
};

namespace detail {

/// Tells the library how to keep a `T` in state.
template <class T>
class HostType {
  static_assert(has_codec<T>, "state needs a type that has a corepost::Codec");

 public:
  HostType() {
    type_.size = sizeof type_;
    type_.format = format_.c_str();
    type_.value_size = sizeof(T);
    type_.alignment = alignof(T);
    if constexpr (!std::is_arithmetic_v<T>)
      type_.create = [](void *at) noexcept { return guarded([&] { new (at) T{}; }); };
    if constexpr (!std::is_trivially_copyable_v<T>) {
      type_.copy = [](void *at, const void *from) noexcept {
        return guarded([&] { new (at) T(*static_cast<const T *>(from)); });
      };
      type_.destroy = [](void *value) noexcept { static_cast<T *>(value)->~T(); };
    }
    type_.encode = [](const void *value, corepost_encoder *encoder) noexcept {
      if constexpr (std::is_arithmetic_v<T>)
        return corepost_encoder_append(encoder, value, sizeof(T));
      return guarded([&] {
        std::string bytes;
        corepost::encode(*static_cast<const T *>(value), bytes);
        return Status::of(corepost_encoder_append(encoder, bytes.data(), bytes.size()));
      });
    };
    type_.decode = [](void *value, corepost_bytes *bytes) noexcept {
      return read(bytes, COREPOST_BAD_CHECKPOINT,
                  [&](auto &rest) { return corepost::decode(*static_cast<T *>(value), rest); });
    };
    type_.migrate = [](void *value, corepost_bytes *bytes, const char *format) noexcept {
      return read(bytes, COREPOST_NOT_FOUND, [&](auto &rest) {
        return detail::migrate(*static_cast<T *>(value), format, rest, 0);
      });
    };
  }
  HostType(const HostType &) = delete;

  const corepost_type *native() const noexcept { return &type_; }

 private:
  template <class Decode>
  static corepost_status read(corepost_bytes *bytes, corepost_status refusal,
                              Decode decode) noexcept {
    std::string_view rest(static_cast<const char *>(bytes->data), bytes->size);
    bool is_read = false;
    const corepost_status status = guarded([&] { is_read = decode(rest); });
    *bytes = {rest.data(), rest.size()};
    return status || is_read ? status : refusal;
  }

  std::string format_ = stored_format<T>();
  corepost_type type_{};
};

}  // namespace detail

}  // namespace corepost

#endif
