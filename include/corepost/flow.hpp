// A job written as one expression, which is cut into chains where records change subtask.

#ifndef COREPOST_FLOW_HPP
#define COREPOST_FLOW_HPP

#include "broadcast.hpp"

namespace corepost {

template <class T, class F>
class KeyedFlow;
template <class T>
class MergedFlow;

/// The parallel copies of a chain of `T` that is under construction in a job. Start one with
/// flow().
///
/// Each step takes the flow over, and gives every subtask a copy of its arguments. The builder must
/// outlive it. The first failure is kept until the flow is ended; the builder is then of no more
/// use.
template <class T>
class [[nodiscard]] Flow {
 public:
  /// Has `extend` take each copy's Chain, and return a longer one.
  template <class F>
  auto then(F extend) && {
    using Longer = decltype(extend(std::move(copies_.front())));
    Flow<typename Longer::OutRecord> longer(job_, std::move(name_), std::move(inputs_),
                                            std::move(status_));
    for (auto &copy : copies_)
      longer.copies_.emplace_back(std::move(extend(std::move(copy)).parts_));
    return longer;
  }

  /// These are as for a Chain.
  template <class Next, class F>
  Flow<Next> flat_map(F process) && {
    return std::move(*this).then(
        [&](Copy it) { return std::move(it).template flat_map<Next>(process); });
  }
  template <class F>
  auto map(F function) && {
    return std::move(*this).then([&](Copy it) { return std::move(it).map(function); });
  }
  template <class F>
  Flow filter(F keep) && {
    return std::move(*this).then([&](Copy it) { return std::move(it).filter(keep); });
  }
  template <class F>
  Flow event_time(const Watermarks &rule, F timestamp_of) && {
    return std::move(*this).then(
        [&](Copy it) { return std::move(it).event_time(rule, timestamp_of); });
  }
  template <class Op>
  auto add(const std::string &name, const Op &op) && {
    return std::move(*this).then([&](Copy it) { return std::move(it).add(name, op); });
  }

  /// Appends an operator that has a BroadcastState, as a new chain that takes its name.
  template <class Op, class Rule>
  auto add(const std::string &name, const Op &op, const BroadcastFlow<Rule> &rules) && {
    Flow next(job_, name);
    next.receive(copies_.size(), {}, rules);
    next.add_input(job_, std::move(*this).outputs(), COREPOST_EDGE_FORWARD);
    return std::move(next).add(name, detail::WithRules<Op, Rule>(op)).template known_as<Op>(name);
  }

  /// Ends the flow, whose records become rules for such operators.
  BroadcastFlow<T> broadcast() && {
    return {job_, std::move(*this).outputs(), COREPOST_EDGE_BROADCAST_UNTIMED};
  }

  /// Joins the records of any number of other flows to its own: Flink's `union`.
  template <class... Others>
  MergedFlow<T> merge(Others... others) && {
    std::vector<Flow> all;
    all.push_back(std::move(*this)), (all.push_back(std::move(others)), ...);
    return MergedFlow<T>(std::move(all));
  }

  /// Takes the records to each subtask in turn, of a new chain whose mailboxes have `options`.
  Flow rebalance(const std::string &name, std::size_t parallelism,
                 const MailboxOptions &options = {}) && {
    return std::move(*this).merge().rebalance(name, parallelism, options);
  }

  /// Takes each record to the one of `parallelism` subtasks that owns its key, which is what
  /// `key_of(const T &)` returns. From one subtask to one, the chain simply goes on.
  ///
  /// A record that has a Codec crosses through that, and any other as it does from
  /// Chain::outputs(). Batches are split by a KeyColumn, or by WindowColumns for a window.
  template <class F>
  KeyedFlow<T, F> by_key(std::size_t parallelism, F key_of) && {
    return std::move(*this).merge().by_key(parallelism, std::move(key_of));
  }

  /// The same for a std::variant of two types, with a function for each.
  template <class F, class G>
  auto by_key(std::size_t parallelism, F first_key, G second_key) && {
    using Key = detail::KeyOf<F, std::variant_alternative_t<0, T>>;
    static_assert(std::is_same_v<Key, detail::KeyOf<G, std::variant_alternative_t<1, T>>>,
                  "the two inputs have different types of key");
    return std::move(*this).by_key(parallelism, [=](const T &it) mutable {
      return it.index() == 0 ? Key(first_key(std::get<0>(it))) : Key(second_key(std::get<1>(it)));
    });
  }

  /// The same for the records of two flows, which become the two types of the variant.
  template <class Second, class F, class G>
  auto both_by_key(Flow<Second> second, std::size_t parallelism, F first_key, G second_key) && {
    static_assert(!std::is_same_v<T, std::string_view> && !std::is_same_v<Second, std::string_view>,
                  "a view in a variant cannot cross a channel: map it to a std::string first");
    using Both = std::variant<T, Second>;
    auto keyed = std::move(*this)
                     .map([](const T &it) { return Both(std::in_place_index<0>, it); })
                     .by_key(parallelism, std::move(first_key), std::move(second_key));
    keyed.inputs_.push_back(
        std::move(second).map([](const Second &it) { return Both(std::in_place_index<1>, it); }));
    return keyed;
  }

