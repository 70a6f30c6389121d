// Typed operators that call each other directly on one thread.

#ifndef COREPOST_CHAIN_HPP
#define COREPOST_CHAIN_HPP

#include <map>

#include "inlet.hpp"
#include "mailbox.hpp"
#include "operator.hpp"
#include "sink.hpp"
#include "state.hpp"
#include "window.hpp"

namespace corepost {

/// What a chain puts out once it ends in outputs, for a job to connect.
template <class T>
struct Outputs;

template <class In, class Out>
class Chain;

namespace detail {

/// Its address stands for `T`, with no need of RTTI.
template <class T>
inline char type_mark;

/// The mark of each operator's class, by its name.
using OperatorTypes = std::map<std::string, const char *>;

/// Fails if the operator `name` is known to be no `Op`.
template <class Op>
Status check_type(const OperatorTypes &types, const std::string &name) {
  const auto known = types.find(name);
  if (known == types.end() || known->second == &type_mark<Op>) return {};
  return Status::failure("the operator \"" + name + "\" is of another type");
}

/// A chain under construction, whatever its types.
struct ChainParts {
  explicit ChainParts(corepost_chain *chain) noexcept : handle(chain) {}
  ChainParts(Result<Owner<corepost_chain, corepost_chain_free>> head) : status(head.status()) {
    if (head) handle = std::move(head).value();
  }

  Owner<corepost_chain, corepost_chain_free> handle;
  /// The first failure to add a stage.
  Status status;
  OperatorTypes operator_types;
  /// That of the last stages, if they emit a type that is not trivially copyable.
  Lending lending;
};

template <class T>
Lending new_lending() {
  if constexpr (!std::is_void_v<T>) {
    if constexpr (!std::is_trivially_copyable_v<T> && !std::is_same_v<T, ArrowBatch>)
      return std::make_shared<bool>(true);
  }
  return {};
}

template <class... Parameters, class... Arguments>
ChainParts head(corepost_status (*function)(Parameters...), Arguments... arguments) {
  return fetch<Owner<corepost_chain, corepost_chain_free>>(function, arguments...);
}

template <class T, class F>
struct Source : Operator<void, T> {
  auto process(Output<T> &out) { return pull(out); }
  F pull;
};

/// Takes each record through its codec, and passes on as it is one that has not been through that.
template <class T>
struct Decoder {
  static corepost_status process(corepost_context *context, void *state,
                                 const corepost_record *record) noexcept {
    if (referent(*record)) return pass_on(context, state, record);
    return detail::decode<T>(*record, [&](const T &value) {
      return with_output<T>(context, nullptr, record, static_cast<Decoder *>(state)->lending,
                            [&](Output<T> &out) { out.emit(detail::given<true>(value)); });
    });
  }

  static corepost_status pass_on(corepost_context *context, void *,
                                 const corepost_record *record) noexcept {
    return corepost_emit(context, record->data, record->size);
  }

  Lending lending;
};

}  // namespace detail

/// Operators that take `In` and put out `Out`. `In` is void after a source or inlet, and `Out` is
/// void after a sink.
///
/// Each stage takes the chain over and returns the longer one. If adding a stage fails, every call
/// that uses the chain returns that failure. The lambda of a map, filter, key or sink takes
/// (const Out &) or (const Out &, const Meta &). That of a map, flat_map, async stage or sink, and
/// an operator's process(), may take `Out &&` instead, and so take the record over.
///
/// Destroy a chain that was started on its owner's thread, or after close() or disown().
template <class In, class Out>
class [[nodiscard]] Chain {
 public:
  using OutRecord = Out;

  explicit Chain(detail::ChainParts parts) : parts_(std::move(parts)) {}
  corepost_chain *native() const noexcept { return stop_lending(), handle(); }
  /// Gives the handle up.
  corepost_chain *release() noexcept { return stop_lending(), parts_.handle.release(); }
  /// Whether every stage was added.
  const Status &status() const noexcept { return parts_.status; }

