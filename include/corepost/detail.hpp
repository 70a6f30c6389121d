// What the wrappers are made of. Nothing here is part of the interface.

#ifndef COREPOST_DETAIL_HPP
#define COREPOST_DETAIL_HPP

#include <exception>

#include "status.hpp"

namespace corepost::detail {

/// Owns a C handle.
template <class Native, corepost_status (*free)(Native *)>
class Owner {
 public:
  Owner() noexcept = default;
  /// Takes the handle over.
  explicit Owner(Native *handle) noexcept : handle_(handle) {}

  Native *native() const noexcept { return handle_.get(); }
  /// Gives the handle up.
  Native *release() noexcept { return handle_.release(); }

 private:
  struct Free {
    void operator()(Native *handle) const noexcept { free(handle); }
  };
  std::unique_ptr<Native, Free> handle_;
};

/// Tells whether an exception that was thrown after this was made is unwinding the stack.
class Unwinding {
 public:
  explicit operator bool() const noexcept { return std::uncaught_exceptions() > earlier_; }

 private:
  int earlier_ = std::uncaught_exceptions();
};

/// Owns a C handle whose `end` lets work finish and commit. If an exception destroys the owner,
/// that work is incomplete, so `abandon` is called instead.
template <class Native, corepost_status (*end)(Native *), corepost_status (*abandon)(Native *)>
class WorkOwner {
 public:
  WorkOwner() noexcept = default;
  /// Takes the handle over.
  explicit WorkOwner(Native *handle) noexcept : handle_(handle, End()) {}

  Native *native() const noexcept { return handle_.get(); }
  /// Gives the handle up.
  Native *release() noexcept { return handle_.release(); }

 private:
  struct End {
    void operator()(Native *handle) const noexcept { unwinding ? abandon(handle) : end(handle); }
    Unwinding unwinding;
  };
  std::unique_ptr<Native, End> handle_{nullptr, End()};
};

/// Shows a borrowed C handle as a const `T`, which is an Owner.
template <class T>
class Borrowed {
 public:
  template <class Native>
  explicit Borrowed(const Native *handle) noexcept : owner_(const_cast<Native *>(handle)) {}
  ~Borrowed() { owner_.release(); }

  const T &operator*() const noexcept { return owner_; }

 private:
  T owner_;
};

/// Calls a C function whose last parameter is an output, and makes a `T` of that.
template <class T, class Output = decltype(std::declval<T>().native()), class... Parameters,
          class... Arguments>
Result<T> fetch(corepost_status (*function)(Parameters...), Arguments... arguments) {
  Output output{};
  Status status = Status::of(function(arguments..., &output));
  if (!status) return status;
  return {std::in_place, T(output)};
}

/// Runs the host's code for a C callback, so that no exception unwinds into the library.
template <class Body>
COREPOST_ALWAYS_INLINE corepost_status guarded(Body &&body) noexcept {
  using Returned = decltype(body());
  static_assert(std::is_void_v<Returned> || std::is_same_v<std::decay_t<Returned>, Status>,
                "a callback returns corepost::Status or nothing");
#if __cpp_exceptions
  try {
#endif
    if constexpr (std::is_void_v<Returned>) {
      body();
      return COREPOST_OK;
    } else {
      return body().pass_on();
    }
#if __cpp_exceptions
  } catch (const Error &error) {
    return error.status().pass_on();
  } catch (const std::exception &error) {
    return corepost_fail(error.what());
  } catch (...) {
    return corepost_fail("an exception that is no std::exception");
  }
#endif
}

/// For a C walk that cannot be stopped: calls `visit(Item...)` until that fails.
template <class... Item, class Each, class Native, class F>
Status walk(Each each, const Native *handle, F &visit) {
  Status first;
  auto step = [&](Item... item) noexcept {
    if (first) first = Status::of(guarded([&] { return visit(item...); }));
  };
  auto call = [](void *user, Item... item) { (*static_cast<decltype(step) *>(user))(item...); };
  Status walked = Status::of(each(handle, call, &step));
  return first ? walked : first;
}

/// Calls `callback` with both arguments, the first, or none: the most that it takes.
template <class F, class First, class Second>
decltype(auto) call_with_some(F &callback, First &first, Second &second) {
  if constexpr (std::is_invocable_v<F &, First &, Second &>) {
    return callback(first, second);
  } else if constexpr (std::is_invocable_v<F &, First &>) {
    return callback(first);
  } else {
    static_assert(std::is_invocable_v<F &>,
                  "a callback takes (State &, Context &), (State &) or nothing");
    return callback();
  }
}

template <class T>
void destroy(void *object) noexcept {
  delete static_cast<T *>(object);
}

/// Lends `object` to `call` with its release function, and gives it up if the call succeeds.
template <class T, class Call>
auto hand_over(std::unique_ptr<T> object, Call call) {
  auto answer = call(static_cast<void *>(object.get()), &destroy<T>);
  if (answer.ok()) static_cast<void>(object.release());
  return answer;
}

template <class F>
auto boxed(F &&value) {
  return std::make_unique<std::decay_t<F>>(std::forward<F>(value));
}

template <class T>
inline constexpr bool is_answer = std::is_same_v<T, Status>;
template <class T>
inline constexpr bool is_answer<Result<T>> = true;

/// Result<T>, or Status where there is no value. A Status or Result is not wrapped again.
template <class T>
using Answer =
    std::conditional_t<std::is_void_v<T>, Status, std::conditional_t<is_answer<T>, T, Result<T>>>;

}  // namespace corepost::detail

#endif
