// The counters and gauges that an operator adds to its task's metrics.

#ifndef COREPOST_OWN_METRICS_HPP
#define COREPOST_OWN_METRICS_HPP

#include "state.hpp"

namespace corepost {

namespace detail {

/// A name, and from its first use the handle that `find` gives for that. A copy has only the name.
template <class Native, corepost_status (*find)(corepost_context *, const char *, Native **),
          corepost_status (*free)(Native *)>
class OwnMetric {
 public:
  /// `name` becomes the label "metric", and has 1 to 256 characters.
  explicit OwnMetric(std::string name) : name_(std::move(name)) {}
  OwnMetric(const OwnMetric &other) : name_(other.name_) {}
  OwnMetric(OwnMetric &&) noexcept = default;
  OwnMetric &operator=(OwnMetric other) noexcept {
    return name_ = std::move(other.name_), handle_ = std::move(other.handle_), *this;
  }

 protected:
  /// It is null after a failure, which goes to `out`.
  template <class Out>
  Native *handle(Output<Out> &out) noexcept {
    Native *found = handle_.native();
    if (!found && KeyScope(out).call(find, name_.c_str(), &found)) handle_ = Handle(found);
    return found;
  }

 private:
  using Handle = Owner<Native, free>;

  std::string name_;
  Handle handle_;
};

}  // namespace detail

/// A total in the metric corepost_operator_own_total, as a member of an operator or a lambda. It
/// joins the metrics of the operator that first adds to it. Checkpoints do not keep it.
///
/// Only that first call can fail, which fails the callback as a failed emit does.
class CounterMetric
    : public detail::OwnMetric<corepost_counter, corepost_context_counter, corepost_counter_free> {
 public:
  using OwnMetric::OwnMetric;

  template <class Out>
  void add(std::uint64_t count, Output<Out> &out) noexcept {
    if (corepost_counter *counter = handle(out)) corepost_counter_add(counter, count);
  }
};

/// The same for a level, in the metric corepost_operator_own_value.
class GaugeMetric
    : public detail::OwnMetric<corepost_gauge, corepost_context_gauge, corepost_gauge_free> {
 public:
  using OwnMetric::OwnMetric;

  template <class Out>
  void set(double value, Output<Out> &out) noexcept {
    if (corepost_gauge *gauge = handle(out)) corepost_gauge_set(gauge, value);
  }
};

}  // namespace corepost

#endif
