// Typed operators that call each other directly on one thread.

#ifndef COREPOST_CHAIN_HPP
#define COREPOST_CHAIN_HPP

#include <map>

#include "inlet.hpp"
#include "mailbox.hpp"
#include "operator.hpp"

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

/// A chain under construction, whatever its types.
struct ChainParts {
  explicit ChainParts(corepost_chain *chain) noexcept : handle(chain) {}
  ChainParts(Result<Owner<corepost_chain, corepost_chain_free>> head) : status(head.status()) {
    if (head) handle = std::move(head).value();
  }

  Owner<corepost_chain, corepost_chain_free> handle;
  /// The first failure to add a stage.
  Status status;
  std::map<std::string, const char *> operator_types;
};

template <class... Parameters, class... Arguments>
ChainParts head(corepost_status (*function)(Parameters...), Arguments... arguments) {
  return fetch<Owner<corepost_chain, corepost_chain_free>>(function, arguments...);
}

template <class T, class F>
struct Source : Operator<void, T> {
  auto process(Output<T> &out) { return pull(out); }
  F pull;
};

}  // namespace detail

/// Operators that take `In` and put out `Out`. `In` is void after a source or inlet, and `Out` is
/// void after a sink.
///
/// Each stage takes the chain over and returns the longer one. If adding a stage fails, every call
/// that uses the chain returns that failure. The lambda of a map, filter, key or sink takes
/// (const Out &) or (const Out &, const Meta &).
///
/// Destroy a chain that was started on its owner's thread, or after close() or disown().
template <class In, class Out>
class [[nodiscard]] Chain {
 public:
  explicit Chain(detail::ChainParts parts) : parts_(std::move(parts)) {}
  corepost_chain *native() const noexcept { return parts_.handle.native(); }
  /// Gives the handle up.
  corepost_chain *release() noexcept { return parts_.handle.release(); }
  /// Whether every stage was added.
  const Status &status() const noexcept { return parts_.status; }

  /// Calls `process(const Out &, Output<Next> &)`, which emits any number of records.
  template <class Next, class F>
  Chain<In, Next> flat_map(F process) && {
    return stage<Next>([process = std::move(process)](const auto &value, auto *context,
                                                      const corepost_record &record) mutable {
      return detail::with_output<Next>(context, nullptr, &record,
                                       [&](Output<Next> &out) { return process(value, out); });
    });
  }

  /// Emits what `function` returns.
  template <class F>
  auto map(F function) && {
    using Next = std::decay_t<decltype(apply(function, std::declval<const Out &>(), Meta()))>;
    return std::move(*this).template flat_map<Next>(
        [function = std::move(function)](const Out &value, Output<Next> &out) mutable {
          out.emit(apply(function, value, out.meta()));
        });
  }

  template <class F>
  Chain filter(F keep) && {
    return stage<Out>([keep = std::move(keep)](const Out &value, auto *context,
                                               const corepost_record &record) mutable {
      bool kept = false;
      const auto status = detail::guarded([&] { kept = bool(apply(keep, value, *record.meta)); });
      return kept ? corepost_emit(context, record.data, record.size) : status;
    });
  }

  /// Sets each record's key hash from what `key_of` returns: a string or an integer.
  template <class F>
  Chain key_by(F key_of) && {
    return stage<Out>([key_of = std::move(key_of)](const Out &value, auto *context,
                                                   const corepost_record &record) mutable {
      Meta meta = *record.meta;
      auto status = detail::guarded([&] { meta.key_hash = key_hash(apply(key_of, value, meta)); });
      return status ? status : corepost_context_emit(context, record.data, record.size, &meta);
    });
  }

  template <class F>
  Chain<In, void> sink(F consume) && {
    auto process = [consume = std::move(consume)](const Out &value, auto *,
                                                  const corepost_record &record) mutable {
      return detail::guarded([&] { return apply(consume, value, *record.meta); });
    };
    return stage<void>(std::move(process), corepost_chain_add_sink);
  }

  /// Appends an Operator, which mail and checkpoints find by its name.
  template <class Op>
  Chain<In, typename Op::OutRecord> add(const std::string &name, Op op) && {
    static_assert(std::is_same_v<typename Op::InRecord, Out>, "it takes another type of record");
    parts_.operator_types[name] = &detail::type_mark<Op>;
    return append<typename Op::OutRecord>(std::move(op), [&](void *state, auto release) {
      const auto described = detail::Hooks<Op>::describe(name.c_str(), state, release);
      return corepost_chain_add_operator(native(), &described);
    });
  }

