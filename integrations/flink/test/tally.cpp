// The job of count_words.c, with the library's keyed state and timers. Its words are in UTF-8.
#include <corepost_flink.hpp>

using namespace corepost;

namespace {

struct Tally : KeyedOperator<std::string, std::string_view, std::string_view> {
  ValueState<std::int64_t> counts{"counts"};
  auto states() { return std::tie(counts); }

  void process(std::string_view, const Key &word, Output<std::string_view> &) {
    if (counts[word]++ == 0) word.register_timer(COREPOST_EVENT_TIME, INT64_MAX);
  }

  void on_timer(corepost_time_domain, std::int64_t, const Key &word,
                Output<std::string_view> &out) {
    const std::string line = std::to_string(counts[word]) + '\t' + *word;
    out.emit(std::string_view(line));
    counts.clear(word);
  }
};

}  // namespace

corepost_status corepost_flink_create(corepost_chain **chain, const char *) {
  return flink::hand_over(chain, [] {
    auto itself = [](std::string_view word) { return word; };
    return from_input<std::string_view>().add_keyed("tally", itself, Tally());
  });
}
