// A job written as one expression, which is cut into chains where records change subtask.

#ifndef COREPOST_FLOW_HPP
#define COREPOST_FLOW_HPP

#include "job.hpp"

namespace corepost {

template <class T, class F>
class KeyedFlow;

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
    Flow<typename Longer::OutRecord> longer(*job_, std::move(name_), std::move(inputs_),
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

  /// Takes each record to the one of `parallelism` subtasks that owns its key, which is what
  /// `key_of(const T &)` returns. From one subtask to one, the chain simply goes on.
  ///
  /// A record that has a Codec crosses through that, and any other as it does from
  /// Chain::outputs().
  template <class F>
  KeyedFlow<T, F> by_key(std::size_t parallelism, F key_of) && {
    KeyedFlow<T, F> keyed(parallelism, std::move(key_of));
    keyed.inputs_.push_back(std::move(*this));
    return keyed;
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
    for (const std::size_t input : inputs_) {
      if (!added) break;
      Status status = Status::of(
          corepost_job_builder_connect(job_->native(), input, added->index, COREPOST_EDGE_BY_KEY));
      if (!status) return status;
    }
    return added;
  }

  /// The same, after a sink.
  template <class F>
  Result<Vertex<void, void>> sink(F consume) && {
    return std::move(*this).then([&](Copy it) { return std::move(it).sink(consume); }).end();
  }

 private:
  using Copy = Chain<void, T>;

  template <class>
  friend class Flow;
  template <class, class>
  friend class KeyedFlow;
  template <class F>
  friend auto flow(JobBuilder &, const std::string &, std::size_t, F);

  Flow(JobBuilder &job, std::string name, std::vector<std::size_t> inputs = {}, Status status = {})
      : job_(&job),
        name_(std::move(name)),
        inputs_(std::move(inputs)),
        status_(std::move(status)) {}

  /// Ends the flow in outputs whose records have their keys' hashes.
  template <class F>
  auto send_by(const F &key_of) && {
    return std::move(*this)
        .then([&](Copy it) { return std::move(it).keyed_outputs(key_of); })
        .end();
  }

  void receive(std::size_t parallelism, const MailboxOptions &options) {
    while (copies_.size() < parallelism)
      copies_.emplace_back(std::move(from_input<T>(options).decoded().parts_));
  }

  JobBuilder *job_;
  std::string name_;
  std::vector<Copy> copies_;
  /// The chains that lead to this one.
  std::vector<std::size_t> inputs_;
  Status status_;
};

/// Starts a flow with the chain that `make(subtask)` makes for each subtask, from a source or an
/// inlet.
template <class F>
auto flow(JobBuilder &job, const std::string &name, std::size_t parallelism, F make) {
  Flow<typename decltype(make(parallelism))::OutRecord> first(job, name);
  while (first.copies_.size() < parallelism) first.copies_.push_back(make(first.copies_.size()));
  return first;
}

/// Records on their way to the subtasks that own their keys. Each step is that of a Chain, without
/// the function for the key, and a new chain takes its name.
template <class T, class F>
class [[nodiscard]] KeyedFlow {
 public:
  /// The options of the new chain's mailboxes. A chain that simply goes on keeps its own.
  KeyedFlow mailbox(const MailboxOptions &options) && {
    return mailbox_ = options, std::move(*this);
  }

  template <class Op>
  auto add(const std::string &name, const Op &op) && {
    return arrive(name).then([&](Copy it) { return std::move(it).add_keyed(name, key_of_, op); });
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

  KeyedFlow(std::size_t parallelism, F key_of)
      : parallelism_(parallelism), key_of_(std::move(key_of)) {}

  Flow<T> arrive(const std::string &name) {
    Flow<T> &first = inputs_.front();
    if (inputs_.size() == 1 && first.copies_.size() == 1 && parallelism_ == 1)
      return std::move(first);
    Flow<T> next(*first.job_, name);
    for (Flow<T> &input : inputs_) {
      if (input.job_ != next.job_) input.status_ = Status::failure("a flow is from another job");
      const auto sent = std::move(input).send_by(key_of_);
      if (sent) next.inputs_.push_back(sent->index);
      if (!sent && next.status_) next.status_ = sent.status();
    }
    next.receive(parallelism_, mailbox_);
    return next;
  }

  std::vector<Flow<T>> inputs_;
  std::size_t parallelism_;
  F key_of_;
  MailboxOptions mailbox_;
};

}  // namespace corepost

#endif
