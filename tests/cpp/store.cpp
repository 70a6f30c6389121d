// Stores, checkpoints that stream, and suspending a job.
#include <unistd.h>
#include <cstdlib>

#include <filesystem>

#include "support.hpp"

namespace {

/// Keeps all that it has seen as its state, and shows that at its close.
struct Transcript : Operator<std::string_view> {
  explicit Transcript(std::string &out) : shown(&out) {}

  void process(std::string_view word, Output<void> &) { text += word; }
  void restore_piece(std::int32_t group, std::string_view piece, Output<void> &) {
    if (group == COREPOST_NO_KEY_GROUP) text += piece;
  }
  void initialize(Snapshot saved, Output<void> &) { text += saved.state(); }
  Status snapshot(const SnapshotWriter &writer, Output<void> &) { return writer.append(text); }
  void finish(Output<void> &) { text += "."; }
  void close(Output<void> &) { *shown = text; }

  std::string text, *shown;
};

struct TextJob {
  TextJob() { OK(builder.add("text", from_inlet("in", inlet).add("text", Transcript(shown)))); }

  std::string shown;
  Inlet<std::string_view> inlet;
  JobBuilder builder = JobBuilder::create().value();
  Executor executor = Executor::create(1).value();
};

auto reader_of(std::string_view bytes) {
  return [bytes](char *data, std::size_t capacity) mutable {
    const std::size_t size = bytes.copy(data, std::min<std::size_t>(capacity, 7));
    bytes.remove_prefix(size);
    return size;
  };
}

TEST_CASE("a job that is suspended goes on from its directory") {
  const std::string name = "corepost-cpp-" + std::to_string(getpid());
  const std::string directory = (std::filesystem::temp_directory_path() / name).string();
  std::filesystem::remove_all(directory);
  std::uint64_t position = 0;
  {
    TextJob first;
    OK(first.builder.store_in(directory));
    FAILS(first.builder.restored("in"), NOT_FOUND, "afresh");
    FAILS(CheckpointStore::open(directory), WOULD_BLOCK, name.c_str());
    OK(first.builder.on_stored([&](const Status &status, const PendingCheckpoint &stored) {
      position = stored.position("in");
      return status;
    }));
    const Job job = first.builder.submit(first.executor).value();
    OK(first.inlet.push("one", Meta(), 3));
    CHECK_EQ(job.suspend(patience).value(), 1);
    CHECK_EQ(first.shown, "one");
    CHECK_EQ(position, 3);
  }
  {
    TextJob second;
    OK(second.builder.store_in(directory));
    CHECK_EQ(second.builder.restored_id(), 1);
    CHECK_EQ(second.builder.restored("in")->position(), 3);
    const Job job = second.builder.submit(second.executor).value();
    OK(second.inlet.push("two"));
    second.inlet.end();
    OK(job.join(patience));
    CHECK_EQ(second.shown, "onetwo.");
  }
  {
    auto store = CheckpointStore::open(directory).value();
    FAILS(store.save(store.load().value()), DECLINED, "checkpoint-2");
  }
#ifdef _WIN32
  FAILS(CheckpointStore::open(directory + "\xff"), INVALID_ARGUMENT, "not UTF-8");
#endif
  std::filesystem::remove_all(directory);
}

TEST_CASE("checkpoints stream to the host's writer and from its reader") {
  std::string stored;
  TextJob first, second;
  OK(first.builder.store_with([&](PendingCheckpoint &pending) {
    return pending.write_to([&](std::string_view bytes) {
      if (pending.id() == 1) return Status::failure("no room");
      stored += bytes;
      return Status();
    });
  }));
  const Job job = first.builder.submit(first.executor).value();
  OK(first.inlet.push("one"));
  FAILS(job.suspend(patience), FAILED, "no room");
  OK(job.suspend(patience));

  auto broken = [](char *, std::size_t) -> Result<std::size_t> { return Status::failure("gone"); };
  FAILS(Checkpoint::read_from(broken), FAILED, "gone");
  Checkpoint read = Checkpoint::read_from(reader_of(stored)).value();
  std::string whole;
  OK(read.write_to([&](std::string_view bytes) { whole += bytes; }));
  CHECK(whole == read.bytes());

  int parts = 0;
  OK(read.clone()->split_and_free([&](std::int32_t, const Checkpoint &) { parts++; }));
  CHECK_EQ(parts, 1);
  std::string shown;
  auto chain = from_input<std::string_view>().add("text", Transcript(shown));
  OK(chain.restore(read.clone().value()));
  OK(chain.start());
  OK(chain.close());
  CHECK_EQ(shown, "one");

  OK(second.builder.restore(std::move(read)));
  const Job again = second.builder.submit(second.executor).value();
  OK(again.coordinator().confirm(again.coordinator().take_and_halt(patience)->id()));
  OK(again.join(patience));
  CHECK_EQ(second.shown, "one");
}

}  // namespace