  /// Calls `process(const Out &, Output<Next> &)`, which emits any number of records.
  template <class Next, class F>
  Chain<In, Next> flat_map(F process) && {
    static constexpr bool takes = detail::takes_over<F, Out, Output<Next> &>;
    if (takes) stop_lending();
    return stage<Next>(
        [process = std::move(process), lending = emits<Next>()](
            const auto &value, auto *context, const corepost_record &record) mutable {
          if (const auto refusal = detail::check_taking<takes>(value, record)) return refusal;
          return detail::with_output<Next, Out>(
              context, nullptr, &record, lending,
              [&](Output<Next> &out) { return process(detail::given<takes>(value), out); });
        });
  }

  /// Emits what `function` returns.
  template <class F>
  auto map(F function) && {
    using Given = std::conditional_t<takes_over<F>(), Out &&, const Out &>;
    using Next = std::decay_t<decltype(apply(function, std::declval<Given>(), Meta()))>;
    if constexpr (!takes_over<F>() && detail::is_flat<Next> &&
                  sizeof(Next) <= detail::largest_on_stack) {
      // The result outlives the call, which can so end in a jump.
      struct Place {
        alignas(Next) unsigned char bytes[sizeof(Next)];
      };
      emits<Next>();
      return relay<Next>(
          [function = std::move(function), place = Place()](const Out &value, auto *context,
                                                            const corepost_record &record) mutable {
            const corepost_status status = detail::guarded([&] {
              ::new (static_cast<void *>(&place)) Next(apply(function, value, *record.meta));
            });
            if (status) return corepost_context_relay_failed(context, status);
            return detail::relay(context, corepost_bytes{&place, sizeof(Next)});
          });
    } else {
      return std::move(*this).template flat_map<Next>(
          [function = std::move(function)](Given value, Output<Next> &out) mutable {
            out.emit(apply(function, std::forward<Given>(value), out.meta()));
          });
    }
  }

  template <class F>
  Chain filter(F keep) && {
    return relay<Out>([keep = std::move(keep)](const Out &value, auto *context,
                                               const corepost_record &record) mutable {
      bool kept = false;
      const auto status = detail::guarded([&] { kept = bool(apply(keep, value, *record.meta)); });
      if (status) return corepost_context_relay_failed(context, status);
      return kept ? detail::relay(context, record) : status;
    });
  }

  /// Sets each record's key hash from the key that `key_of` returns, as Flow::by_key() does.
  template <class F>
  Chain key_by(F key_of) && {
    return hashed<false>([key_of = std::move(key_of)](const Out &value, const auto &meta) mutable {
      return detail::hash_of(apply(key_of, value, meta));
    });
  }

  template <class F>
  Chain<In, void> sink(F consume) && {
    static constexpr bool takes = takes_over<F>();
    if (takes) stop_lending();
    auto process = [consume = std::move(consume)](const Out &value, auto *,
                                                  const corepost_record &record) mutable {
      if (const auto refusal = detail::check_taking<takes>(value, record)) return refusal;
      return detail::guarded(
          [&] { return apply(consume, detail::given<takes>(value), *record.meta); });
    };
    emits<void>();
    return stage<void>(std::move(process), corepost_chain_add_sink);
  }

  /// Ends in transactions that are prepared at each checkpoint, and committed when that is
  /// complete. `sink` has `write(const Out &)`, and `begin`, `prepare`, `commit` and `abort`, which
  /// take a transaction's name. corepost_two_phase_sink says what each must do. If `prepare`
  /// returns a std::string, `commit` gets that too. An optional `unfinished()` returns a container
  /// of names.
  template <class Sink>
  Chain<In, void> two_phase_sink(const std::string &name, Sink sink) && {
    using Held = detail::HeldTwoPhase<Out, Sink>;
    emits<void>();
    return append<void>(Held{std::move(sink), {}},
                        [&](auto... state) { return Held::add(handle(), name.c_str(), state...); });
  }

