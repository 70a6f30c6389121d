// Fails a job whose events came too late for its query, as its rows could be wrong.
#pragma once

#include <algorithm>
#include <array>
#include <corepost.hpp>

#include "event.hpp"

namespace nexmark {

// It stands where the watermarks are made. The windows' own counts would miss an event that only
// some of its sliding windows have lost, and q4, which has timers and no windows.
class LateEvents : public corepost::Operator<Event, Event> {
  using Out = corepost::Output<Event>;

 public:
  LateEvents(std::string path, std::string_view query)
      : path_(std::move(path)), timed_(timed_by(query)) {}

  void initialize(corepost::Snapshot saved, Out &) {
    for (const std::uint64_t count : counts.restore(saved).value()) late_ += count;
  }

  // One just after the watermark is late too, as the session that it touches may be closed.
  void process(const Event &event, Out &out) {
    late_ += timed_[event.index()] && out.meta().timestamp <= watermark_ + 1;
    out.emit(event);
  }

  void open(Out &out) { note(out.watermark()); }
  void on_watermark(Int time, Out &out) { note(time), out.emit_watermark(time); }

  corepost::Status snapshot(const corepost::SnapshotWriter &writer, Out &) {
    return counts.add(writer, late_);
  }

  void finish(Out &) {
    if (late_ == 0) return;
    throw std::runtime_error(
        path_ + ": " + std::to_string(late_) + (late_ == 1 ? " event was" : " events were") +
        " late, so the rows cannot be trusted: sort each file by date_time, to "
        "within 3998 ms");
  }

 private:
  // For persons, auctions and bids.
  using Kinds = std::array<bool, std::variant_size_v<Event>>;
  static constexpr corepost::OperatorList<std::uint64_t> counts{"late", COREPOST_SHARING_SPLIT};

  // The events whose times the query goes by.
  static Kinds timed_by(std::string_view query) {
    if (query == "q2" || query == "q3") return {};
    return {query == "q8", query == "q8" || query == "q4", query != "q8"};
  }

  void note(Int watermark) { watermark_ = std::min(watermark, INT64_MAX - 1); }

  std::string path_;
  Kinds timed_;
  Int watermark_ = INT64_MIN;
  std::uint64_t late_ = 0;
};

}  // namespace nexmark
