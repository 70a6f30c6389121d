// A source that reads the partitions of a topic, or the files of a directory.

#ifndef COREPOST_PARTITIONS_HPP
#define COREPOST_PARTITIONS_HPP

#include "chain.hpp"

namespace corepost {

namespace detail {

template <class T, class Read>
struct HeldReader {
  static_assert(!std::is_invocable_v<Read &, std::uint64_t, Output<T> &>,
                "a reader takes its offset as a std::uint64_t &, and moves it past what it emits");

  Read read;
  Lending lending;

  static corepost_status call(corepost_context *context, void *reader,
                              std::uint64_t *offset) noexcept {
    HeldReader &self = *static_cast<HeldReader *>(reader);
    return with_output<T>(context, nullptr, nullptr, self.lending,
                          [&](Output<T> &out) { return self.read(*offset, out); });
  }
};

template <class T, class List, class Open>
struct HeldPartitions {
  using Opened = std::invoke_result_t<Open &, const std::string &, std::uint64_t &>;
  using Reader = HeldReader<T, decltype(std::declval<Answer<Opened>>().value())>;

  List list;
  Open open;
  Lending lending;

  static corepost_status call_list(void *state, corepost_names *names) noexcept {
    return add_names(names, static_cast<HeldPartitions *>(state)->list);
  }

  static corepost_status call_open(void *state, const char *partition, std::uint64_t *offset,
                                   void **reader) noexcept {
    HeldPartitions &self = *static_cast<HeldPartitions *>(state);
    return guarded([&] {
      const std::string name(partition);
      return with_value(self.open(name, *offset), [&](auto &&read) {
        *reader = new Reader{std::move(read), self.lending};
        return Status();
      });
    });
  }
};

}  // namespace detail

/// Starts a chain with its subtask's share of some partitions, whose offsets checkpoints keep under
/// `name` for any parallelism. The chain's first event_time() keeps a watermark and idleness for
/// each.
///
/// `list()` returns the names of all partitions, as a container of std::string.
/// `open(const std::string &partition, std::uint64_t &offset)` returns a reader. The offset is 0
/// for a new partition, and may be moved to where such a one starts. Both may return a Result
/// instead.
///
/// `reader(std::uint64_t &offset, Output<T> &out)` emits the next record, or a few, and moves the
/// offset past them. It must not block: `out.pause_input()` says that its partition has nothing for
/// now, and `out.end_input()` that it never will.
///
/// By default the partitions are listed only at the start, and the input ends when they all have.
template <class T, class List, class Open>
Chain<void, T> from_partitions(const std::string &name, List list, Open open,
                               Duration list_every = forever, const MailboxOptions &options = {}) {
  using Held = detail::HeldPartitions<T, List, Open>;
  auto state = detail::boxed(Held{std::move(list), std::move(open), detail::new_lending<T>()});
  corepost_partitions it{};
  it.size = sizeof it, it.name = name.c_str();
  it.state = state.get(), it.release = detail::destroy<Held>;
  // To C a period of 0 means never, so the shortest stands in.
  it.list_every_ns = list_every.ns() + !list_every.ns();
  it.list = Held::call_list, it.open = Held::call_open, it.read = Held::Reader::call;
  it.release_reader = detail::destroy<typename Held::Reader>;
  auto parts = detail::head(corepost_chain_from_partitions, options.native(), &it);
  parts.lending = state->lending;
  if (parts.status) static_cast<void>(state.release());
  return Chain<void, T>(std::move(parts));
}

}  // namespace corepost

#endif