  /// Ends the flow, and adds its last chain to the job. What that emits is dropped.
  Result<Vertex<void, T>> end() && {
    if (!status_) return status_;
    auto added =
        job_->add(name_, copies_.size(), [&](std::size_t it) { return std::move(copies_[it]); });
    for (const auto &[input, edge] : inputs_) {
      if (!added) break;
      Status status =
          Status::of(corepost_job_builder_connect(job_->native(), input, added->index, edge));
      if (!status) return status;
    }
    return added;
  }

  /// The same, after a sink.
  template <class F>
  Result<Vertex<void, void>> sink(F consume) && {
    return std::move(*this).then([&](Copy it) { return std::move(it).sink(consume); }).end();
  }
  template <class Sink>
  Result<Vertex<void, void>> two_phase_sink(const std::string &name, const Sink &sink) && {
    auto add = [&](Copy it) { return std::move(it).two_phase_sink(name, sink); };
    return std::move(*this).then(add).end();
  }
  template <class F>
  Result<Vertex<void, void>> write_ahead_sink(const std::string &name, F send,
                                              std::size_t max_bytes = 0) && {
    auto add = [&](Copy it) { return std::move(it).write_ahead_sink(name, send, max_bytes); };
    return std::move(*this).then(add).end();
  }

  /// The same, for a chain from which any number of flows can start. Each gets every record.
  Result<Vertex<void, Outputs<T>>> outputs() && {
    auto send = [](Copy it) { return it.template end_in_outputs_through<detail::has_codec<T>>(); };
    return std::move(*this).then(send).end();
  }

 private:
  using Copy = Chain<void, T>;
  /// The chains that lead to one, each with its edge.
  using Inputs = std::vector<std::pair<std::size_t, corepost_edge>>;

  template <class>
  friend class Flow;
  template <class, class>
  friend class KeyedFlow;
  friend class MergedFlow<T>;
  template <class F>
  friend auto flow(JobBuilder &, const std::string &, std::size_t, F);
  template <class In, class Out>
  friend Flow<Out> flow(JobBuilder &, const std::string &, std::size_t, Vertex<In, Outputs<Out>>,
                        const MailboxOptions &);

  Flow(JobBuilder *job, std::string name, Inputs inputs = {}, Status status = {})
      : job_(job), name_(std::move(name)), inputs_(std::move(inputs)), status_(std::move(status)) {}

  /// Ends the flow in outputs whose records have their keys' hashes.
  template <class F>
  auto send_by(const F &key_of, std::size_t parallelism) && {
    return std::move(*this)
        .then([&](Copy it) { return std::move(it).keyed_outputs(key_of, parallelism); })
        .end();
  }

  /// Makes the copies of a chain that reads from others, of which the first brings any rules.
  template <class... Rule>
  void receive(std::size_t parallelism, const MailboxOptions &options,
               const BroadcastFlow<Rule> &...rules) {
    (add_input(rules.job_, rules.from_, rules.edge_), ...);
    while (copies_.size() < parallelism)
      copies_.emplace_back(std::move(from_input<T>(options).decoded(sizeof...(rules)).parts_));
  }

  template <class In, class Sent>
  void add_input(const JobBuilder *job, const Result<Vertex<In, Sent>> &from, corepost_edge edge) {
    if (status_) status_ = from.status();
    if (status_ && (job != job_ || !job->fits(from.value())))
      status_ = Status::failure("a flow or a vertex is from another job");
    if (status_) inputs_.emplace_back(from->index, edge);
  }

  /// The edge that needs no moving of records between subtasks, if there is one.
  corepost_edge usual_edge(std::size_t from) const {
    const auto known = job_->chains_.find(from);
    const bool is_alike =
        known != job_->chains_.end() && known->second.parallelism == copies_.size();
    return is_alike ? COREPOST_EDGE_FORWARD : COREPOST_EDGE_REBALANCE;
  }

  /// Has mail take the operator `name` for an `Op`, which it is derived from.
  template <class Op>
  Flow known_as(const std::string &name) && {
    for (Copy &copy : copies_) copy.parts_.operator_types[name] = &detail::type_mark<Op>;
    return std::move(*this);
  }

