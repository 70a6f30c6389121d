// The other ways to a mailbox's owner, from C and C++. Each case counts both sides, on one thread.
#include <cstring>
#include <vector>

#include "values.hpp"

namespace {

using namespace corepost;

// A mailbox, whose methods send the numbers below `operations` and check what arrives.
struct Trip {
  Meter &meter;
  std::size_t operations;
  MailboxOptions options;
  std::uint32_t class_index;
  Sum sum{};
  Mailbox<Sum> mailbox = Mailbox<Sum>::over(sum, options).value();
  Sender<Sum> sender = mailbox.sender(class_index).value();
  // A slice of a feed counts as one mail, so a longer step would go on to spin in the action.
  std::uint64_t longest_step = UINT64_MAX;

  void run_until(std::uint64_t count) {
    while (sum.count < count)
      mailbox.step({std::min(count - sum.count, longest_step), forever}).value();
  }

  void check() const {
    require(sum.count == operations && sum.sum == operations * (operations - 1) / 2, "the sum");
  }

  // Calls `put` with `fill` numbers, runs what it sent, calls `take` with them, and so on.
  template <class Put, class Take>
  void in_batches(Put put, Take take) {
    meter.count([&] {
      for (std::uint64_t first = 0; first < operations; first += fill) {
        for (std::uint64_t n = first; n < first + fill; n++) put(n);
        run_until(first + fill);
        for (std::uint64_t n = first; n < first + fill; n++) take(n);
      }
    });
    check();
  }
  template <class Put>
  void in_batches(Put put) {
    in_batches(put, [](std::uint64_t) {});
  }

  // Traffic is steady only if the owner never goes to sleep, which an action prevents.
  template <class Put>
  void steadily(Put put) {
    mailbox.set_action([](Sum &) {}).check();
    in_batches(put);
  }

