// Reads one JSON event from each line of a file, which is one partition of the job's source.
#pragma once

#include <simdjson.h>

#include <corepost.hpp>
#include <fstream>
#include <system_error>

#include "event.hpp"

namespace nexmark {

class EventFile {
  using Clock = std::chrono::steady_clock;

 public:
  // With a rate of 0 it reads as fast as it can.
  EventFile(const std::string &path, std::uint64_t offset, double events_per_second)
      : path_(path), file_(path, std::ios::binary), skipped_(offset), rate_(events_per_second) {
    if (!file_) throw std::system_error(errno, std::generic_category(), path);
    if (offset > 0 && file_.seekg(std::streamoff(offset - 1)).get() == EOF)
      throw std::runtime_error(path + " does not reach to where its checkpoint left off");
  }

  void operator()(std::uint64_t &offset, corepost::Output<Event> &out) {
    using Seconds = std::chrono::duration<double>;
    if (rate_ > 0 && double(lines_) > rate_ * Seconds(Clock::now() - start_).count())
      return void(out.pause_input());
    if (!std::getline(file_, line_)) {
      if (file_.bad()) throw std::system_error(errno, std::generic_category(), path_);
      return void(out.end_input());
    }
    const bool has_mark = offset == 0 && line_.rfind("\xEF\xBB\xBF", 0) == 0;
    offset += line_.size() + !file_.eof(), lines_++;
    if (has_mark) line_.erase(0, 3);
    if (line_.find_first_not_of(" \t\r") != line_.npos) out.emit(parse());
  }

 private:
  [[noreturn]] void refuse(const std::string &why) const {
    std::ifstream earlier(skipped_ > 0 ? path_ : "", std::ios::binary);
    std::uint64_t line = lines_;
    for (std::uint64_t at = 0; at < skipped_; at++) line += earlier.get() == '\n';
    throw std::runtime_error(path_ + ", line " + std::to_string(line) + ": " + why +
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
  std::uint64_t skipped_, lines_ = 0;
  double rate_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace nexmark
