// Runs one NEXMark query over files of events, and commits its rows exactly once. Killed at any
// moment and started again with the same checkpoint directory, at any parallelism, it ends with the
// right rows.
// SIGTERM suspends it at a checkpoint.
#include <getopt.h>

#include <charconv>
#include <csignal>
#include <iostream>
#include <optional>

#include "event_file.hpp"
#include "first_release.hpp"
#include "late_events.hpp"
#include "metrics_file.hpp"
#include "queries.hpp"
#include "row_files.hpp"

using namespace nexmark;

namespace {

constexpr auto usage =
    "usage: nexmark --query q5 [--parallelism N] [--checkpoint-dir DIR] [--checkpoint-every MS]\n"
    "               [--events-per-second N] [--metrics-file PATH] --output DIR FILE...";

constexpr std::uint64_t max_parallelism = 128;

struct Settings {
  std::string query, checkpoints, output;
  // The paths, by the names that checkpoints know them by.
  std::map<std::string, std::string> files;
  std::optional<std::string> metrics;
  std::uint64_t parallelism = 1, every_ms = 1000, events_per_second = 0;
};

std::uint64_t number(const char *flag, std::string_view text, std::uint64_t most) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= 1 && value <= most) return value;
  throw std::invalid_argument("--" + std::string(flag) + " takes a number from 1 to " +
                              std::to_string(most));
}

Settings read_settings(int count, char **arguments) {
  const option flags[] = {{"query", required_argument, nullptr, 'q'},
                          {"parallelism", required_argument, nullptr, 'p'},
                          {"checkpoint-dir", required_argument, nullptr, 'c'},
                          {"checkpoint-every", required_argument, nullptr, 'e'},
                          {"events-per-second", required_argument, nullptr, 'r'},
                          {"metrics-file", required_argument, nullptr, 'm'},
                          {"output", required_argument, nullptr, 'o'},
                          {}};
  Settings it;
  for (int flag, index = 0; (flag = getopt_long(count, arguments, "", flags, &index)) != -1;) {
    if (flag == '?') throw std::invalid_argument(usage);
    if (flag == 'q') it.query = optarg;
    if (flag == 'c') it.checkpoints = optarg;
    if (flag == 'm') it.metrics = optarg;
    if (flag == 'o') it.output = optarg;
    if (flag == 'p') it.parallelism = number(flags[index].name, optarg, max_parallelism);
    if (flag == 'e') it.every_ms = number(flags[index].name, optarg, UINT32_MAX);
    if (flag == 'r') it.events_per_second = number(flags[index].name, optarg, UINT32_MAX);
  }
  if (it.query.empty() || it.output.empty() || optind == count) throw std::invalid_argument(usage);
  for (; optind < count; optind++) {
    std::string name = fs::path(arguments[optind]).filename();
    while (!it.files.emplace(name, arguments[optind]).second) name += '/';
  }
  return it;
}

// Waits for the job's end, and suspends it at one of these signals, which are blocked.
void supervise(const corepost::Job &job, const sigset_t &stop,
               std::optional<MetricsFile> &metrics) {
  for (const timespec no_wait{}; job.join(20ms).code() == COREPOST_TIMED_OUT;) {
    if (metrics) metrics->refresh(job);
    if (sigtimedwait(&stop, nullptr, &no_wait) < 0) continue;
    if (const auto it = job.suspend(); !it) std::cerr << "not suspended: " << it.message() << '\n';
  }
  if (metrics) metrics->write(job);
  job.join().check();
}

void run(const Settings &settings) {
  std::optional<MetricsFile> metrics(settings.metrics);
  const bool has_checkpoints = !settings.checkpoints.empty();
  corepost::JobOptions options;
  options.max_parallelism = max_parallelism;
  options.max_watermark_drift(1min);
  if (has_checkpoints) options.checkpoint_every(std::chrono::milliseconds(settings.every_ms));
  auto builder = corepost::JobBuilder::create(options).value();

  // The source is named after the query, so that another query's checkpoint does not fit.
  const std::string source = "events for " + settings.query;
  const auto &files = settings.files;
  fs::create_directories(settings.output);
  RowFiles rows(settings.output);
  const auto start =
      has_checkpoints ? store_in(builder, settings.checkpoints, source, files.size(), rows) : 0;
  if (!builder.restored_id() && !rows.names_with(".tsv").empty())
    throw std::runtime_error(settings.output +
                             " holds rows of another run: use an empty directory");

  std::vector<std::string> names;
  for (const auto &file : files) names.push_back(file.first);
  auto open = [&](const std::string &name, std::uint64_t &offset) {
    if (!files.count(name)) throw std::runtime_error("the checkpoint is part-way through " + name);
    if (offset == 0) offset = start;
    return EventFile(files.at(name), offset, double(settings.events_per_second) / files.size());
  };
  const std::string input = files.size() == 1 ? files.begin()->second : "the files";
  auto events = corepost::flow(
      builder, "read", std::min(files.size(), settings.parallelism), [&](std::size_t) {
        return corepost::from_partitions<Event>(
                   source, [&] { return names; }, open)
            .event_time(corepost::Watermarks(3999ms).every(1000, corepost::forever),
                        [](const Event &event) {
                          return std::visit([](auto &it) { return it.time; }, event);
                        })
            .add("late events", LateEvents(input, settings.query));
      });
  build(settings.query, std::move(events), settings.parallelism, [&](auto results) {
    auto write = [&](auto chain) {
      return std::move(chain).two_phase_sink("rows", RowFiles(settings.output));
    };
    return corepost::Status(std::move(results).map(ToLine()).then(write).end().status());
  }).check();

  const auto executor = corepost::Executor::create(3 * settings.parallelism + 1).value();
  sigset_t stop;
  sigemptyset(&stop);
  if (has_checkpoints) sigaddset(&stop, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  supervise(builder.submit(executor).value(), stop, metrics);
}

}  // namespace

int main(int count, char **arguments) try {
  run(read_settings(count, arguments));
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return dynamic_cast<const std::invalid_argument *>(&error) ? 2 : 1;
}
