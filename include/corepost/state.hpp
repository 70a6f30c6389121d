// State that belongs to the current key, and lists that belong to an operator.

#ifndef COREPOST_STATE_HPP
#define COREPOST_STATE_HPP

#include "key.hpp"
#include "operator.hpp"

namespace corepost {

namespace detail {

/// How a state reaches the library. A failure goes to the callback's Output, as an emit's does.
class KeyScope {
 public:
  template <class Out>
  explicit KeyScope(Output<Out> &out) noexcept : context_(out.context_), status_(out.status_) {}

  /// It is made after a failure too, as the host may count on a value that it knows to be there.
  template <class Function, class... Arguments>
  bool call(Function function, Arguments... arguments) const noexcept {
    const corepost_status code = function(context_, arguments...);
    if (code != COREPOST_OK && status_) status_ = Status::of(code);
    return code == COREPOST_OK;
  }

  /// The current key's value in a value state, or null. `access` is as for corepost_state_link.
  COREPOST_ALWAYS_INLINE void *value(std::size_t index, std::uint32_t access) const noexcept {
    const corepost_link &link = link_of(context_);
    corepost_lent_value lent{};
    if (index < link.state_count) {
      lent = link.states[index]->lend_value(context_, link.states[index], access);
    } else {
      lent.status = corepost_state_clear(context_, index);  // To be refused.
    }
    if (lent.status != COREPOST_OK && status_) status_ = Status::of(lent.status);
    return lent.value;
  }

  /// Runs the host's code in a C callback that has no way to fail.
  template <class Body>
  void guard(Body body) const noexcept {
    if (status_) call([&](auto *) { return guarded(body); });
  }

 protected:
  COREPOST_ALWAYS_INLINE corepost_key native_key() const noexcept {
#ifdef COREPOST_THREAD
    const corepost_link &link = link_of(context_);
    if (corepost_link_is_own(&link) && link.key) return link.key->key;
#endif
    corepost_key key{};
    call(corepost_context_key, &key);
    return key;
  }

 private:
  corepost_context *context_;
  Status &status_;
};

template <class V, corepost_state_kind kind, class Field = void>
class KeyedState {
 public:
  /// Checkpoints know it by `name`, which is unique in its operator. Each value goes `time_to_live`
  /// after its last change, in processing time.
  explicit KeyedState(std::string name, Duration time_to_live = forever)
      : name_(std::move(name)), time_to_live_ns_(time_to_live.ns()) {}

  /// Removes all that the key has.
  void clear(const KeyScope &key) { key.call(corepost_state_clear, index_); }

 protected:
  /// What a failed call gives in place of the value, so that its caller need not look.
  V &or_spare(void *value) { return value ? *static_cast<V *>(value) : spare_.emplace(); }

  std::size_t index_ = SIZE_MAX;

 private:
  friend class StateList;

  std::string name_;
  std::uint64_t time_to_live_ns_;
  std::optional<V> spare_;
};

/// The options of an operator's states, with all that they point to.
class StateList {
 public:
  template <class V, corepost_state_kind kind, class Field>
  void add(KeyedState<V, kind, Field> &state) {
    auto kept = std::make_shared<std::tuple<HostType<V>, std::string, std::string>>();
    auto &[type, name, fields] = *kept;
    name = state.name_;
    if constexpr (kind == COREPOST_MAP_STATE) fields = stored_format<Field>();
    // To C, 0 is no limit. The shortest life that can be asked for stands in for none.
    const std::uint64_t life = state.time_to_live_ns_;
    state.index_ = options.size();
    options.push_back({sizeof(corepost_state_options), name.c_str(), kind, type.native(),
                       fields.c_str(), life == COREPOST_FOREVER ? 0 : life + (life == 0)});
    kept_.push_back(std::move(kept));
  }

  std::vector<corepost_state_options> options;

