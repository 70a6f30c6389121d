// A mailbox, its options, and the ways to drive it.

#ifndef COREPOST_MAILBOX_HPP
#define COREPOST_MAILBOX_HPP

#include <algorithm>
#include <initializer_list>
#include <variant>

#include "sender.hpp"
#include "task.hpp"

namespace corepost {

/// The settings of a mailbox: by default three classes of 1,024 mails, with slots of 32 bytes.
class MailboxOptions {
 public:
  MailboxOptions() noexcept { corepost_mailbox_options_init(&options_, sizeof options_); }

  /// The capacity of every class.
  MailboxOptions &capacity(std::size_t mails) noexcept {
    for (auto &each : options_.classes) each.capacity = mails;
    return *this;
  }
  /// The largest mail that fits a slot, in every class.
  MailboxOptions &slot_size(std::size_t bytes) noexcept {
    for (auto &each : options_.classes) each.slot_size = bytes;
    return *this;
  }
  /// Each class's {capacity, slot size}, highest first.
  MailboxOptions &classes(std::initializer_list<corepost_class_options> classes) noexcept {
    options_.class_count = classes.size();
    std::copy_n(classes.begin(), (std::min)(classes.size(), std::size(options_.classes)),
                options_.classes);
    return *this;
  }
  /// Refuses a trivially copyable mail that does not fit its slot, instead of allocating it.
  MailboxOptions &refuse_large() noexcept { return options_.refuse_large = 1, *this; }

  /// How the owner idles.
  MailboxOptions &spin() noexcept { return options_.idle = COREPOST_IDLE_SPIN, *this; }
  MailboxOptions &sleep() noexcept { return options_.idle = COREPOST_IDLE_SLEEP, *this; }
  MailboxOptions &spin_then_sleep(Duration spin) noexcept {
    options_.idle = COREPOST_IDLE_SPIN_THEN_SLEEP;
    options_.spin_ns = spin.ns();
    return *this;
  }

  /// Lower classes, timers and the default action get a turn after at most this many mails.
  MailboxOptions &fair(std::uint64_t mails) noexcept {
    options_.priority = COREPOST_PRIORITY_FAIR;
    options_.fair_mails = mails;
    return *this;
  }
  /// The highest waiting class always runs next.
  MailboxOptions &strict() noexcept { return options_.priority = COREPOST_PRIORITY_STRICT, *this; }

  /// Never calls Linux's membarrier(). Each post and push then pays for a fence instead.
  MailboxOptions &forbid_membarrier() noexcept { return options_.forbid_membarrier = 1, *this; }

  /// Times one in so many mails, a power of two, and some records, for the metrics' histograms.
  MailboxOptions &sample_every(std::uint32_t mails) noexcept {
    return options_.sample_every = mails, *this;
  }

  /// Starts with no owner, so that the thread that runs it is the first to touch its memory.
  MailboxOptions &unowned() noexcept { return options_.unowned = 1, *this; }

  /// Timers go by `clock()`, a std::chrono duration. It outlives the mailbox and does not throw.
  template <class Clock>
  MailboxOptions &clock(Clock &clock) noexcept {
    options_.clock = [](void *it) noexcept { return Duration((*static_cast<Clock *>(it))()).ns(); };
    options_.clock_user = std::addressof(clock);
    return *this;
  }

  /// Holds `mutex` around everything that runs. It outlives the mailbox and does not throw.
  template <class Mutex>
  MailboxOptions &lock(Mutex &mutex) noexcept {
    options_.lock = [](void *it) noexcept { static_cast<Mutex *>(it)->lock(); };
    options_.unlock = [](void *it) noexcept { static_cast<Mutex *>(it)->unlock(); };
    options_.lock_user = std::addressof(mutex);
    return *this;
  }

  const corepost_mailbox_options *native() const noexcept { return &options_; }

 private:
  corepost_mailbox_options options_;
};

/// How much one step may do. It ends at whichever limit comes first.
struct Budget {
  /// The most mails, timers and default actions.
  std::uint64_t count = COREPOST_FOREVER;
  Duration time = forever;
};

/// Where a step left off.
struct Step {
  corepost_progress progress = COREPOST_PROGRESS_MORE;
  /// How long the host may sleep if the descriptor stays quiet.
  Duration next_timer = forever;

