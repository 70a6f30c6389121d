// Event time, windows and the interval join.

#ifndef COREPOST_WINDOW_HPP
#define COREPOST_WINDOW_HPP

#include "arrow.hpp"
#include "operator.hpp"

namespace corepost {

/// How watermarks follow the timestamps, which are the fields of the C struct.
struct Watermarks : corepost_watermark_options {
  /// For records that are at most `disorder` behind the newest before them.
  explicit Watermarks(Duration disorder) noexcept {
    corepost_watermark_options_init(this, sizeof(corepost_watermark_options));
    disorder_ns = disorder.ns();
  }

  Watermarks &every(std::uint64_t count, Duration period) noexcept {
    return records = count, period_ns = period.ns(), *this;
  }
  Watermarks &idle_after(Duration timeout) noexcept {
    return idle_timeout_ns = timeout.ns(), *this;
  }
  Watermarks &max_leap(Duration leap) noexcept { return max_leap_ns = leap.ns(), *this; }
};

/// The milliseconds from `start` up to, and not including, `end`.
struct Window {
  std::int64_t start, end;
};

/// How records are gathered. corepost_window_options says what each setting means.
class Windows {
 public:
  static Windows tumbling(Duration length) noexcept { return sliding(length, length); }
  static Windows sliding(Duration length, Duration slide) noexcept {
    Windows it;
    // To C a slide of 0 means tumbling, so the shortest that it refuses stands in.
    return it.options_.length_ns = length.ns(), it.options_.slide_ns = slide.ns() + !slide.ns(), it;
  }
  static Windows sessions(Duration gap) noexcept {
    Windows it;
    return it.options_.gap_ns = gap.ns(), it;
  }

  Windows &offset(std::int64_t milliseconds) noexcept {
    return options_.offset_ms = milliseconds, *this;
  }
  Windows &allowed_lateness(Duration it) noexcept { return options_.lateness_ns = it.ns(), *this; }
  Windows &in_processing_time() noexcept {
    return options_.domain = COREPOST_PROCESSING_TIME, *this;
  }

  const corepost_window_options &native() const noexcept { return options_; }

 private:
  Windows() noexcept { options_.size = sizeof options_; }

  corepost_window_options options_{};
};

/// An aggregate says what a window keeps of its records. Its `Accumulator` has a Codec and starts
/// as
/// `{}`. This one counts them.
struct Count {
  using Accumulator = std::uint64_t;

  template <class T>
  void add(Accumulator &count, const T &) const noexcept {
    count++;
  }
  /// Adds all that a later accumulator has had.
  void merge(Accumulator &count, Accumulator later) const noexcept { count += later; }
};

/// Keeps the records themselves. In a tumbling window they are in the order of their arrival.
template <class T>
struct Collect {
  using Accumulator = std::vector<T>;

  void add(Accumulator &all, const T &record) const { all.push_back(record); }
  void merge(Accumulator &all, const Accumulator &later) const {
    all.insert(all.end(), later.begin(), later.end());
  }
  /// Any aggregate may have this. Later records go into a new list, which `merge` appends when the
  /// window fires, and a checkpoint never copies the full one.
  bool is_full(const Accumulator &all) const noexcept { return all.size() >= 4096; }
};

namespace detail {

/// An event-time stage whose state is an `F` that finds the timestamp of a `T`.
template <class T, class F>
struct EventStage : corepost_event_stage {
  corepost_status find(const T &value, std::int64_t &time) noexcept {
    return guarded([&] { time = std::int64_t((*static_cast<F *>(state))(value)); });
  }

  /// Most records change nothing but the count. The library takes the rest.
  COREPOST_ALWAYS_INLINE corepost_status operator()(const T &value, corepost_context *context,
                                                    const corepost_record &record) noexcept {
    std::int64_t time = 0;
    if (const corepost_status status = find(value, time)) return status;
    if (time > newest || countdown == 1 || is_idle)
      return corepost_context_stamp(context, &record, time);
    // By way of the link, so that less is kept across the call.
    const auto stamp = [&]() -> std::int64_t & {
      return const_cast<std::int64_t &>(link_of(context).record.meta->timestamp);
    };
    const std::int64_t outer = std::exchange(stamp(), time);
    const corepost_status status = relay(context, record);
    stamp() = outer;
    return status ? corepost_context_emit_failed(context, status) : (countdown--, status);
  }
};

/// Stands where a stage has been given no callback for late records.
struct DropLate {};

template <class Aggregate, class = void>
inline constexpr bool can_be_full = false;
template <class Aggregate>
inline constexpr bool
    can_be_full<Aggregate, std::void_t<decltype(std::declval<const Aggregate &>().is_full(
                               std::declval<const typename Aggregate::Accumulator &>()))>> = true;

/// Windows in their chain.
template <class T, class Out, class F, class Aggregate, class Emit, class OnLate>
struct HeldWindows {
  using Finder = KeyFinder<T, F>;
  using Accumulator = typename Aggregate::Accumulator;