  /// Keeps the records in checkpoints, and when one is complete calls
  /// `send(const Delivery &, std::vector<Out>)`, with strings in place of views. That returns once
  /// they are safe, and leaves out those of a repeat that the outside system has. The task fails if
  /// over `max_bytes` are waiting, where 0 stands for 256 MiB.
  template <class F>
  Chain<In, void> write_ahead_sink(const std::string &name, F send, std::size_t max_bytes = 0) && {
    using Held = detail::HeldWriteAhead<Out, F>;
    emits<void>();
    return append<void>(Held{std::move(send), {}}, [&](auto... state) {
      return Held::add(handle(), name.c_str(), max_bytes, state...);
    });
  }

  /// Appends an Operator, which mail and checkpoints find by its name.
  template <class Op>
  Chain<In, typename Op::OutRecord> add(const std::string &name, Op op) && {
    static_assert(std::is_same_v<typename Op::InRecord, Out>, "it takes another type of record");
    parts_.operator_types[name] = &detail::type_mark<Op>;
    if (detail::process_takes_over<Op>) stop_lending();
    using Next = typename Op::OutRecord;
    return append<Next>(
        detail::Held<Op>{std::move(op), emits<Next>()}, [&](void *state, auto release) {
          const auto described = detail::Hooks<Op>::describe(name.c_str(), state, release);
          return corepost_chain_add_operator(handle(), &described);
        });
  }

  /// Appends a KeyedOperator, whose current key is what `key_of(const Out &)` returns. This moves
  /// no record to another subtask: Flow::by_key() does. State for another subtask's key fails the
  /// task.
  template <class F, class Op>
  Chain<In, typename Op::OutRecord> add_keyed(const std::string &name, F key_of, Op op) && {
    static_assert(std::is_same_v<typename Op::InRecord, Out>, "it takes another type of record");
    using Next = typename Op::OutRecord;
    using Held = detail::HeldKeyed<Op, F>;
    parts_.operator_types[name] = &detail::type_mark<Op>;
    if (detail::process_takes_over<Op>) stop_lending();
    return append<Next>(Held{{std::move(op), emits<Next>()}, {std::move(key_of)}},
                        [&](auto... state) { return Held::add(handle(), name.c_str(), state...); });
  }

  /// Gives each record the timestamp that `timestamp_of(const Out &)` finds, in milliseconds, and
  /// emits watermarks by `rule`.
  template <class F, class = std::enable_if_t<!std::is_convertible_v<F, std::string>>>
  Chain event_time(const Watermarks &rule, F timestamp_of) && {
    corepost_watermark_options options = rule;
    options.process = detail::Stage<Out, detail::EventStage<Out, F>, false>::process;
    return append<Out>(std::move(timestamp_of), [&](auto... state) {
      return corepost_chain_add_event_time(handle(), &options, nullptr, state...);
    });
  }

  /// The same for batches and the times in their `column`, as corepost_chain_add_column_time()
  /// does.
  Chain event_time(const Watermarks &rule, const std::string &column) && {
    static_assert(std::is_same_v<Out, ArrowBatch>, "only an ArrowBatch has columns");
    parts_.status = call(corepost_chain_add_column_time, &rule, column.c_str());
    return std::move(*this);
  }

  /// Replaces each batch with a part for each of `parallelism` subtasks that owns any of its rows,
  /// for COREPOST_EDGE_BY_KEY to take there.
  template <class K>
  Chain split_by(const KeyColumn<K> &key, std::size_t parallelism) && {
    static_assert(std::is_same_v<Out, ArrowBatch>, "only an ArrowBatch has columns");
    parts_.status = call(corepost_chain_add_split, key.native(), parallelism);
    return std::move(*this);
  }