  // Raises merge until the signal has run, so the action makes one between each two runs.
  template <class Raise>
  void from_action(Raise raise) {
    mailbox
        .set_action([=](Sum &sum) {
          if (sum.count < operations) raise();
        })
        .check();
    meter.count([&] { run_until(operations); });
    check();
  }
};

Case trip(void (*body)(Trip &), bool has_eight_classes = false) {
  return [=](Meter &meter, std::size_t operations) {
    MailboxOptions options;
    const corepost_class_options it = options.native()->classes[COREPOST_NORMAL];
    if (has_eight_classes) options.classes({it, it, it, it, it, it, it, it});
    Trip trip{meter, operations, options, has_eight_classes ? 7u : COREPOST_NORMAL};
    body(trip);
  };
}

Value value_in(const void *bytes) {
  Value it;
  return std::memcpy(&it, bytes, sizeof it), it;
}

// A mail of the second type holds its value backwards.
Value backwards(const Value &it) { return {it.one, it.twice, it.number}; }

std::uint64_t released = 0;

// Signals and timers carry nothing, so the owner numbers them.
void add_next(Sum &sum) { sum.add(value(sum.count)); }

corepost_status c_add_next(corepost_context *, void *sum, void *) {
  return add_next(*static_cast<Sum *>(sum)), COREPOST_OK;
}

void c_post(Trip &trip, corepost_mail_fn run, corepost_mail_release_fn release, const Value &it) {
  ok(corepost_sender_post(trip.sender.native(), run, release, &it, sizeof it, COREPOST_FOREVER));
}

void c_posts(Trip &trip) {
  trip.steadily([&](std::uint64_t n) { c_post(trip, add, nullptr, value(n)); });
}

void c_release(Trip &trip) {
  auto release = [](void *, std::size_t) { released++; };
  trip.steadily([&](std::uint64_t n) { c_post(trip, add, release, value(n)); });
  require(released == trip.operations, "the releases");
}

void c_two_types(Trip &trip) {
  auto other = [](corepost_context *, void *sum, void *payload, std::size_t) -> corepost_status {
    return static_cast<Sum *>(sum)->add(backwards(value_in(payload))), COREPOST_OK;
  };
  trip.steadily([&](std::uint64_t n) {
    n % 2 ? c_post(trip, other, nullptr, backwards(value(n)))
          : c_post(trip, add, nullptr, value(n));
  });
}

void c_reserve(Trip &trip) {
  trip.steadily([&](std::uint64_t n) {
    corepost_reservation room;
    ok(corepost_sender_reserve(trip.sender.native(), sizeof(Value), COREPOST_FOREVER, &room));
    *static_cast<Value *>(room.payload) = value(n);
    ok(corepost_reservation_commit(&room, add, nullptr));
  });
}

void c_call(Trip &trip) {
  auto answer = [](corepost_context *context, void *sum, void *payload, std::size_t size) {
    const corepost_status status = add(context, sum, payload, size);
    return static_cast<Value *>(payload)->number = static_cast<Sum *>(sum)->count, status;
  };
  corepost_reply *replies[fill];
  auto ask = [&](std::uint64_t n) {
    const Value it = value(n);
    ok(corepost_sender_ask(trip.sender.native(), answer, nullptr, &it, sizeof it, COREPOST_FOREVER,
                           &replies[n % fill]));
  };
  trip.in_batches(ask, [&](std::uint64_t n) {
    Value it;
    ok(corepost_reply_wait(replies[n % fill], COREPOST_FOREVER, &it, sizeof it));
    ok(corepost_reply_free(replies[n % fill]));
    require(it.number == n + 1, "the reply");
  });
}

void c_signal(Trip &trip) {
  corepost_signal *signal = nullptr;
  corepost_context *context = corepost_mailbox_context(trip.mailbox.native());
  ok(corepost_context_signal(context, 0, c_add_next, nullptr, nullptr, &signal));
  trip.from_action([&] { ok(corepost_signal_raise(signal)); });
  ok(corepost_signal_free(signal));
}

void c_schedule(Trip &trip) {
  corepost_context *context = corepost_mailbox_context(trip.mailbox.native());
  corepost_timer at_once{};
  at_once.size = sizeof at_once;
  trip.in_batches([&](std::uint64_t) {
    std::uint64_t id;
    ok(corepost_context_schedule(context, &at_once, c_add_next, nullptr, nullptr, &id));
  });
}

constexpr std::size_t feed_bytes = 1 << 15;

void c_byte_feed(Trip &trip) {
  auto take = [](corepost_context *, void *sum, void *, const corepost_bytes *records,
                 std::size_t count) -> corepost_status {
    for (std::size_t i = 0; i < count; i++) static_cast<Sum *>(sum)->add(value_in(records[i].data));
    return COREPOST_OK;
  };
  corepost_feed *feed = nullptr;
  ok(corepost_sender_byte_feed(trip.sender.native(), feed_bytes, take, nullptr, nullptr, &feed));
  trip.longest_step = 1;
  trip.steadily([&](std::uint64_t n) {
    const Value it = value(n);
    ok(corepost_feed_push(feed, &it, hidden(sizeof it), COREPOST_FOREVER));
  });
  ok(corepost_feed_free(feed));
}

void cpp_posts(Trip &trip) {
  trip.steadily([&](std::uint64_t n) {
    trip.sender.post([it = value(n)](Sum &sum) { sum.add(it); }).check();
  });
}

void cpp_release(Trip &trip) {
  struct Release {
    void operator()(std::uint64_t *count) const { ++*count; }
  };
  using Owned = std::unique_ptr<std::uint64_t, Release>;
  trip.steadily([&](std::uint64_t n) {
    trip.sender.post([it = value(n), owned = Owned(&released)](Sum &sum) { sum.add(it); }).check();
  });
  require(released == trip.operations, "the releases");
}

void cpp_two_types(Trip &trip) {
  trip.steadily([&](std::uint64_t n) {
    if (n % 2) {
      trip.sender.post([it = backwards(value(n))](Sum &sum) { sum.add(backwards(it)); }).check();
    } else {
      trip.sender.post([it = value(n)](Sum &sum) { sum.add(it); }).check();
    }
  });
}

void cpp_reserve(Trip &trip) {
  trip.steadily([&](std::uint64_t n) {
    auto room = trip.sender.reserve(sizeof(Value)).value();
    new (room.data()) Value(value(n));
    room.commit([](Sum &sum, std::string_view bytes) { sum.add(value_in(bytes.data())); }).check();
  });
}

void cpp_call(Trip &trip) {
  std::vector<Future<std::uint64_t>> replies(fill);
  auto ask = [&](std::uint64_t n) {
    replies[n % fill] =
        trip.sender.ask([it = value(n)](Sum &sum) { return sum.add(it), sum.count; });
  };
  trip.in_batches(ask, [&](std::uint64_t n) {
    require(std::exchange(replies[n % fill], {}).get().value() == n + 1, "the reply");
  });
}

void cpp_signal(Trip &trip) {
  auto signal = trip.mailbox.context().signal([](Sum &sum) { add_next(sum); }).value();
  trip.from_action([&] { signal.raise(); });
}

void cpp_schedule(Trip &trip) {
  auto context = trip.mailbox.context();
  trip.in_batches([&](std::uint64_t) {
    context.schedule(Timer::after(no_wait), [](Sum &sum) { add_next(sum); }).value();
  });
}

void cpp_byte_feed(Trip &trip) {
  auto take = [](Sum &sum, Records records) {
    for (std::string_view record : records) sum.add(value_in(record.data()));
  };
  auto feed = ByteFeed::open(trip.sender, feed_bytes, take).value();
  trip.longest_step = 1;
  trip.steadily([&](std::uint64_t n) {
    const Value it = value(n);
    feed.push({reinterpret_cast<const char *>(&it), hidden(sizeof it)}).check();
  });
}

const bool added =
    add_case("c-post-release", trip(c_release)) &&
    add_case("cpp-post-release", trip(cpp_release)) && add_case("c-two-types", trip(c_two_types)) &&
    add_case("cpp-two-types", trip(cpp_two_types)) &&
    add_case("c-eight-classes", trip(c_posts, true)) &&
    add_case("cpp-eight-classes", trip(cpp_posts, true)) &&
    add_case("c-reserve", trip(c_reserve)) && add_case("cpp-reserve", trip(cpp_reserve)) &&
    add_case("c-call", trip(c_call)) && add_case("cpp-call", trip(cpp_call)) &&
    add_case("c-signal", trip(c_signal)) && add_case("cpp-signal", trip(cpp_signal)) &&
    add_case("c-schedule", trip(c_schedule)) && add_case("cpp-schedule", trip(cpp_schedule)) &&
    add_case("c-byte-feed", trip(c_byte_feed)) && add_case("cpp-byte-feed", trip(cpp_byte_feed));

}  // namespace
