// What a mailbox, a task or a job has measured.

#ifndef COREPOST_METRICS_HPP
#define COREPOST_METRICS_HPP

#include "detail.hpp"

namespace corepost {

/// One measurement, which is the C struct. It is valid for the call that it is given to.
struct Metric : corepost_metric {
  /// The value of its label `name`, or an empty text.
  std::string_view label(std::string_view name) const noexcept {
    for (std::size_t i = 0; i < label_count; i++) {
      if (name == labels[i].name) return labels[i].value;
    }
    return {};
  }
};

/// A copy of the measurements at one moment. Any thread.
class Metrics : public detail::Owner<corepost_metrics, corepost_metrics_free> {
 public:
  using Owner::Owner;

  /// Calls `visit(const Metric &)` for each, until that fails.
  template <class F>
  Status each(F visit) const {
    auto step = [&](const corepost_metric *metric) { return visit(Metric{*metric}); };
    return detail::walk<const corepost_metric *>(corepost_metrics_each, native(), step);
  }

  /// All of them in Prometheus's text format.
  Result<std::string> prometheus() const {
    const char *text = nullptr;
    Status status = Status::of(corepost_metrics_prometheus(native(), &text, nullptr));
    if (!status) return status;
    return {std::in_place, text};
  }

  /// A copy in which each has one more label, for instance to tell two jobs apart.
  Result<Metrics> with_label(const std::string &name, const std::string &value) const {
    return detail::fetch<Metrics>(corepost_metrics_with_label, native(), name.c_str(),
                                  value.c_str());
  }

  /// A copy that has `other`'s too, to report them together. A task or job of `other` that would
  /// repeat a series gets the label "corepost_copy", with a number from 2.
  Result<Metrics> join(const Metrics &other) const {
    return detail::fetch<Metrics>(corepost_metrics_join, native(), other.native());
  }
};

}  // namespace corepost

#endif