  /// Gathers the records of each key in `windows`, with an aggregate such as Count. For each that
  /// is over it calls `emit(const Key &, Window, const Accumulator &, Output<Next> &)`, whose
  /// records get the timestamp `end - 1`. A record that is too late for all its windows goes to
  /// `on_late(const Out &, Output<Next> &)`, or is dropped.
  ///
  /// With WindowColumns for `key_of`, each row of a batch is a record, and `on_late` gets the part
  /// of a batch that is late.
  template <class Next, class F, class Aggregate, class Emit, class OnLate = detail::DropLate>
  Chain<In, Next> window(const std::string &name, F key_of, const Windows &windows,
                         Aggregate aggregate, Emit emit, OnLate on_late = {}) && {
    using Held = detail::HeldWindows<Out, Next, F, Aggregate, Emit, OnLate>;
    return append<Next>(
        Held{{std::move(key_of)},
             std::move(aggregate),
             std::move(emit),
             std::move(on_late),
             emits<Next>()},
        [&](auto... state) { return Held::add(handle(), name.c_str(), windows, state...); });
  }

  /// For a std::variant of two types: calls `emit(const First &, const Second &, Output<Next> &)`
  /// for each pair of one key in which the second's timestamp, less the first's, is from `lower` to
  /// `upper`. A record below the watermark goes to `on_late(const Out &, Output<Next> &)`, or is
  /// dropped.
  template <class Next, class F, class Emit, class OnLate = detail::DropLate>
  Chain<In, Next> interval_join(const std::string &name, F key_of, std::int64_t lower,
                                std::int64_t upper, Emit emit, OnLate on_late = {}) && {
    using Held = detail::HeldJoin<Out, Next, F, Emit, OnLate>;
    Chain sided = relay<Out>([](const Out &value, auto *context, const corepost_record &record) {
      return detail::with_field(record.meta->input, std::uint32_t(value.index()),
                                [&] { return detail::relay(context, record); });
    });
    return sided.template append<Next>(
        Held{
            {std::move(key_of)}, std::move(emit), std::move(on_late), sided.template emits<Next>()},
        [&](auto... state) {
          return Held::add(sided.handle(), name.c_str(), lower, upper, state...);
        });
  }

  /// Has `consume`, which is as for sink(), take what any operator of this chain emits to `side`.
  template <class T, class F>
  Chain side_sink(SideOutput<T> side, F consume) && {
    auto take = [](void *state, const corepost_record *record) noexcept {
      return detail::decode<T>(*record, [&](const T &value) {
        return detail::guarded(
            [&] { return apply(*static_cast<F *>(state), value, *record->meta); });
      });
    };
    return append<Out>(std::move(consume), [&](auto... state) {
      return corepost_chain_add_side_sink(handle(), side.name(), take, state...);
    });
  }

  /// Calls `request(const Out &, Completer<Next>)` for each record, and emits the results.
  template <class Next, class F>
  Chain<In, Next> async(F request, const AsyncOptions &options = {}) && {
    auto start = [](void *state, const corepost_record *record, corepost_completer *it) noexcept {
      Completer<Next> completer(it);
      return detail::decode<Out>(*record, [&](const Out &value) {
        static constexpr bool takes = detail::takes_over<F, Out, Completer<Next>>;
        if (const auto refusal = detail::check_taking<takes>(value, *record)) return refusal;
        return detail::guarded([&] {
          return (*static_cast<F *>(state))(detail::given<takes>(value), std::move(completer));
        });
      });
    };
    stop_lending();
    emits<void>();
    return append<Next>(std::move(request), [&](void *state, auto release) {
      return corepost_chain_add_async(handle(), &options, start, state, release);
    });
  }

  /// Ends the chain in the outputs that a job connects to other chains.
  Chain<In, Outputs<Out>> outputs() && { return end_in_outputs_through<detail::has_fields<Out>>(); }

  /// A sender to the operator of this name and type.
  template <class Op>
  Result<Sender<Op>> sender(const std::string &name, std::uint32_t class_index = COREPOST_NORMAL) {
    if (Status fits = detail::check_type<Op>(parts_.operator_types, name); !fits) return fits;
    return fetch<Sender<Op>>(corepost_chain_sender, name.c_str(), class_index);
  }

  Result<Stream> stream() { return fetch<Stream>(corepost_chain_stream); }