  JobBuilder *job_;
  std::string name_;
  std::vector<Copy> copies_;
  Inputs inputs_;
  Status status_;
};

/// Starts a flow with the chain that `make(subtask)` makes for each subtask, from a source or an
/// inlet.
template <class F>
auto flow(JobBuilder &job, const std::string &name, std::size_t parallelism, F make) {
  Flow<typename decltype(make(parallelism))::OutRecord> first(&job, name);
  while (first.copies_.size() < parallelism) first.copies_.push_back(make(first.copies_.size()));
  return first;
}

/// Starts a flow with a new chain that reads the outputs of `from`, and whose mailboxes have
/// `options`. At the same parallelism, each subtask reads from the one of its own number. At any
/// other, the records go to each in turn.
template <class In, class T>
Flow<T> flow(JobBuilder &job, const std::string &name, std::size_t parallelism,
             Vertex<In, Outputs<T>> from, const MailboxOptions &options) {
  Flow<T> next(&job, name);
  next.receive(parallelism, options);
  next.add_input(&job, Result<decltype(from)>(std::in_place, from), next.usual_edge(from.index));
  return next;
}

template <class In, class T>
Flow<T> flow(JobBuilder &job, const std::string &name, std::size_t parallelism,
             Vertex<In, Outputs<T>> from) {
  return corepost::flow(job, name, parallelism, from, MailboxOptions());
}

/// The records of several flows, on their way to one chain. No order holds between the flows, which
/// may differ in parallelism. The watermark is the lowest of theirs. Each step is that of a Flow.
template <class T>
class [[nodiscard]] MergedFlow {
 public:
  /// For a number of flows that only the running program knows.
  explicit MergedFlow(std::vector<Flow<T>> flows) : flows_(std::move(flows)) {
    if (flows_.empty())
      flows_.push_back(Flow<T>(nullptr, "", {}, Status::failure("there is no flow to merge")));
  }

  template <class F>
  KeyedFlow<T, F> by_key(std::size_t parallelism, F key_of) && {
    KeyedFlow<T, F> keyed(parallelism, std::move(key_of));
    keyed.inputs_ = std::move(flows_);
    return keyed;
  }

  Flow<T> rebalance(const std::string &name, std::size_t parallelism,
                    const MailboxOptions &options = {}) && {
    Flow<T> next(flows_.front().job_, name);
    next.receive(parallelism, options);
    for (Flow<T> &input : flows_)
      next.add_input(input.job_, std::move(input).outputs(), COREPOST_EDGE_REBALANCE);
    return next;
  }

 private:
  std::vector<Flow<T>> flows_;
};

/// Records on their way to the subtasks that own their keys. Each step is that of a Chain, without
/// the function for the key, and a new chain takes its name.
template <class T, class F>
class [[nodiscard]] KeyedFlow {
 public:
  /// The options of the new chain's mailboxes. A chain that simply goes on keeps its own.
  KeyedFlow mailbox(const MailboxOptions &options) && {
    return mailbox_ = options, std::move(*this);
  }

  /// After a KeyColumn it is a plain Operator, which gets the parts that its subtask owns.
  template <class Op>
  auto add(const std::string &name, const Op &op) && {
    return arrive(name).then([&](Copy it) { return with_operator(std::move(it), name, op); });
  }

  /// The same for an operator that has a BroadcastState.
  template <class Op, class Rule>
  auto add(const std::string &name, const Op &op, const BroadcastFlow<Rule> &rules) && {
    const detail::WithRules<Op, Rule> whole(op);
    return arrive(name, rules)
        .then([&](Copy it) { return with_operator(std::move(it), name, whole); })
        .template known_as<Op>(name);
  }

  template <class Next, class... Arguments>
  Flow<Next> window(const std::string &name, const Windows &windows, Arguments... arguments) && {
    return arrive(name).then([&](Copy it) {
      return std::move(it).template window<Next>(name, key_of_, windows, arguments...);
    });
  }

  template <class Next, class... Callbacks>
  Flow<Next> interval_join(const std::string &name, std::int64_t lower, std::int64_t upper,
                           Callbacks... callbacks) && {
    return arrive(name).then([&](Copy it) {
      return std::move(it).template interval_join<Next>(name, key_of_, lower, upper, callbacks...);
    });
  }

 private:
  using Copy = Chain<void, T>;

  template <class>
  friend class Flow;
  friend class MergedFlow<T>;

  KeyedFlow(std::size_t parallelism, F key_of)
      : parallelism_(parallelism), key_of_(std::move(key_of)) {}

  template <class Op>
  auto with_operator(Copy chain, const std::string &name, const Op &op) const {
    if constexpr (detail::is_column<F>) {
      return std::move(chain).add(name, op);
    } else {
      return std::move(chain).add_keyed(name, key_of_, op);
    }
  }

  template <class... Rules>
  Flow<T> arrive(const std::string &name, const Rules &...rules) {
    Flow<T> &first = inputs_.front();
    if (inputs_.size() + sizeof...(rules) == 1 && first.copies_.size() == 1 && parallelism_ == 1)
      return std::move(first);
    Flow<T> next(first.job_, name);
    next.receive(parallelism_, mailbox_, rules...);
    for (Flow<T> &input : inputs_)
      next.add_input(input.job_, std::move(input).send_by(key_of_, parallelism_),
                     COREPOST_EDGE_BY_KEY);
    return next;
  }

  std::vector<Flow<T>> inputs_;
  std::size_t parallelism_;
  F key_of_;
  MailboxOptions mailbox_;
};

}  // namespace corepost

#endif