  static corepost_status add(corepost_chain *chain, const char *name, const Windows &windows,
                             void *state, corepost_release_fn release) {
    const HostType<Accumulator> type;
    const std::string key_format = stored_format<typename Finder::Key>();
    corepost_window_options it = windows.native();
    it.name = name;
    it.state = state;
    it.release = release;
    it.key_format = key_format.c_str();
    it.accumulator = type.native();
    it.add = [](void *self, void *to, const corepost_record *record) noexcept {
      Accumulator &all = *static_cast<Accumulator *>(to);
      if constexpr (is_column<F>) {
        return guarded([&] { return of(self).aggregate.add(all, Finder::row_of(*record)); });
      } else {
        return detail::decode<T>(*record, [&](const T &value) {
          return guarded([&] { return of(self).aggregate.add(all, value); });
        });
      }
    };
    it.merge = [](void *self, void *to, const void *later) noexcept {
      return guarded([&] {
        return of(self).aggregate.merge(*static_cast<Accumulator *>(to),
                                        *static_cast<const Accumulator *>(later));
      });
    };
    if constexpr (can_be_full<Aggregate>) {
      it.is_full = [](void *self, const void *all) noexcept -> bool {
        return of(self).aggregate.is_full(*static_cast<const Accumulator *>(all));
      };
    }
    it.emit = [](corepost_context *context, void *self, const corepost_window *over) noexcept {
      return with_output<Out>(context, nullptr, nullptr, of(self).lending, [&](Output<Out> &out) {
        return of(self).emit(key_from<typename Finder::Key>(over->key->data, over->key->size),
                             Window{over->start, over->end},
                             *static_cast<const Accumulator *>(over->accumulator), out);
      });
    };
    if constexpr (!std::is_same_v<OnLate, DropLate>) {
      it.on_late = [](corepost_context *context, void *self,
                      const corepost_record *record) noexcept {
        return detail::decode<T>(*record, [&](const T &value) {
          return with_output<Out, T>(
              context, nullptr, record, of(self).lending,
              [&](Output<Out> &out) { return of(self).on_late(value, out); });
        });
      };
    }
    if constexpr (is_column<F>) {
      return of(state).finder.add_window(chain, it);
    } else {
      it.key = Finder::template find<HeldWindows>;
      it.process = Stage<T, HeldWindows, false>::process;
      return corepost_chain_add_window(chain, &it);
    }
  }

  /// Adds most records to their accumulators here. The library takes the rest.
  COREPOST_ALWAYS_INLINE corepost_status operator()(const T &value, corepost_context *context,
                                                    const corepost_record &record) noexcept {
    corepost_key key;
    if (const corepost_status status = finder.find_in(value, key)) return status;
    if (void *all = corepost_context_accumulator(context, &key, record.meta->timestamp))
      return guarded([&] { return aggregate.add(*static_cast<Accumulator *>(all), value); });
    return detail::with_key(context, key, [&] { return relay(context, record); });
  }

  static HeldWindows &of(void *state) noexcept { return *static_cast<HeldWindows *>(state); }

  Finder finder;
  Aggregate aggregate;
  Emit emit;
  OnLate on_late;
  Lending lending;
};

/// An interval join in its chain. `T` is a variant of two types.
template <class T, class Out, class F, class Emit, class OnLate>
struct HeldJoin {
  static_assert(std::variant_size_v<T> == 2, "a join takes a std::variant of two types");
  using Finder = KeyFinder<T, F>;
  using First = std::variant_alternative_t<0, T>;
  using Second = std::variant_alternative_t<1, T>;

  static corepost_status add(corepost_chain *chain, const char *name, std::int64_t lower,
                             std::int64_t upper, void *state, corepost_release_fn release) {
    const HostType<First> first_type;
    const HostType<Second> second_type;
    const std::string key_format = stored_format<typename Finder::Key>();
    corepost_join_options it{};
    it.size = sizeof it;
    it.name = name;
    it.state = state;
    it.release = release;
    it.lower_ms = lower;
    it.upper_ms = upper;
    it.key_format = key_format.c_str();
    it.first_key = it.second_key = Finder::template find<HeldJoin>;
    it.first_type = first_type.native();
    it.second_type = second_type.native();
    it.keep_first = keep<0>;
    it.keep_second = keep<1>;
    it.emit = [](corepost_context *context, void *self, const void *first,
                 const void *second) noexcept {
      return with_output<Out>(context, nullptr, nullptr, of(self).lending, [&](Output<Out> &out) {
        return of(self).emit(*static_cast<const First *>(first),
                             *static_cast<const Second *>(second), out);
      });
    };
    if constexpr (!std::is_same_v<OnLate, DropLate>) {
      it.on_late = [](corepost_context *context, void *self, const void *first,
                      const void *second) noexcept {
        return with_output<Out>(context, nullptr, nullptr, of(self).lending, [&](Output<Out> &out) {
          return of(self).on_late(
              first ? T(std::in_place_index<0>, *static_cast<const First *>(first))
                    : T(std::in_place_index<1>, *static_cast<const Second *>(second)),
              out);
        });
      };
    }
    return corepost_chain_add_interval_join(chain, &it);
  }

  template <std::size_t side>
  static corepost_status keep(void *, void *to, const corepost_record *record) noexcept {
    return detail::decode<T>(*record, [&](const T &value) {
      return guarded(
          [&] { *static_cast<std::variant_alternative_t<side, T> *>(to) = std::get<side>(value); });
    });
  }

  static HeldJoin &of(void *state) noexcept { return *static_cast<HeldJoin *>(state); }

  Finder finder;
  Emit emit;
  OnLate on_late;
  Lending lending;
};

}  // namespace detail

}  // namespace corepost

#endif
