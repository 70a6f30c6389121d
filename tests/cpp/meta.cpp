// The meta that each callback sees, and the records that it marks as going by reference.

#include "support.hpp"

namespace {

using Stamps = std::vector<std::pair<std::int64_t, std::int32_t>>;
constexpr std::pair<std::int64_t, std::int32_t> no_stamp{COREPOST_NO_TIMESTAMP, 0};

/// Emits with the current meta, both by default and by asking for it.
void emit_both_ways(Output<int> &out) { out.emit(0), out.emit(0, out.meta().to_output(0)); }

/// Pushes `first` at time 3 and `second` at 5, the watermark 20, and `first` again.
template <class In>
void check_stamps(Chain<In, int> stages, In first, In second, const Stamps &expected) {
  Stamps seen, twice;
  auto chain = std::move(stages).sink(
      [&](int, const Meta &meta) { seen.emplace_back(meta.timestamp, meta.key_hash); });
  OK(chain.start());
  OK(chain.push(first, Meta().at(3).keyed(7)));
  OK(chain.push(second, Meta().at(5).keyed(7)));
  OK(chain.push_watermark(20));
  OK(chain.push(first, Meta().at(3).keyed(7)));
  OK(chain.end_input());
  for (const auto &it : expected) twice.insert(twice.end(), 2, it);
  CHECK(seen == twice);
}

struct EmitsEverywhere : Operator<int, int> {
  void open(Output<int> &out) { emit_both_ways(out); }
  void process(int first, Output<int> &out) {
    if (first && out.watermark() < 0) out.register_timer({COREPOST_EVENT_TIME, 10, "key", 8});
  }
  void on_timer(const KeyedTimer &, Output<int> &out) { emit_both_ways(out); }
  void on_watermark(std::int64_t, Output<int> &out) { emit_both_ways(out); }
  void on_idle(bool, Output<int> &out) { emit_both_ways(out); }
  void finish(Output<int> &out) { emit_both_ways(out); }
};

using Texts = std::vector<std::string>;

/// A C stage that hands its record on with a new meta, and then with its own.
corepost_status pass_on_twice(corepost_context *context, void *, const corepost_record *record) {
  const Meta fresh;
  if (auto failure = corepost_context_emit(context, record->data, record->size, &fresh)) {
    return failure;
  }
  return corepost_emit(context, record->data, record->size);
}

}  // namespace

TEST_CASE("a window's results and late records have their meta") {
  auto windows = from_input<int>().window<int>(
      "windows", [](int key) { return key; }, Windows::tumbling(10ms), Count(),
      [](int, Window, auto, Output<int> &out) { emit_both_ways(out); },
      [](int, Output<int> &out) { emit_both_ways(out); });
  check_stamps(std::move(windows), 7, 7, {{9, 7}, {3, 7}});
}

TEST_CASE("a join's pairs and late records have their meta") {
  using Both = std::variant<int, long>;
  auto join = from_input<Both>().interval_join<int>(
      "join", [](const Both &) { return 7; }, 0, 10,
      [](int, long, Output<int> &out) { emit_both_ways(out); },
      [](const Both &, Output<int> &out) { emit_both_ways(out); });
  check_stamps(std::move(join), Both(1), Both(1L), {{5, 7}, {3, 7}});
}

TEST_CASE("a timer has its meta, and a mark has none of the record that led to it") {
  auto marks = from_input<int>().flat_map<int>([](int first, Output<int> &out) {
    first ? out.emit(first) : out.emit_watermark(10) && out.emit_idle(true);
  });
  Stamps expected(7, no_stamp);
  expected[1] = {10, 8};
  check_stamps(std::move(marks).add("emits", EmitsEverywhere()), 1, 0, expected);
}

TEST_CASE("no bytes pass for a record that goes by reference") {
  // A C stage that was added behind the header's back sees such a record, and copies it.
  std::string bytes;
  Meta meta;
  const auto copy = [&](corepost_context *context, const corepost_record &record) {
    bytes.assign(static_cast<const char *>(record.data), record.size), meta = *record.meta;
    return corepost_context_emit(context, bytes.data(), bytes.size(), &meta);
  };
  auto head = from_input<int>();
  corepost_chain *const handle = head.native();
  auto lender = std::move(head).map([](int) { return std::make_unique<int>(); });
  const auto process = [](corepost_context *context, void *user, const corepost_record *record) {
    return (*static_cast<decltype(copy) *>(user))(context, *record);
  };
  OK(Status::of(corepost_chain_add_flat_map(handle, process, (void *)&copy, nullptr)));
  auto copied = std::move(lender).sink([](const auto &) { FAIL("it was read"); });
  OK(copied.start());
  FAILS(copied.push(1), FAILED, "not of the type");

  auto fed = from_input<std::unique_ptr<int>>().sink([](const auto &) { FAIL("it was read"); });
  OK(fed.start());
  FAILS(Status::of(corepost_chain_push(fed.native(), bytes.data(), bytes.size(), &meta)), FAILED,
        "not of the type");
}

TEST_CASE("a record goes by reference whatever its meta, also into a window") {
  const std::string text(40, 'a');
  Texts seen;
  Meta earlier;
  auto head = from_input<int>();
  corepost_chain *const handle = head.native();
  auto lender = std::move(head).flat_map<std::string>(
      [&](int, Output<std::string> &out) { out.emit(text, Meta()); });
  OK(Status::of(corepost_chain_add_flat_map(handle, pass_on_twice, nullptr, nullptr)));
  auto chain = std::move(lender)
                   .flat_map<std::string>([&](const std::string &it, Output<std::string> &out) {
                     CHECK_EQ(&it, &text);
                     out.emit(it, earlier.at(1));
                     earlier = out.meta();
                   })
                   .filter([&](const std::string &it) { return &it == &text; })
                   .key_by([](const std::string &it) { return it; })
                   .window<Texts>(
                       "texts", [](const std::string &it) { return it; }, Windows::tumbling(10ms),
                       Collect<std::string>(),
                       [](auto, Window, const Texts &all, Output<Texts> &out) { out.emit(all); })
                   .sink([&](const Texts &all) { seen = all; });
  OK(chain.start());
  OK(chain.push(1));
  OK(chain.end_input());
  CHECK(seen == Texts{text, text});
}
