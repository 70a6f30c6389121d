// The thread that tells the host of tasks that are stuck.

#ifndef COREPOST_WATCHDOG_HPP
#define COREPOST_WATCHDOG_HPP

#include "detail.hpp"
#include "duration.hpp"

namespace corepost {

/// What a watchdog has found. Task::borrow() shows its `task` as a Task.
using Stall = corepost_stall;

/// Calls the host when one piece of a task's work has run too long, or a task ignores a cancel. The
/// options of a task or a job put tasks under it. Its destructor stops it, and waits for that.
class Watchdog : public detail::Owner<corepost_watchdog, corepost_watchdog_free> {
 public:
  using Owner::Owner;

  /// Starts its thread, which calls `on_stall(const Stall &)` when work has run for `limit`, and
  /// again each time that its age has doubled. If that fails, so does the task that is stuck.
  template <class F>
  static Result<Watchdog> start(Duration limit, F on_stall) {
    const corepost_stall_fn tell = [](void *user, const Stall *stall) noexcept {
      return detail::guarded([&] { return (*static_cast<F *>(user))(*stall); });
    };
    return detail::hand_over(detail::boxed(std::move(on_stall)), [&](void *user, auto release) {
      return detail::fetch<Watchdog>(corepost_watchdog_start, limit.ns(), tell, user, release);
    });
  }
};

}  // namespace corepost

#endif
