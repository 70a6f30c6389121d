// How a call answers.

#ifndef COREPOST_STATUS_HPP
#define COREPOST_STATUS_HPP

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "../corepost.h"

#if defined(__GNUC__) || defined(__clang__)
#define COREPOST_NOINLINE [[gnu::noinline]]
#define COREPOST_COLD [[gnu::noinline, gnu::cold]]
#elif defined(_MSC_VER)
#define COREPOST_NOINLINE __declspec(noinline)
#define COREPOST_COLD __declspec(noinline)
#else
#define COREPOST_NOINLINE
#define COREPOST_COLD
#endif

namespace corepost {

/// Success, or a COREPOST_ code and a message. Full, closed and timed out allocate nothing.
class [[nodiscard]] Status {
 public:
  Status() noexcept = default;
  // What is always inlined lets a status that is ok stay in registers, as its address goes nowhere.
  COREPOST_ALWAYS_INLINE Status(Status &&other) noexcept : code_(other.code_), text_(other.text_) {
    other.text_ = nullptr;
  }
  Status(const Status &other) noexcept : Status(other.code_, other.text_) {}
  COREPOST_ALWAYS_INLINE Status &operator=(Status other) noexcept {
    char *const old = text_;
    code_ = other.code_, text_ = other.text_, other.text_ = old;
    return *this;
  }
  COREPOST_ALWAYS_INLINE ~Status() { delete[] text_; }

  /// The answer of the C call that this thread has just made.
  COREPOST_ALWAYS_INLINE static Status of(corepost_status code) noexcept {
    Status status;
    if (code != COREPOST_OK) status.code_ = code, status.text_ = last_text(code);
    return status;
  }

  /// For a callback to return.
  static Status failure(const std::string &why) noexcept { return of(corepost_fail(why.c_str())); }

  bool ok() const noexcept { return code_ == COREPOST_OK; }
  explicit operator bool() const noexcept { return ok(); }
  corepost_status code() const noexcept { return code_; }
  /// Valid as long as this status is.
  const char *message() const noexcept { return text_ ? text_ : corepost_status_name(code_); }

  /// Throws an Error unless it is ok.
  void check() const;

  /// What a C callback returns to pass this status on.
  COREPOST_ALWAYS_INLINE corepost_status pass_on() const noexcept {
    return text_ ? pass_on(code_, text_) : code_;
  }

 private:
  Status(corepost_status code, const char *text) noexcept
      : code_(code), text_(text ? copy(text) : nullptr) {}

  COREPOST_COLD static corepost_status pass_on(corepost_status code, const char *text) noexcept {
    if (code == COREPOST_FAILED) return corepost_fail(cause(text));
    // Another code keeps its text only while that is the thread's last error.
    return std::strcmp(text, corepost_last_error()) == 0 ? code : corepost_fail(text);
  }

  /// The text without the "failed: " that corepost_fail() puts before it.
  static const char *cause(const char *text) noexcept {
    constexpr std::string_view prefix = "failed: ";
    const bool has_prefix = std::strncmp(text, prefix.data(), prefix.size()) == 0;
    return text + (has_prefix ? prefix.size() : 0);
  }

  COREPOST_COLD static char *last_text(corepost_status code) noexcept {
    const char *text = corepost_last_error(), *name = corepost_status_name(code);
    return text == name || std::strcmp(text, name) == 0 ? nullptr : copy(text);
  }

  /// Without memory, the code's name has to do.
  COREPOST_NOINLINE static char *copy(const char *text) noexcept {
    char *copy = new (std::nothrow) char[std::strlen(text) + 1];
    return copy ? std::strcpy(copy, text) : nullptr;
  }

  corepost_status code_ = COREPOST_OK;
  /// Owned, or null.
  char *text_ = nullptr;
};

/// A status that is not ok, as an exception.
class Error : public std::runtime_error {
 public:
  explicit Error(Status status)
      : std::runtime_error(status.message()), status_(std::move(status)) {}

  const Status &status() const noexcept { return status_; }

 private:
  Status status_;
};

inline void Status::check() const {
  if (ok()) return;
#if __cpp_exceptions
  throw Error(*this);
#else
  std::abort();
#endif
}

/// A value, or the status that says why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(std::in_place_t, T value) : value_(std::in_place, std::move(value)) {}
  /// `failure` is not ok.
  Result(Status failure) noexcept : status_(std::move(failure)) {}

  bool ok() const noexcept { return value_.has_value(); }
  explicit operator bool() const noexcept { return ok(); }
  const Status &status() const noexcept { return status_; }
  corepost_status code() const noexcept { return status_.code(); }
  const char *message() const noexcept { return status_.message(); }

  /// The value. Throws an Error if there is none.
  T &value() & { return status_.check(), value_.value(); }
  const T &value() const & { return status_.check(), value_.value(); }
  T value() && { return std::move(value()); }

  T *operator->() { return std::addressof(value()); }
  const T *operator->() const { return std::addressof(value()); }

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace corepost

#endif
