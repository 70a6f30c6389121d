// A source that reads one JSON event from each line of a file, and resumes where a checkpoint left
// off.
#pragma once

#include <simdjson.h>

#include <corepost.hpp>
#include <fstream>
#include <system_error>

#include "event.hpp"

namespace nexmark {

class EventFile : public corepost::Operator<void, Event> {
  using Out = corepost::Output<Event>;
  using Clock = std::chrono::steady_clock;

 public:
  // With a rate of 0 it reads as fast as it can.
  EventFile(const std::string &path, std::uint64_t events_per_second)
      : path_(path), file_(path, std::ios::binary), rate_(events_per_second) {
    if (!file_) throw std::system_error(errno, std::generic_category(), path);
  }

  void initialize(corepost::Snapshot saved, Out &) {
    const std::vector<Place> restored = places.restore(saved).value();
    if (!restored.empty()) place_ = restored.front();
    if (place_.offset > 0 && file_.seekg(std::streamoff(place_.offset - 1)).get() == EOF) {
      throw std::runtime_error(path_ + " does not reach to where its checkpoint left off");
    }
    start_ = Clock::now();
  }

  corepost::Status snapshot(const corepost::SnapshotWriter &writer, Out &) {
    return places.add(writer, place_);
  }

  void process(Out &out) {
    if (is_ahead()) return pause(out);
    if (!std::getline(file_, line_)) {
      if (file_.bad()) throw std::system_error(errno, std::generic_category(), path_);
      return void(out.end_input());
    }
    place_.offset += line_.size() + !file_.eof();
    if (++place_.lines == 1 && line_.rfind("\xEF\xBB\xBF", 0) == 0) line_.erase(0, 3);
    if (line_.find_first_not_of(" \t\r") == line_.npos) return;
    events_++;
    out.emit(parse());
  }

 private:
  struct Place {
    std::uint64_t offset = 0, lines = 0;
    static constexpr auto format = "place/1";
    auto fields() { return std::tie(offset, lines); }
  };
  static constexpr corepost::OperatorList<Place> places{"places", COREPOST_SHARING_SPLIT};

  bool is_ahead() const {
    return rate_ > 0 &&
           double(events_) >
               double(rate_) * std::chrono::duration<double>(Clock::now() - start_).count();
  }

  void pause(Out &out) {
    out.pause_input();
    out.context(*this)
        .schedule(corepost::Timer::after(std::chrono::milliseconds(1)),
                  [](EventFile &, Out &out) { out.resume_input(); })
        .value();
  }

  [[noreturn]] void refuse(const std::string &why) const {
    throw std::runtime_error(path_ + ", line " + std::to_string(place_.lines) + ": " + why +
                             " (expected UTF-8 with one JSON object on each line)");
  }

  template <class T = Int>
  T field(simdjson::dom::object event, const char *name) const {
    T value{};
    if (const auto error = event[name].get(value))
      refuse('"' + std::string(name) + "\": " + simdjson::error_message(error));
    return value;
  }

  Event parse() {
    using Text = std::string_view;
    line_.reserve(line_.size() + simdjson::SIMDJSON_PADDING);
    simdjson::dom::object all, it;
    if (const auto error = parser_.parse(line_).get(all)) refuse(simdjson::error_message(error));
    if (!all["Bid"].get(it)) {
      return Bid{field(it, "date_time"), field(it, "auction"), field(it, "bidder"),
                 field(it, "price")};
    }
    if (!all["Auction"].get(it)) {
      return Auction{field(it, "date_time"), field(it, "id"), field(it, "seller"),
                     field(it, "category"), field(it, "expires")};
    }
    if (all["Person"].get(it)) refuse("it is no Person, Auction or Bid");
    return Person{field(it, "date_time"), field(it, "id"), field<Text>(it, "name"),
                  field<Text>(it, "city"), field<Text>(it, "state")};
  }

  std::string path_, line_;
  std::ifstream file_;
  simdjson::dom::parser parser_;
  Place place_;
  std::uint64_t rate_, events_ = 0;
  Clock::time_point start_;
};

}  // namespace nexmark