  /// For a chain in no job, before it starts: which of the host's parallel copies it is.
  Status set_subtask(std::size_t index, std::size_t parallelism, std::uint32_t max_parallelism) {
    return call(corepost_chain_set_subtask, index, parallelism, max_parallelism);
  }
  /// For a chain in no job, before it starts: see corepost_chain_set_batch_mode().
  Status set_batch_mode() { return call(corepost_chain_set_batch_mode); }
  /// For a chain in no job, before it starts.
  Status restore(const Checkpoint &from) { return call(corepost_chain_restore, from.native()); }
  /// The same with no copy. `from` is left empty.
  Status restore(Checkpoint &&from) {
    Checkpoint taken = std::move(from);
    return status() ? call(corepost_chain_restore_and_free, taken.release()) : status();
  }

  /// Runs the chain to its end on this thread.
  Status run() { return call(corepost_chain_run); }

  /// Hands the chain to a new task. Make senders first: this object is empty if the call succeeds.
  Result<Task> spawn(const TaskOptions &options = {}, const Executor *executor = nullptr) {
    auto task = options.with_native([&](const corepost_task_options *native_options) {
      return fetch<Task>(corepost_chain_spawn, executor ? executor->native() : nullptr,
                         native_options);
    });
    if (task) release();
    return task;
  }

  /// Opens the operators on this thread, which then drives the chain with the calls below. None of
  /// them waits: after WOULD_BLOCK, step and call again.
  Status start() { return call(corepost_chain_start); }
  /// For a host whose thread may block: lets operators wait, as they do in a task. An async stage
  /// needs that if one input can bring it more records than it has room for.
  Status allow_waiting(bool allowed = true) { return call(corepost_chain_allow_waiting, allowed); }
  Result<Step> step(Budget budget = {}) {
    return status() ? detail::step(corepost_chain_step, handle(), budget) : status();
  }
  Result<corepost_descriptor> descriptor() {
    return fetch<corepost_descriptor, corepost_descriptor>(corepost_chain_descriptor);
  }

  /// Passes a record down a chain from from_input(). A refused record is still the caller's.
  template <class V = In>
  Status push(V &&value, const Meta &meta = {}) {
    if (!status()) return status();
    return detail::encode<In>(
        std::forward<V>(value),
        [&](auto... bytes) { return corepost_chain_push(handle(), bytes..., &meta); },
        [&](auto *object) { return corepost_chain_push_object(handle(), object, &meta); });
  }
  /// Passes copies of `count` records down, many to a call. `metas` has one for each, or is null.
  /// `accepted` is how many were passed on, also after a failure: those are the first.
  Status push_many(const In *values, std::size_t count, const Meta *metas = nullptr,
                   std::size_t *accepted = nullptr) {
    static_assert(std::is_trivially_copyable_v<In>, "records that travel by pointer go one by one");
    static_assert(sizeof(Meta) == sizeof(corepost_meta));
    Status pushed = status();
    std::size_t done = 0;
    while (pushed && done < count) {
      corepost_bytes records[256];
      std::size_t size = 0, taken = 0;
      for (; size < std::size(records) && done + size < count; size++) {
        records[size] = detail::bytes_of(values[done + size]);
      }
      pushed =
          call(corepost_chain_push_many, records, metas ? metas + done : nullptr, size, &taken);
      done += taken;
    }
    if (accepted) *accepted = done;
    return pushed;
  }

  Status push_watermark(std::int64_t time) { return call(corepost_chain_push_watermark, time); }
  Status push_idle(bool idle) { return call(corepost_chain_push_idle, idle); }

  Result<PendingCheckpoint> snapshot(std::uint64_t id) {
    return fetch<PendingCheckpoint>(corepost_chain_snapshot, id);
  }
  Status checkpoint_complete(std::uint64_t id) {
    return call(corepost_chain_checkpoint_complete, id);
  }
  Status checkpoint_aborted(std::uint64_t id) {
    return call(corepost_chain_checkpoint_aborted, id);
  }

  /// Finishes the operators, which then stay for a final checkpoint until close().
  Status end_input() { return call(corepost_chain_end_input); }
  /// Closes the operators. If the input has not ended, this is a cancel.
  Status close() { return call(corepost_chain_close); }
  /// Lets another thread start, run or spawn the chain from where it is.
  Status disown() { return call(corepost_chain_disown); }

