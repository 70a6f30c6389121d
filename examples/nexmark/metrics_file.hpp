// Keeps a job's metrics in a file, such as one that Prometheus's node exporter collects.
#pragma once

#include <cerrno>
#include <chrono>
#include <corepost.hpp>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>

namespace nexmark {

class MetricsFile {
 public:
  // Empties the file, and so throws at once if it cannot be written.
  explicit MetricsFile(std::string path) : path_(std::move(path)) {
    std::error_code ignored;
    const auto status = std::filesystem::status(path_, ignored);
    if (exists(status) && !is_regular_file(status))
      throw std::runtime_error("the metrics file " + path_ + " is not a regular file");
    replace("");
  }

  void refresh(const corepost::Job &job) {
    if (Clock::now() >= due_) write(job);
  }

  // A failure is told once, and is no reason to end the job.
  void write(const corepost::Job &job) try {
    due_ = Clock::now() + std::chrono::milliseconds(250);
    replace(job.metrics()->prometheus().value());
    has_failed_ = false;
  } catch (const std::exception &error) {
    if (!std::exchange(has_failed_, true)) std::cerr << error.what() << '\n';
  }

 private:
  using Clock = std::chrono::steady_clock;

  // A reader sees the old text or the new, and never part of one.
  void replace(const std::string &text) const {
    const std::string draft = path_ + ".part";
    std::ofstream file(draft);
    (file << text).flush();
    if (file && std::rename(draft.c_str(), path_.c_str()) == 0) return;
    const int cause = errno;
    if (file.is_open()) std::remove(draft.c_str());
    throw std::system_error(cause, std::generic_category(),
                            "cannot write the metrics file " + path_);
  }

  std::string path_;
  Clock::time_point due_;
  bool has_failed_ = false;
};

}  // namespace nexmark
