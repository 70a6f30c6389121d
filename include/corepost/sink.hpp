// The C callbacks of the exactly-once sinks, which Chain::two_phase_sink() and
// Chain::write_ahead_sink() add.

#ifndef COREPOST_SINK_HPP
#define COREPOST_SINK_HPP

#include "checkpoint.hpp"
#include "record.hpp"

namespace corepost {

/// Says which records a write-ahead sink is given to send.
struct Delivery {
  /// The name of the subtask that took them, in that run. No other subtask or run has it.
  std::string writer;
  /// The number of the first. A writer numbers its records from 0, and they are delivered in order.
  std::uint64_t first;
  /// They come from a checkpoint, so an earlier run may have sent some or all of them.
  bool is_repeat;
};

namespace detail {

/// Gives `use` what a callback has returned, which may be in a Result.
template <class Value, class Use>
Status with_value(Value &&value, Use use) {
  if constexpr (is_answer<std::decay_t<Value>>) {
    return value ? use(std::move(value.value())) : value.status();
  } else {
    return use(std::forward<Value>(value));
  }
}

/// Adds each std::string in the container that `list()` returns.
template <class List>
corepost_status add_names(corepost_names *names, List &&list) noexcept {
  return guarded([&] {
    return with_value(list(), [&](const auto &all) {
      for (const std::string &name : all) {
        if (name.find('\0') != name.npos) return Status::failure("a name has a NUL in it");
        if (const auto code = corepost_names_add(names, name.c_str())) return Status::of(code);
      }
      return Status();
    });
  });
}

template <class Sink, class = void>
inline constexpr bool lists_unfinished = false;
template <class Sink>
inline constexpr bool
    lists_unfinished<Sink, std::void_t<decltype(std::declval<Sink &>().unfinished())>> = true;

template <class T, class Sink>
struct HeldTwoPhase {
  Sink sink;
  std::string receipt;

  static corepost_status add(corepost_chain *chain, const char *name, void *state,
                             corepost_release_fn release) {
    corepost_two_phase_sink it{};
    it.size = sizeof it, it.name = name, it.state = state, it.release = release;
    it.begin = [](void *self, const char *transaction) noexcept {
      return guarded([&] { return of(self).sink.begin(std::string(transaction)); });
    };
    it.write = [](void *self, const corepost_record *record) noexcept {
      return detail::decode<T>(*record, [&](const T &value) {
        return guarded([&] { return of(self).sink.write(value); });
      });
    };
    it.prepare = prepare, it.commit = commit;
    it.abort = [](void *self, const char *transaction) noexcept {
      return guarded([&] { return of(self).sink.abort(std::string(transaction)); });
    };
    if constexpr (lists_unfinished<Sink>) {
      it.unfinished = [](void *self, corepost_names *names) noexcept {
        return add_names(names, [&] { return of(self).sink.unfinished(); });
      };
    }
    return corepost_chain_add_two_phase_sink(chain, &it);
  }

 private:
  using Prepared = decltype(std::declval<Sink &>().prepare(std::string()));
  static constexpr bool has_receipt = !std::is_same_v<Answer<Prepared>, Status>;

  static HeldTwoPhase &of(void *state) noexcept { return *static_cast<HeldTwoPhase *>(state); }

  static corepost_status prepare(void *self, const char *transaction,
                                 [[maybe_unused]] corepost_bytes *bytes) noexcept {
    return guarded([&] {
      if constexpr (has_receipt) {
        return with_value(of(self).sink.prepare(std::string(transaction)), [&](auto &&receipt) {
          *bytes = bytes_of(std::string_view(of(self).receipt.assign(receipt)));
          return Status();
        });
      } else {
        return of(self).sink.prepare(std::string(transaction));
      }
    });
  }

  static corepost_status commit(void *self, const char *transaction,
                                [[maybe_unused]] const corepost_bytes *bytes) noexcept {
    return guarded([&] {
      if constexpr (has_receipt) {
        const std::string receipt(view(bytes->data, bytes->size));
        return of(self).sink.commit(std::string(transaction), receipt);
      } else {
        return of(self).sink.commit(std::string(transaction));
      }
    });
  }
};

template <class T, class Send>
struct HeldWriteAhead {
  using Kept = std::conditional_t<std::is_same_v<T, std::string_view>, std::string, T>;
  static_assert(has_codec<Kept>, "a write-ahead sink needs records that have a corepost::Codec");

  Send send;
  std::string buffer;

  static corepost_status add(corepost_chain *chain, const char *name, std::size_t max_bytes,
                             void *state, corepost_release_fn release) {
    const std::string format = stored_format<Kept>();
    corepost_write_ahead_sink it{};
    it.size = sizeof it, it.name = name, it.state = state, it.release = release;
    it.max_bytes = max_bytes, it.format = format.c_str();
    it.encode = keep, it.send = it.send_older = deliver;
    return corepost_chain_add_write_ahead_sink(chain, &it);
  }

 private:
  static corepost_status keep(void *state, const corepost_record *record,
                              corepost_bytes *bytes) noexcept {
    std::string &encoded = static_cast<HeldWriteAhead *>(state)->buffer;
    return detail::decode<T>(*record, [&](const T &value) {
      return guarded([&] {
        encoded.clear();
        Codec<Kept>::encode(value, encoded);
        *bytes = bytes_of(std::string_view(encoded));
      });
    });
  }

  static corepost_status deliver(void *state, const corepost_delivery *it) noexcept {
    std::vector<Kept> records;
    const corepost_status status = guarded([&] {
      records.reserve(it->count);
      for (std::size_t at = 0; at < it->count; at++) {
        std::string_view bytes = view(it->records[at].data, it->records[at].size);
        Kept record{};
        const bool is_read =
            it->format ? decode_from(record, it->format, bytes) : corepost::decode(record, bytes);
        if (!is_read || !bytes.empty()) {
          const std::string own = Codec<Kept>::format();
          return Status::failure("a sink's records are stored as \"" +
                                 (it->format ? it->format : own) + "\", which \"" + own +
                                 "\" cannot read");
        }
        records.push_back(std::move(record));
      }
      return Status();
    });
    return status ? status : guarded([&] {
      const Delivery delivery{it->writer, it->first, it->is_repeat};
      return static_cast<HeldWriteAhead *>(state)->send(delivery, std::move(records));
    });
  }
};

}  // namespace detail

}  // namespace corepost

#endif