 private:
  template <class>
  friend class Flow;
  friend class JobBuilder;

  corepost_chain *handle() const noexcept { return parts_.handle.native(); }

  /// Says that the next stage emits `Next`. One that emits what it takes may pass records on.
  template <class Next>
  const detail::Lending &emits() {
    if (!std::is_same_v<Next, Out> || !parts_.lending) parts_.lending = detail::new_lending<Next>();
    return parts_.lending;
  }

  /// What comes next may keep the records that it gets.
  void stop_lending() const noexcept {
    if (parts_.lending) *parts_.lending = false;
  }

  Chain<In, Outputs<Out>> end_in_outputs() {
    parts_.lending.reset();
    parts_.status = call(corepost_chain_add_outputs);
    return Chain<In, Outputs<Out>>(std::move(parts_));
  }

  /// Gives each record the key hash `hash_of(const Out &, meta)`, and if `encodes` takes it through
  /// its codec.
  template <bool encodes, class F>
  Chain hashed(F hash_of) {
    return relay<Out>([hash_of = std::move(hash_of), buffer = std::string()](
                          const Out &value, auto *context, const corepost_record &record) mutable {
      std::int32_t hash = 0;
      [[maybe_unused]] corepost_bytes bytes{};
      const corepost_status status = detail::guarded([&] {
        hash = hash_of(value, *record.meta);
        if constexpr (encodes) bytes = detail::to_cross(value, buffer);
      });
      if (status) return corepost_context_relay_failed(context, status);
      return detail::with_field(record.meta->key_hash, hash, [&] {
        return encodes ? detail::relay(context, bytes) : detail::relay(context, record);
      });
    });
  }

  template <class F, std::enable_if_t<detail::is_column<F>, bool> = true>
  Chain<In, Outputs<Out>> keyed_outputs(const F &column, std::size_t parallelism) && {
    return std::move(*this).split_by(column, parallelism).end_in_outputs();
  }

  template <class F, std::enable_if_t<!detail::is_column<F>, bool> = true>
  Chain<In, Outputs<Out>> keyed_outputs(F key_of, std::size_t) && {
    constexpr bool encodes = detail::has_codec<Out> && !std::is_trivially_copyable_v<Out>;
    if (!encodes) stop_lending();
    auto hash_of = [key_of = std::move(key_of)](const Out &value, const auto &) mutable {
      return detail::hash_of(key_of(value));
    };
    return hashed<encodes>(std::move(hash_of)).end_in_outputs();
  }

  /// Ends in outputs. If `codec`, the records that are not their own bytes cross through that.
  template <bool codec>
  Chain<In, Outputs<Out>> end_in_outputs_through() {
    if constexpr (codec && !std::is_trivially_copyable_v<Out>) {
      return hashed<true>([](const Out &, const auto &meta) { return meta.key_hash; })
          .end_in_outputs();
    } else {
      return stop_lending(), end_in_outputs();
    }
  }

  /// Takes each record through its codec once, for all the stages that read it. If it `has_rules`,
  /// those of the first input are of another type, and pass as they are.
  Chain decoded([[maybe_unused]] bool has_rules) && {
    if constexpr (detail::has_codec<Out> && !std::is_trivially_copyable_v<Out>) {
      using Decoder = detail::Decoder<Out>;
      return append<Out>(Decoder{emits<Out>()}, [&](void *state, corepost_release_fn release) {
        corepost_operator described{};
        described.size = sizeof described;
        described.state = state;
        described.release = release;
        described.process = Decoder::process;
        if (has_rules) described.process_broadcast = Decoder::pass_on;
        return corepost_chain_add_operator(handle(), &described);
      });
    } else {
      return std::move(*this);
    }
  }

  template <class F, class Value>
  static decltype(auto) apply(F &function, Value &&value, const Meta &meta) {
    if constexpr (std::is_invocable_v<F &, Value, const Meta &>) {
      return function(std::forward<Value>(value), meta);
    } else {
      return function(std::forward<Value>(value));
    }
  }

