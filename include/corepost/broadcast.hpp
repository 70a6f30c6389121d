// Broadcast state: what every subtask of an operator makes of the same rules.

#ifndef COREPOST_BROADCAST_HPP
#define COREPOST_BROADCAST_HPP

#include "job.hpp"

namespace corepost {

namespace detail {
template <class Op, class Rule>
struct WithRules;
}

/// A second base for an Operator or a KeyedOperator that takes rules. `State` has a Codec, and
/// starts as `{}`. The task waits while a checkpoint encodes it, so keep it small.
///
/// Give the operator `process_broadcast(const Rule &, State &, Output<Out> &)`, which has no
/// current key, and must change the state in the same way in every subtask.
template <class State>
class BroadcastState {
  static_assert(detail::has_codec<State>, "state needs a type that has a corepost::Codec");

 public:
  using CorepostBroadcastState = State;

  /// What the rules have made of it so far.
  const State &broadcast_state() const noexcept { return corepost_state_; }

 private:
  template <class, class>
  friend struct detail::WithRules;

  State corepost_state_{};
};

/// The records of a flow, as rules for every subtask of any number of operators. They hold back no
/// watermark.
template <class Rule>
class [[nodiscard]] BroadcastFlow {
 public:
  /// The same rules, for an operator whose watermark waits for theirs, as in Flink.
  BroadcastFlow in_event_time() const { return {job_, from_, COREPOST_EDGE_BROADCAST}; }

 private:
  template <class>
  friend class Flow;

  BroadcastFlow(const JobBuilder *job, Result<Vertex<void, Outputs<Rule>>> from, corepost_edge edge)
      : job_(job), from_(std::move(from)), edge_(edge) {}

  const JobBuilder *job_;
  Result<Vertex<void, Outputs<Rule>>> from_;
  corepost_edge edge_;
};

namespace detail {

/// An operator whose chain has rules for its first input.
template <class Op, class Rule>
struct WithRules : Op {
  using CorepostRule = Rule;
  using CorepostOutput = Output<typename Op::OutRecord>;

  explicit WithRules(const Op &op) : Op(op) {}

  auto take_rule(const Rule &rule, CorepostOutput &out) {
    return Op::process_broadcast(rule, this->corepost_state_, out);
  }

  Status initialize(Snapshot saved, CorepostOutput &out) {
    auto copies = corepost_list.restore(saved);
    if (!copies) return copies.status();
    if (!copies->empty()) this->corepost_state_ = std::move(copies->back());
    return Status::of(guarded([&] { return Op::initialize(saved, out); }));
  }

  Status snapshot(const SnapshotWriter &writer, CorepostOutput &out) {
    if (Status added = corepost_list.add(writer, this->corepost_state_); !added) return added;
    return Status::of(guarded([&] { return Op::snapshot(writer, out); }));
  }

 private:
  static constexpr OperatorList<typename Op::CorepostBroadcastState> corepost_list{
      "corepost.broadcast", COREPOST_SHARING_BROADCAST};
};

}  // namespace detail

}  // namespace corepost

#endif
