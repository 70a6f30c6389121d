// Opens a job's directory, also if its checkpoint is from 0.1.0, whose source and sink kept lists
// of their own.
#pragma once

#include "row_files.hpp"

namespace nexmark {

struct Place {
  std::uint64_t offset, lines;
  static constexpr auto format = "place/1";
  auto fields() { return std::tie(offset, lines); }
};

// Returns the offset that such a checkpoint has for its one file, or else 0.
inline std::uint64_t store_in(corepost::JobBuilder &job, const std::string &directory,
                              const std::string &source, std::size_t files, RowFiles &rows) {
  constexpr corepost::OperatorList<Place> places{"places", COREPOST_SHARING_SPLIT};
  constexpr corepost::OperatorList<std::string> pending{"pending", COREPOST_SHARING_UNION};
  auto old = corepost::CheckpointStore::open(directory).value().load();
  job.store_in(directory).check();
  const auto saved = job.restored(source);
  const auto place = saved ? places.restore(saved.value()).value() : std::vector<Place>();
  if (place.empty()) return 0;
  if (files != 1)
    throw std::runtime_error(directory + " has a checkpoint of 0.1.0: give only the file it read");
  for (std::size_t subtask = 0; const auto sink = job.restored("rows", subtask); subtask++)
    for (const std::string &name : pending.restore(sink.value()).value()) rows.commit(name);
  for (const std::string &name : rows.unfinished()) rows.abort(name);
  old->remove(source).check(), old->remove("rows").check();
  job.restore(std::move(old).value()).check();
  return place.front().offset;
}

}  // namespace nexmark