  /// Whether a function for apply() takes its record over.
  template <class F>
  static constexpr bool takes_over() {
    if constexpr (detail::takes_over<F, Out, const Meta &>) {
      return detail::takes_over<F, Out>;
    } else {
      return false;
    }
  }

  template <class Function, class... Arguments>
  Status call(Function function, Arguments... arguments) {
    return status() ? Status::of(function(handle(), arguments...)) : status();
  }

  template <class... Types, class Function, class... Arguments>
  auto fetch(Function function, Arguments... arguments)
      -> decltype(detail::fetch<Types...>(function, handle(), arguments...)) {
    if (!status()) return status();
    return detail::fetch<Types...>(function, handle(), arguments...);
  }

  /// Has `add(state, release)` take `state` over as the next stage.
  template <class Next, class State, class Add>
  Chain<In, Next> append(State state, Add add) {
    if (status()) {
      parts_.status = detail::hand_over(detail::boxed(std::move(state)), [&](auto... arguments) {
        return Status::of(add(arguments...));
      });
    }
    return Chain<In, Next>(std::move(parts_));
  }

  /// Appends `body(value, context, record)`, which returns a C status and does not throw.
  template <class Next, bool is_relay = false, class Body,
            class Add = decltype(&corepost_chain_add_flat_map)>
  Chain<In, Next> stage(Body body, Add add = corepost_chain_add_flat_map) {
    return append<Next>(std::move(body), [&](void *state, auto release) {
      return add(handle(), detail::Stage<Out, Body, is_relay>::process, state, release);
    });
  }

  /// The same for a body that hands records on by detail::relay(), and reports its own failures.
  template <class Next, class Body>
  Chain<In, Next> relay(Body body) {
    return stage<Next, true>(std::move(body), corepost_chain_add_relay);
  }

  detail::ChainParts parts_;
};

/// Starts a chain with a source: an Operator from void. `options` are those of the chain's mailbox.
template <class Op>
Chain<void, typename Op::OutRecord> from_source(const std::string &name, Op source,
                                                const MailboxOptions &options = {}) {
  static_assert(std::is_void_v<typename Op::InRecord>, "a source is an Operator<void, T>");
  using Held = detail::Held<Op>;
  auto state =
      detail::boxed(Held{std::move(source), detail::new_lending<typename Op::OutRecord>()});
  const auto described =
      detail::Hooks<Op>::describe(name.c_str(), state.get(), detail::destroy<Held>);
  auto parts = detail::head(corepost_chain_from_source, options.native(), &described);
  parts.lending = state->lending;
  if (parts.status) static_cast<void>(state.release());
  parts.operator_types[name] = &detail::type_mark<Op>;
  return Chain<void, typename Op::OutRecord>(std::move(parts));
}

/// The same with a lambda. `pull(Output<T> &)` is called whenever there is no mail, and emits
/// records, pauses the input or ends it.
template <class T, class F, class = std::enable_if_t<std::is_invocable_v<F &, Output<T> &>>>
Chain<void, T> from_source(const std::string &name, F pull, const MailboxOptions &options = {}) {
  return from_source(name, detail::Source<T, F>{{}, std::move(pull)}, options);
}

/// Starts a chain with an inlet, and sets `inlet` to it. Checkpoints keep its position by `name`.
template <class T>
Chain<void, T> from_inlet(const std::string &name, Inlet<T> &inlet, const InletOptions &limits = {},
                          const MailboxOptions &options = {}) {
  corepost_inlet *made = nullptr;
  auto parts =
      detail::head(corepost_chain_from_inlet, options.native(), name.c_str(), &limits, &made);
  inlet = Inlet<T>(made);
  return Chain<void, T>(std::move(parts));
}

/// Starts a chain with the records that other chains of a job send, or that the host pushes.
template <class T>
Chain<T, T> from_input(const MailboxOptions &options = {}) {
  return Chain<T, T>(detail::head(corepost_chain_from_input, options.native()));
}

}  // namespace corepost

#endif