  /// Step again, without waiting for the descriptor.
  bool has_more() const noexcept {
    return progress == COREPOST_PROGRESS_MORE || progress == COREPOST_PROGRESS_PAUSED;
  }
  /// The loop is over for good.
  bool has_ended() const noexcept { return !has_more() && progress != COREPOST_PROGRESS_IDLE; }
};

namespace detail {

template <class Native>
Result<Step> step(corepost_status (*function)(Native *, std::uint64_t, std::uint64_t,
                                              corepost_progress *, std::uint64_t *),
                  Native *handle, Budget budget) {
  corepost_progress progress{};
  auto sleep = fetch<std::uint64_t, std::uint64_t>(function, handle, budget.count, budget.time.ns(),
                                                   &progress);
  if (!sleep) return sleep.status();
  return {std::in_place, {progress, Duration::from_ns(sleep.value())}};
}

}  // namespace detail

/// A mailbox whose mail gets a `State`. Any thread posts; the one that owns it runs the mail.
///
/// Destroying it releases queued mail unrun. Do that on the owner thread, or after disown().
template <class State = std::monostate>
class Mailbox : public detail::Owner<corepost_mailbox, corepost_mailbox_free> {
 public:
  using Owner::Owner;

  /// A mailbox that this thread owns, with a state made of `arguments` that lives as long.
  template <class... Arguments>
  static Result<Mailbox> create(const MailboxOptions &options = {}, Arguments &&...arguments) {
    auto state = std::make_unique<State>(std::forward<Arguments>(arguments)...);
    return detail::hand_over(std::move(state), [&](void *pointer, auto release) {
      return detail::fetch<Mailbox>(corepost_mailbox_new, options.native(), pointer, release);
    });
  }

  /// The same over a state that stays the caller's, and outlives the mailbox or its task.
  static Result<Mailbox> over(State &state, const MailboxOptions &options = {}) {
    return detail::fetch<Mailbox>(corepost_mailbox_new, options.native(), std::addressof(state),
                                  nullptr);
  }

  /// A sender to one class, where 0 is the highest. Any thread.
  Result<Sender<State>> sender(std::uint32_t class_index) const {
    return detail::fetch<Sender<State>>(corepost_mailbox_sender, native(), class_index);
  }
  /// A sender to the normal class, or to the only one. Any thread.
  Result<Sender<State>> sender() const { return sender(detail::usual_class(control())); }

  Control control() const noexcept { return Control(corepost_mailbox_control(native())); }
  /// For the owner to register signals and timers between steps.
  Context<State> context() const noexcept {
    return Context<State>(corepost_mailbox_context(native()));
  }

  /// Sets the default action, which the loop calls between batches of mail until it is suspended.
  template <class F>
  Status set_action(F action) {
    return detail::hand_over(detail::boxed(std::move(action)), [&](void *user, auto release) {
      return Status::of(
          corepost_mailbox_set_action(native(), Context<State>::template run<F>, user, release));
    });
  }

  /// Hands the mailbox to a new task, in a slot of `executor` if there is one. Make senders first:
  /// this object is empty if the call succeeds.
  Result<Task> spawn(const TaskOptions &options = {}, const Executor *executor = nullptr) {
    auto task = options.with_native([&](const corepost_task_options *native_options) {
      return detail::fetch<Task>(corepost_mailbox_spawn, native(),
                                 executor ? executor->native() : nullptr, native_options);
    });
    if (task) release();
    return task;
  }

  /// Runs on this thread until the loop is paused, finished or closed. After a callback's failure
  /// the mailbox is still open, and the next call carries on.
  Result<corepost_progress> run() {
    return detail::fetch<corepost_progress, corepost_progress>(corepost_mailbox_run, native());
  }
  /// The same within a budget, and without ever waiting.
  Result<Step> step(Budget budget = {}) {
    return detail::step(corepost_mailbox_step, native(), budget);
  }
  /// For the host's event loop: step when it is readable. Do not read or close it.
  Result<corepost_descriptor> descriptor() {
    return detail::fetch<corepost_descriptor, corepost_descriptor>(corepost_mailbox_descriptor,
                                                                   native());
  }

  /// Calls `callback` now, as if it were a mail under a step.
  template <class F>
  Status enter(F callback) {
    return Status::of(corepost_mailbox_enter(native(), Context<State>::template run<F>,
                                             std::addressof(callback)));
  }

  /// Runs the mail that is queued now.
  Status drain() noexcept { return Status::of(corepost_mailbox_drain(native())); }
  /// Refuses posts, runs every mail whose post succeeded, and closes.
  Status shutdown() noexcept { return Status::of(corepost_mailbox_shutdown(native())); }
  /// Refuses posts, and releases queued mail unrun.
  Status close() noexcept { return Status::of(corepost_mailbox_close(native())); }

  /// Gives up ownership, so that another thread can adopt the mailbox.
  Status disown() noexcept { return Status::of(corepost_mailbox_disown(native())); }
  Status adopt() noexcept { return Status::of(corepost_mailbox_adopt(native())); }
};

}  // namespace corepost

#endif