 private:
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace detail

/// The key of the record or timer that a keyed operator is handling, for the length of one
/// callback.
template <class K>
class CurrentKey : public detail::KeyScope {
 public:
  using KeyScope::KeyScope;

  /// A copy of the key.
  K operator*() const {
    const corepost_key key = native_key();
    return detail::key_from<K>(key.data, key.size);
  }

  /// Asks for on_timer at `time`, with this key. Asking again for the same time does nothing.
  bool register_timer(corepost_time_domain domain, std::int64_t time) const noexcept {
    const corepost_key key = native_key();
    return call(corepost_context_register_timer, domain, time, key.data, key.size, key.hash);
  }
  bool delete_timer(corepost_time_domain domain, std::int64_t time) const noexcept {
    const corepost_key key = native_key();
    return call(corepost_context_delete_timer, domain, time, key.data, key.size, key.hash);
  }
};

/// A value for each key, as a member of a KeyedOperator. Every call takes the CurrentKey.
///
/// A pointer or reference into a state is valid until that state is next changed, or the callback
/// yields or returns. Asking again to change the same value does not end it. A call that fails has
/// no effect, and fails the callback as a failed emit does.
template <class V>
class ValueState : public detail::KeyedState<V, COREPOST_VALUE_STATE> {
 public:
  using detail::KeyedState<V, COREPOST_VALUE_STATE>::KeyedState;

  /// The key's value, or null.
  const V *get(const detail::KeyScope &key) const noexcept {
    return static_cast<const V *>(key.value(this->index_, 0));
  }
  /// The same, to change in place.
  V *get_mut(const detail::KeyScope &key) noexcept {
    return static_cast<V *>(key.value(this->index_, 1));
  }
  /// The same, after making a `V{}` if there is none.
  V &operator[](const detail::KeyScope &key) { return this->or_spare(key.value(this->index_, 2)); }
};

/// A list for each key. It is used as a ValueState is.
template <class V>
class ListState : public detail::KeyedState<V, COREPOST_LIST_STATE> {
 public:
  using detail::KeyedState<V, COREPOST_LIST_STATE>::KeyedState;

  void push(const detail::KeyScope &key, const V &value) noexcept {
    key.call(corepost_list_push, this->index_, std::addressof(value));
  }

  /// Calls `visit(const V &)` with each, oldest first. That may emit, and change any other state.
  template <class F>
  void each(const detail::KeyScope &key, F visit) const {
    auto step = [](void *user, const void *value) noexcept {
      return detail::guarded([&] { (*static_cast<F *>(user))(*static_cast<const V *>(value)); });
    };
    key.call(corepost_list_each, this->index_, +step, std::addressof(visit));
  }

  /// Lets `keep(V &)` change each in place, and removes those that it refuses.
  template <class F>
  void retain(const detail::KeyScope &key, F keep) {
    auto ask = [&](void *value) {
      bool kept = true;
      key.guard([&] { kept = keep(*static_cast<V *>(value)); });
      return kept;
    };
    auto step = [](void *user, void *value) noexcept {
      return (*static_cast<decltype(ask) *>(user))(value);
    };
    key.call(corepost_list_retain, this->index_, +step, &ask);
  }
};

/// A map from `Field`, which is a type that a key can have, to `V` for each key. It is used as a
/// ValueState is.
template <class Field, class V>
class MapState : public detail::KeyedState<V, COREPOST_MAP_STATE, Field> {
 public:
  using detail::KeyedState<V, COREPOST_MAP_STATE, Field>::KeyedState;

  /// A field's value, or null.
  const V *get(const detail::KeyScope &key, const Field &field) const {
    const void *value = nullptr;
    call(key, corepost_map_get, field, &value);
    return static_cast<const V *>(value);
  }
  /// The same, to change in place, after making a `V{}` if there is none.
  V &at(const detail::KeyScope &key, const Field &field) {
    void *value = nullptr;
    call(key, corepost_map_change, field, &value);
    return this->or_spare(value);
  }
  void remove(const detail::KeyScope &key, const Field &field) {
    call(key, corepost_map_remove, field);
  }

