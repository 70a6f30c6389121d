// Operators that have a life cycle, timers or state to checkpoint.

#ifndef COREPOST_OPERATOR_HPP
#define COREPOST_OPERATOR_HPP

#include "checkpoint.hpp"
#include "output.hpp"

namespace corepost {

/// The base of an operator from `In` to `Out`, where a source's `In` and a sink's `Out` are void.
///
/// Give it `process(const In &, Output<Out> &)`, or for a source `process(Output<Out> &)`, and hide
/// any of the members below. Each may return a Status instead. corepost_operator in corepost.h says
/// when each is called. The operator's mail, signals and timers take (Operator &, Output<Out> &).
template <class In, class Out = void>
struct Operator {
  using InRecord = In;
  using OutRecord = Out;
  using CorepostView = Output<Out>;

  void restore_piece(std::int32_t, std::string_view, Output<Out> &) {}
  void initialize(Snapshot, Output<Out> &) {}
  void open(Output<Out> &) {}
  void on_watermark(std::int64_t time, Output<Out> &out) { out.emit_watermark(time); }
  void on_idle(bool idle, Output<Out> &out) { out.emit_idle(idle); }
  void on_timer(const KeyedTimer &, Output<Out> &) {}
  bool is_settled() const noexcept { return true; }
  void prepare_snapshot(std::uint64_t, Output<Out> &) {}
  void snapshot(const SnapshotWriter &, Output<Out> &) {}
  void checkpoint_complete(std::uint64_t, Output<Out> &) {}
  void checkpoint_aborted(std::uint64_t, Output<Out> &) {}
  void end_input(Output<Out> &) {}
  void finish(Output<Out> &) {}
  void close(Output<Out> &) {}
};

namespace detail {

/// Calls `body` with an Output, whose failure comes before the body's own. The record is an `In`.
template <class Out, class In = void, class Body>
COREPOST_ALWAYS_INLINE corepost_status with_output(corepost_context *context, void *state,
                                                   const corepost_record *record,
                                                   const Lending &lending, Body body) noexcept {
#ifdef __GNUC__
  // The library always passes one, so no emit need test it.
  if (!context) __builtin_unreachable();
#endif
  Output<Out> out(context, state, record, lending, std::is_same_v<In, Out>);
  const corepost_status status = guarded([&] { return body(out); });
  return out.status() ? status : out.status().pass_on();
}

/// An operator in its chain. The C state is the address of both this and `op`.
template <class Op>
struct Held {
  Op op;
  Lending lending;
};

/// The members whose parameters differ for a keyed operator.
template <class Op, class = void>
struct Calls {
  template <class In, class Out>
  static auto process(Op &op, In &&value, Output<Out> &out) {
    return op.process(std::forward<In>(value), out);
  }
  template <class Out>
  static auto on_timer(Op &op, const KeyedTimer &timer, Output<Out> &out) {
    return op.on_timer(timer, out);
  }
};

template <class Op, class = void>
inline constexpr bool takes_rules = false;
template <class Op>
inline constexpr bool takes_rules<Op, std::void_t<typename Op::CorepostRule>> = true;

template <class Returned, class Class, class First, class... Rest>
First first_parameter(Returned (Class::*)(First, Rest...));
template <class Returned, class Class, class First, class... Rest>
First first_parameter(Returned (Class::*)(First, Rest...) const);

/// Whether an operator takes its records over.
template <class Op, class = void>
inline constexpr bool process_takes_over = false;
template <class Op>
inline constexpr bool process_takes_over<Op, std::void_t<decltype(first_parameter(&Op::process))>> =
    !std::is_convertible_v<const typename Op::InRecord &, decltype(first_parameter(&Op::process))>;

/// The C callbacks of an operator class, whose state starts with a Held.
template <class Op>
class Hooks {
  using In = typename Op::InRecord;
  using Out = typename Op::OutRecord;
  using Base = Operator<In, Out>;

 public:
  static corepost_operator describe(const char *name, void *state, corepost_release_fn release) {
    corepost_operator it{};
    it.size = sizeof it;
    it.name = name;
    it.state = state;
    it.release = release;
    it.process = process;
    if constexpr (takes_rules<Op>) it.process_broadcast = process_broadcast;
    set<&Op::initialize>(it.initialize);
    set<&Op::open>(it.open);
    set<&Op::on_watermark>(it.on_watermark);
    set<&Op::on_idle>(it.on_idle);
    set<&Op::prepare_snapshot>(it.prepare_snapshot);
    set<&Op::checkpoint_complete>(it.checkpoint_complete);
    set<&Op::checkpoint_aborted>(it.checkpoint_aborted);
    set<&Op::end_input>(it.end_input);
    set<&Op::finish>(it.finish);
    set<&Op::close>(it.close);
    if (is_own(&Op::restore_piece)) it.restore_piece = restore_piece;
    if (is_own(&Op::on_timer)) it.on_timer = on_timer;
    if (is_own(&Op::snapshot)) it.snapshot = snapshot;
    if (is_own(&Op::is_settled)) it.is_settled = is_settled;
    return it;
  }

