// A sink that commits each row exactly once, in two phases.
//
// Rows go to a file NAME.tsv-pending. A checkpoint syncs that and records its name, and once the
// checkpoint is stored the file becomes NAME.tsv. After a crash, the files that the checkpoint
// names are renamed, and the other pending ones removed: their rows will come again.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <corepost.hpp>
#include <deque>
#include <filesystem>
#include <fstream>

namespace nexmark {

namespace fs = std::filesystem;

// A row as one line. A tab or a line break in a text is written as \t, \n or \r.
struct ToLine {
  template <class Row>
  std::string operator()(const Row &row) const {
    std::string line;
    std::apply([&](const auto &...cell) { ((append(line, cell), line += '\t'), ...); }, row);
    line.back() = '\n';
    return line;
  }

  static void append(std::string &line, std::int64_t number) { line += std::to_string(number); }
  static void append(std::string &line, const std::string &text) {
    for (const char it : text)
      it == '\t'   ? line += "\\t"
      : it == '\n' ? line += "\\n"
      : it == '\r' ? line += "\\r"
                   : line += it;
  }
};

class RowFiles : public corepost::Operator<std::string> {
  using Out = corepost::Output<void>;

 public:
  // `run` is in the name of each file, and differs from that of any earlier run.
  RowFiles(fs::path directory, std::string run, bool has_checkpoints)
      : directory_(std::move(directory)), run_(std::move(run)), has_checkpoints_(has_checkpoints) {}

  // The first subtask clears up for all, before any checkpoint of this run can complete.
  void initialize(corepost::Snapshot saved, Out &out) {
    prefix_ = run_ + '-' + std::to_string(out.subtask().index) + '-';
    if (out.subtask().index > 0) return;
    for (const std::string &name : names.restore(saved).value()) {
      if (fs::exists(path(name, pending))) fs::rename(path(name, pending), path(name, ".tsv"));
    }
    for (const fs::path &file : std::vector<fs::path>(fs::directory_iterator(directory_), {})) {
      if (file.filename().string().rfind(run_, 0) == 0) continue;
      if (file.extension() == pending) fs::remove(file);
      if (file.extension() == ".tsv" && !saved) {
        throw std::runtime_error(file.string() +
                                 " holds rows of another run: use an empty directory");
      }
    }
    sync(directory_);
  }

  void process(const std::string &line, Out &) {
    if (!file_.is_open())
      file_.open(path(open_name_ = prefix_ + std::to_string(files_++), pending), std::ios::binary);
    if (!(file_ << line)) fail(path(open_name_, pending));
  }

  void snapshot(const corepost::SnapshotWriter &writer, Out &) {
    seal(writer.checkpoint());
    for (const Sealed &it : sealed_) names.add(writer, it.name).check();
  }

  void checkpoint_complete(std::uint64_t checkpoint, Out &) {
    if (sealed_.empty()) return;
    for (; !sealed_.empty() && sealed_.front().checkpoint <= checkpoint; sealed_.pop_front()) {
      fs::rename(path(sealed_.front().name, pending), path(sealed_.front().name, ".tsv"));
    }
    sync(directory_);
  }

  // With checkpoints, a final one follows.
  void finish(Out &out) {
    if (!has_checkpoints_) seal(0), checkpoint_complete(0, out);
  }

 private:
  struct Sealed {
    std::uint64_t checkpoint;
    std::string name;
  };
  static constexpr auto pending = ".tsv-pending";
  static constexpr corepost::OperatorList<std::string> names{"pending", COREPOST_SHARING_UNION};

  fs::path path(const std::string &name, const char *extension) const {
    return directory_ / (name + extension);
  }

  [[noreturn]] static void fail(const fs::path &path) {
    throw std::system_error(errno, std::generic_category(), path);
  }

  static void sync(const fs::path &path) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || ::fsync(descriptor) != 0) fail(path);
    ::close(descriptor);
  }

  void seal(std::uint64_t checkpoint) {
    if (!file_.is_open()) return;
    file_.close();
    if (!file_) fail(path(open_name_, pending));
    sync(path(open_name_, pending));
    sync(directory_);
    sealed_.push_back({checkpoint, open_name_});
  }

  fs::path directory_;
  std::string run_, prefix_, open_name_;
  bool has_checkpoints_;
  std::uint64_t files_ = 0;
  std::ofstream file_;
  std::deque<Sealed> sealed_;
};

}  // namespace nexmark
