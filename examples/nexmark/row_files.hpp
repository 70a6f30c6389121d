// The calls of a two-phase commit, for files. A transaction is a file NAME.tsv-pending, and its
// commit renames that to NAME.tsv.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <corepost.hpp>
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

class RowFiles {
 public:
  explicit RowFiles(fs::path directory) : directory_(std::move(directory)) {}

  void begin(const std::string &name) { file_.open(path_ = pending(name), std::ios::binary); }
  void write(const std::string &line) {
    if (!(file_ << line)) fail(path_);
  }
  void prepare(const std::string &) {
    if (file_.close(); !file_) fail(path_);
    sync(path_), sync(directory_);
  }
  void commit(const std::string &name) {
    if (fs::exists(pending(name))) fs::rename(pending(name), directory_ / (name + ".tsv"));
    sync(directory_);
  }
  void abort(const std::string &name) { fs::remove(pending(name)); }
  std::vector<std::string> unfinished() const { return names_with(".tsv-pending"); }

  std::vector<std::string> names_with(const char *extension) const {
    std::vector<std::string> names;
    for (const fs::path &file : fs::directory_iterator(directory_))
      if (file.extension() == extension) names.push_back(file.stem());
    return names;
  }

 private:
  fs::path pending(const std::string &name) const { return directory_ / (name + ".tsv-pending"); }

  [[noreturn]] static void fail(const fs::path &path) {
    throw std::system_error(errno, std::generic_category(), path);
  }

  static void sync(const fs::path &path) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || ::fsync(descriptor) != 0) fail(path);
    ::close(descriptor);
  }

  fs::path directory_, path_;
  std::ofstream file_;
};

}  // namespace nexmark