  /// Calls `request(const Out &, Completer<Next>)` for each record, and emits the results.
  template <class Next, class F>
  Chain<In, Next> async(F request, const AsyncOptions &options = {}) && {
    auto start = [](void *state, const corepost_record *record, corepost_completer *it) noexcept {
      Completer<Next> completer(it);
      return detail::decode<Out>(*record, [&](const Out &value) {
        return detail::guarded(
            [&] { return (*static_cast<F *>(state))(value, std::move(completer)); });
      });
    };
    return append<Next>(std::move(request), [&](void *state, auto release) {
      return corepost_chain_add_async(native(), &options, start, state, release);
    });
  }

  /// Ends the chain in the outputs that a job connects to other chains.
  Chain<In, Outputs<Out>> outputs() && {
    parts_.status = call(corepost_chain_add_outputs);
    return Chain<In, Outputs<Out>>(std::move(parts_));
  }

  /// A sender to the operator of this name and type.
  template <class Op>
  Result<Sender<Op>> sender(const std::string &name, std::uint32_t class_index = COREPOST_NORMAL) {
    const auto known = parts_.operator_types.find(name);
    if (known != parts_.operator_types.end() && known->second != &detail::type_mark<Op>) {
      return Status::failure("the operator \"" + name + "\" is of another type");
    }
    return fetch<Sender<Op>>(corepost_chain_sender, name.c_str(), class_index);
  }

  Result<Stream> stream() { return fetch<Stream>(corepost_chain_stream); }

  /// For a chain in no job, before it starts: which of the host's parallel copies it is.
  Status set_subtask(std::size_t index, std::size_t parallelism, std::uint32_t max_parallelism) {
    return call(corepost_chain_set_subtask, index, parallelism, max_parallelism);
  }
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
    return status() ? detail::step(corepost_chain_step, native(), budget) : status();
  }
  Result<int> descriptor() { return fetch<int, int>(corepost_chain_descriptor); }

  /// Passes a record down a chain from from_input(). A refused record is still the caller's.
  template <class V = In>
  Status push(V &&value, const Meta &meta = {}) {
    if (!status()) return status();
    return detail::encode<In>(
        std::forward<V>(value),
        [&](auto... bytes) { return corepost_chain_push(native(), bytes..., &meta); },
        [&](auto *object) { return corepost_chain_push_object(native(), object, &meta); });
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
  template <class F, class Value>
  static decltype(auto) apply(F &function, const Value &value, const Meta &meta) {
    if constexpr (std::is_invocable_v<F &, const Value &, const Meta &>) {
      return function(value, meta);
    } else {
      return function(value);
    }
  }

  template <class Function, class... Arguments>
  Status call(Function function, Arguments... arguments) {
    return status() ? Status::of(function(native(), arguments...)) : status();
  }

  template <class... Types, class Function, class... Arguments>
  auto fetch(Function function, Arguments... arguments)
      -> decltype(detail::fetch<Types...>(function, native(), arguments...)) {
    if (!status()) return status();
    return detail::fetch<Types...>(function, native(), arguments...);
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
  template <class Next, class Body, class Add = decltype(&corepost_chain_add_flat_map)>
  Chain<In, Next> stage(Body body, Add add = corepost_chain_add_flat_map) {
    auto process = [](corepost_context *context, void *state, const corepost_record *it) noexcept {
      return detail::decode<Out>(*it, [&](const Out &value) {
        return (*static_cast<Body *>(state))(value, context, *it);
      });
    };
    return append<Next>(std::move(body), [&](void *state, auto release) {
      return add(native(), process, state, release);
    });
  }

  detail::ChainParts parts_;
};

/// Starts a chain with a source: an Operator from void. `options` are those of the chain's mailbox.
template <class Op>
Chain<void, typename Op::OutRecord> from_source(const std::string &name, Op source,
                                                const MailboxOptions &options = {}) {
  static_assert(std::is_void_v<typename Op::InRecord>, "a source is an Operator<void, T>");
  auto state = detail::boxed(std::move(source));
  const auto described =
      detail::Hooks<Op>::describe(name.c_str(), state.get(), detail::destroy<Op>);
  auto parts = detail::head(corepost_chain_from_source, options.native(), &described);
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
