// Lengths of time.

#ifndef COREPOST_DURATION_HPP
#define COREPOST_DURATION_HPP

#include <chrono>
#include <cstdint>
#include <type_traits>

#include "../corepost.h"

namespace corepost {

/// Any std::chrono duration converts to this, rounding up. One below zero counts as zero, and one
/// too long for 64 bits of nanoseconds as forever.
class Duration {
 public:
  template <class Rep, class Period>
  constexpr Duration(std::chrono::duration<Rep, Period> duration) noexcept {
    using Tick = std::ratio_divide<Period, std::nano>;
    if constexpr (std::is_integral_v<Rep> && sizeof(Rep) <= sizeof ns_ && Tick::den == 1) {
      // Not by long double, which has only 53 bits with MSVC and on Apple's processors.
      constexpr std::uint64_t tick = Tick::num;
      const auto count = static_cast<std::uint64_t>(duration.count() > 0 ? duration.count() : 0);
      ns_ = count > COREPOST_FOREVER / tick ? COREPOST_FOREVER : count * tick;
    } else {
      const long double exact = std::chrono::duration<long double, std::nano>(duration).count();
      if (exact >= static_cast<long double>(COREPOST_FOREVER)) {
        ns_ = COREPOST_FOREVER;
      } else if (exact > 0) {
        ns_ = static_cast<std::uint64_t>(exact);
        ns_ += static_cast<long double>(ns_) < exact;
      }
    }
  }

  static constexpr Duration from_ns(std::uint64_t ns) noexcept { return Duration(ns); }

  constexpr std::uint64_t ns() const noexcept { return ns_; }
  constexpr bool is_forever() const noexcept { return ns_ == COREPOST_FOREVER; }

  /// As std::chrono has it, where the longest is nanoseconds::max().
  constexpr std::chrono::nanoseconds chrono() const noexcept {
    constexpr auto longest = (std::chrono::nanoseconds::max)();
    return ns_ < static_cast<std::uint64_t>(longest.count()) ? std::chrono::nanoseconds(ns_)
                                                             : longest;
  }

 private:
  constexpr explicit Duration(std::uint64_t ns) noexcept : ns_(ns) {}

  std::uint64_t ns_ = 0;
};

/// One attempt.
inline constexpr Duration no_wait = Duration::from_ns(COREPOST_NO_WAIT);
/// No deadline, or no limit.
inline constexpr Duration forever = Duration::from_ns(COREPOST_FOREVER);

}  // namespace corepost

#endif