  /// Calls `visit(const Field &, const V &)` with each, in no useful order.
  template <class F>
  void each(const detail::KeyScope &key, F visit) const {
    auto step = [](void *user, const void *field, std::size_t size, const void *value) noexcept {
      return detail::guarded([&] {
        (*static_cast<F *>(user))(detail::key_from<Field>(field, size),
                                  *static_cast<const V *>(value));
      });
    };
    key.call(corepost_map_each, this->index_, +step, std::addressof(visit));
  }

 private:
  template <class Function, class... Outputs>
  void call(const detail::KeyScope &key, Function function, const Field &field,
            Outputs... outputs) const {
    // An enum may have a codec of the host's own.
    detail::KeyBytes<Field, std::is_arithmetic_v<Field>> kept;
    const corepost_bytes bytes = kept.bytes(field);
    key.call(function, this->index_, bytes.data, bytes.size, outputs...);
  }
};

/// The base of an Operator whose state and timers belong to a key of type `K`.
///
/// Give it `process(const In &, const CurrentKey<K> &, Output<Out> &)`, and a `states()` that
/// returns std::tie of every state that it has. Checkpoints save those without stopping the task.
template <class K, class In, class Out = void>
struct KeyedOperator : Operator<In, Out> {
  using Key = CurrentKey<K>;
  using CorepostKey = K;

  std::tuple<> states() { return {}; }
  void on_timer(corepost_time_domain, std::int64_t, const Key &, Output<Out> &) {}

  /// Calls `body(const Key &)`. This is how mail reaches the state and timers of a key.
  template <class F>
  static bool with_key(const K &key, Output<Out> &out, F body) {
    auto run = [&] { return body(Key(out)); };
    auto step = [](corepost_context *, void *, void *user) noexcept {
      return detail::guarded(*static_cast<decltype(run) *>(user));
    };
    detail::KeyBytes<K> bytes;
    const corepost_key native = bytes.of(key);
    return detail::KeyScope(out).call(corepost_context_with_key, &native, +step, &run);
  }

  /// Calls `visit(const Key &)` for each key that has state, as corepost_context_each_key() does.
  template <class F>
  static bool each_key(Output<Out> &out, F visit) {
    auto run = [&] { return visit(Key(out)); };
    auto step = [](corepost_context *, void *, void *user) noexcept {
      return detail::guarded(*static_cast<decltype(run) *>(user));
    };
    return detail::KeyScope(out).call(corepost_context_each_key, +step, &run);
  }
};

/// A KeyedOperator that takes a std::variant of two types, with `process_first(const First &, ...)`
/// and `process_second(const Second &, ...)` in place of `process`.
template <class K, class First, class Second, class Out = void>
struct TwoInputOperator : KeyedOperator<K, std::variant<First, Second>, Out> {
  using CorepostSecond = Second;
};

namespace detail {

template <class Op, class = void>
inline constexpr bool has_two_inputs = false;
template <class Op>
inline constexpr bool has_two_inputs<Op, std::void_t<typename Op::CorepostSecond>> = true;

template <class Op>
struct Calls<Op, std::void_t<typename Op::CorepostKey>> {
  using Key = CurrentKey<typename Op::CorepostKey>;

  template <class In, class Out>
  static auto process(Op &op, In &&value, Output<Out> &out) {
    if constexpr (has_two_inputs<Op>) {
      auto first = [&] { return op.process_first(std::get<0>(value), Key(out), out); };
      auto second = [&] { return op.process_second(std::get<1>(value), Key(out), out); };
      return Status::of(value.index() == 0 ? guarded(first) : guarded(second));
    } else {
      return op.process(std::forward<In>(value), Key(out), out);
    }
  }