 private:
  template <class Member, class Class>
  static constexpr bool is_own(Member Class::*) {
    return !std::is_same_v<Class, Base>;
  }

  template <class Body>
  static corepost_status enter(corepost_context *context, void *state,
                               const corepost_record *record, Body body) noexcept {
    return with_output<Out, In>(context, state, record, static_cast<Held<Op> *>(state)->lending,
                                body);
  }

  static Snapshot wrap(const corepost_snapshot *saved) noexcept { return Snapshot(saved); }
  template <class Plain>
  static Plain wrap(Plain value) noexcept {
    return value;
  }

  /// The part of the operator that declares a member, which may be a base class. GCC mistakes a
  /// call of a base's member on the derived type for type punning, and warns.
  template <class Member, class Class>
  static Class &declarer(Member Class::*, void *state) noexcept {
    return *static_cast<Op *>(state);
  }

  /// For a member that takes what the C callback does, and then the output.
  template <auto member, class... Arguments>
  static void set(corepost_status (*&callback)(corepost_context *, void *, Arguments...)) {
    if (!is_own(member)) return;
    callback = [](corepost_context *context, void *state, Arguments... arguments) noexcept {
      return enter(context, state, nullptr, [&](Output<Out> &out) {
        return (declarer(member, state).*member)(wrap(arguments)..., out);
      });
    };
  }

  static corepost_status process(corepost_context *context, void *state,
                                 const corepost_record *record) noexcept {
    Op &op = *static_cast<Op *>(state);
    if constexpr (std::is_void_v<In>) {
      return enter(context, state, record, [&](Output<Out> &out) { return op.process(out); });
    } else {
      return decode<In>(*record, [&](const In &value) {
        static constexpr bool takes = process_takes_over<Op>;
        if (const auto refusal = detail::check_taking<takes>(value, *record)) return refusal;
        return enter(context, state, record, [&](Output<Out> &out) {
          return Calls<Op>::process(op, detail::given<takes>(value), out);
        });
      });
    }
  }

  static corepost_status process_broadcast(corepost_context *context, void *state,
                                           const corepost_record *record) noexcept {
    return detail::decode<typename Op::CorepostRule>(*record, [&](const auto &rule) {
      return enter(context, state, record, [&](Output<Out> &out) {
        return static_cast<Op *>(state)->take_rule(rule, out);
      });
    });
  }

  static corepost_status restore_piece(corepost_context *context, void *state, std::int32_t group,
                                       const void *data, std::size_t size) noexcept {
    return enter(context, state, nullptr, [&](Output<Out> &out) {
      return static_cast<Op *>(state)->restore_piece(group, view(data, size), out);
    });
  }

  static corepost_status on_timer(corepost_context *context, void *state,
                                  corepost_time_domain domain, std::int64_t time,
                                  const corepost_record *key) noexcept {
    const KeyedTimer timer{domain, time, view(key->data, key->size), key->meta->key_hash};
    return enter(context, state, key, [&](Output<Out> &out) {
      return Calls<Op>::on_timer(*static_cast<Op *>(state), timer, out);
    });
  }

  static corepost_status snapshot(corepost_context *context, void *state,
                                  corepost_snapshot_writer *borrowed) noexcept {
    SnapshotWriter writer(borrowed);
    const corepost_status status = enter(context, state, nullptr, [&](Output<Out> &out) {
      return static_cast<Op *>(state)->snapshot(std::as_const(writer), out);
    });
    writer.release();
    return status;
  }

  static bool is_settled(void *state) noexcept {
    static_assert(noexcept(std::declval<Op &>().is_settled()), "is_settled() must be noexcept");
    return static_cast<Op *>(state)->is_settled();
  }
};

}  // namespace detail

/// Completes one request of an async stage, from any thread. Destroying it unfinished fails the
/// task, as the request could otherwise hold the chain up for ever.
template <class T>
class Completer {
 public:
  explicit Completer(corepost_completer *completer) noexcept : completer_(completer) {}
  corepost_completer *native() const noexcept { return completer_.native(); }

  /// Adds a result, of which a request may have any number.
  template <class V = T>
  Status push(V &&value) {
    return detail::encode<T>(
        std::forward<V>(value),
        [&](auto... bytes) { return corepost_completer_push(native(), bytes...); },
        [&](auto *object) { return corepost_completer_push_object(native(), object); });
  }

  void finish() noexcept { corepost_completer_finish(completer_.release()); }
  void fail(const std::string &why) noexcept {
    corepost_completer_fail(completer_.release(), why.c_str());
  }

 private:
  static corepost_status abandon(corepost_completer *completer) noexcept {
    return corepost_completer_fail(completer, "a completer was destroyed before it was finished");
  }

  detail::Owner<corepost_completer, abandon> completer_;
};

/// The limits of an async stage, which are the fields of the C struct.
struct AsyncOptions : corepost_async_options {
  AsyncOptions() noexcept { corepost_async_options_init(this, sizeof(corepost_async_options)); }

  AsyncOptions &timeout(Duration timeout) noexcept { return timeout_ns = timeout.ns(), *this; }
};

}  // namespace corepost

#endif
