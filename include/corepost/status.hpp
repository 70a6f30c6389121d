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

namespace corepost {

/// Success, or a COREPOST_ code and a message. Full, closed and timed out allocate nothing.
class [[nodiscard]] Status {
 public:
  Status() noexcept = default;
  Status(Status &&) noexcept = default;
  Status(const Status &other) noexcept : Status(other.code_, other.text_.get()) {}
  Status &operator=(Status other) noexcept {
    code_ = other.code_;
    text_ = std::move(other.text_);
    return *this;
  }

  /// The answer of the C call that this thread has just made.
  static Status of(corepost_status code) noexcept {
    return code == COREPOST_OK ? Status() : Status(code, last_text(code));
  }

  /// For a callback to return.
  static Status failure(const std::string &why) noexcept { return of(corepost_fail(why.c_str())); }

  bool ok() const noexcept { return code_ == COREPOST_OK; }
  explicit operator bool() const noexcept { return ok(); }
  corepost_status code() const noexcept { return code_; }
  /// Valid as long as this status is.
  const char *message() const noexcept { return text_ ? text_.get() : corepost_status_name(code_); }

  /// Throws an Error unless it is ok.
  void check() const;

  /// What a C callback returns to pass this status on.
  corepost_status pass_on() const noexcept {
    if (!text_) return code_;
    if (code_ == COREPOST_FAILED) return corepost_fail(cause());
    // Another code keeps its text only while that is the thread's last error.
    return std::strcmp(text_.get(), corepost_last_error()) == 0 ? code_
                                                                : corepost_fail(text_.get());
  }

 private:
  Status(corepost_status code, const char *text) noexcept
      : code_(code), text_(text ? copy(text) : nullptr) {}

  /// The text without the "failed: " that corepost_fail() puts before it.
  const char *cause() const noexcept {
    constexpr std::string_view prefix = "failed: ";
    const bool has_prefix = std::strncmp(text_.get(), prefix.data(), prefix.size()) == 0;
    return text_.get() + (has_prefix ? prefix.size() : 0);
  }

  [[gnu::noinline]] static const char *last_text(corepost_status code) noexcept {
    const char *text = corepost_last_error(), *name = corepost_status_name(code);
    return text == name || std::strcmp(text, name) == 0 ? nullptr : text;
  }

  /// Without memory, the code's name has to do.
  [[gnu::noinline]] static char *copy(const char *text) noexcept {
    char *copy = new (std::nothrow) char[std::strlen(text) + 1];
    return copy ? std::strcpy(copy, text) : nullptr;
  }

  corepost_status code_ = COREPOST_OK;
  std::unique_ptr<char[]> text_;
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