  template <class Out>
  static auto on_timer(Op &op, const KeyedTimer &timer, Output<Out> &out) {
    return op.on_timer(timer.domain, timer.time, Key(out), out);
  }
};

/// A keyed operator in its chain.
template <class Op, class F>
struct HeldKeyed {
  using In = typename Op::InRecord;
  using Out = typename Op::OutRecord;
  using Finder = KeyFinder<In, F>;
  static_assert(std::is_same_v<typename Finder::Key, typename Op::CorepostKey>,
                "the operator has another type of key");

  static corepost_status add(corepost_chain *chain, const char *name, void *state,
                             corepost_release_fn release) {
    StateList list;
    std::apply([&](auto &...each) { (list.add(each), ...); },
               static_cast<HeldKeyed *>(state)->held.op.states());
    const std::string key_format = stored_format<typename Finder::Key>();
    corepost_keyed_options options{};
    options.size = sizeof options;
    options.sets_own_key = 1;
    options.key_format = key_format.c_str();
    options.states = list.options.data();
    options.state_count = list.options.size();
    corepost_operator described = Hooks<Op>::describe(name, state, release);
    described.process = Stage<In, HeldKeyed, false>::process;
    return corepost_chain_add_keyed(chain, &described, &options);
  }

  COREPOST_ALWAYS_INLINE corepost_status operator()(const In &value, corepost_context *context,
                                                    const corepost_record &record) noexcept {
    static constexpr bool takes = process_takes_over<Op>;
    if (const corepost_status refusal = check_taking<takes>(value, record)) return refusal;
    corepost_key key;
    if (const corepost_status status = finder.find_in(value, key)) return status;
    return with_field(record.meta->key_hash, key.hash, [&] {
      return detail::with_key(context, key, [&] {
        return with_output<Out, In>(context, this, &record, held.lending, [&](Output<Out> &out) {
          return Calls<Op>::process(held.op, detail::given<takes>(value), out);
        });
      });
    });
  }

  Held<Op> held;
  Finder finder;
};

}  // namespace detail

/// A list that an operator saves by itself, such as a source's offsets, and that can be restored at
/// any parallelism.
template <class T>
class OperatorList {
 public:
  /// `sharing` is COREPOST_SHARING_SPLIT or COREPOST_SHARING_UNION. The name is not copied.
  constexpr OperatorList(const char *name, corepost_sharing sharing) noexcept
      : name_(name), sharing_(sharing) {}

  /// Adds an item, in the operator's snapshot().
  Status add(const SnapshotWriter &writer, const T &item) const {
    std::string bytes;
    corepost::encode(item, bytes);
    const std::string format = detail::stored_format<T>();
    return Status::of(corepost_snapshot_writer_add_item(
        writer.native(), name_, sharing_, format.c_str(), bytes.data(), bytes.size()));
  }

  /// The items that this subtask gets, in its initialize(). It fails if `T` cannot read them.
  Result<std::vector<T>> restore(Snapshot saved) const {
    std::vector<T> items;
    auto read = [&](const char *format, std::string_view bytes) {
      if (T item{}; detail::decode_from(item, format, bytes) && bytes.empty())
        return items.push_back(std::move(item)), Status();
      return Status::failure("the list \"" + std::string(name_) + "\" is stored as \"" + format +
                             "\", which \"" + Codec<T>::format() + "\" cannot read");
    };
    auto step = [](void *user, const char *format, const void *data, std::size_t size) noexcept {
      return detail::guarded(
          [&] { return (*static_cast<decltype(read) *>(user))(format, detail::view(data, size)); });
    };
    if (saved) {
      Status status = Status::of(
          corepost_snapshot_check_list(saved.native(), name_, detail::stored_format<T>().c_str()));
      if (status)
        status = Status::of(corepost_snapshot_each_item(saved.native(), name_, step, &read));
      if (!status) return status;
    }
    return {std::in_place, std::move(items)};
  }

 private:
  const char *name_;
  corepost_sharing sharing_;
};

}  // namespace corepost

#endif
