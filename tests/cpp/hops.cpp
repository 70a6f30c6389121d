// What must hold however a record gets from one stage to the next.

#include <numeric>

#include "support.hpp"

namespace {

/// Two maps and a filter, which end in jumps, at floors 1 to 3.
Chain<int, int> relays() {
  return from_input<int>()
      .map([](int it) { return it + 1; })
      .filter([](int it) { return it > 0; })
      .map([](int it) { return it * 2; });
}

corepost_status emit_one_byte(corepost_context *context, void *, const corepost_record *) {
  return corepost_emit(context, "x", 1);
}

}  // namespace

TEST_CASE("a failure behind stages that end in jumps names its own operator") {
  auto chain = relays().sink([](int it) { return it < 9 ? Status() : Status::failure("too big"); });
  OK(chain.start());
  for (int it = 0; it < 4; it++) OK(chain.push(it));
  FAILS(chain.push(4), FAILED, "floor 4");
}

TEST_CASE("a stage that ends in a jump is named for a record that it cannot read") {
  auto head = from_input<int>();
  REQUIRE(corepost_chain_add_flat_map(head.native(), emit_one_byte, nullptr, nullptr) ==
          COREPOST_OK);
  auto chain = std::move(head).map([](int it) { return it; }).sink([](int) {});
  OK(chain.start());
  FAILS(chain.push(1), FAILED, "floor 2");
}

TEST_CASE("a key's hash is the library's, and does not reach back to the emitter") {
  std::vector<std::int32_t> before, after;
  auto chain = from_input<std::int64_t>()
                   .flat_map<std::int64_t>([&](std::int64_t it, Output<std::int64_t> &out) {
                     out.emit(it), before.push_back(out.meta().key_hash);
                   })
                   .key_by([](std::int64_t it) { return it; })
                   .sink([&](std::int64_t, const Meta &meta) { after.push_back(meta.key_hash); });
  OK(chain.start());
  for (const std::int64_t key : {std::int64_t(0), std::int64_t(-5), INT64_MIN, INT64_MAX / 7}) {
    OK(chain.push(key, Meta().keyed(7)));
    CHECK(before.back() == 7);
    CHECK(after.back() == corepost_hash_int64(key));
  }
}

TEST_CASE("a push of many records keeps their order and their metas") {
  std::vector<int> values(5000), seen;
  std::iota(values.begin(), values.end(), 0);
  std::vector<Meta> metas;
  for (const int it : values) metas.push_back(Meta().at(it).keyed(-it));
  Inlet<int> inlet;
  auto task = from_inlet("numbers", inlet)
                  .sink([&](int it, const Meta &meta) {
                    if (meta.timestamp == it && meta.key_hash == -it) seen.push_back(it);
                  })
                  .spawn()
                  .value();
  std::size_t accepted = 0;
  OK(inlet.push_many(values.data(), values.size(), metas.data(), nullptr, patience, &accepted));
  CHECK(accepted == values.size());
  inlet.end();
  OK(task.join());
  CHECK(seen == values);
}

TEST_CASE("a window's callback cannot emit into that window by an earlier operator's context") {
  static corepost_context *earlier;
  auto head = from_input<int>();
  auto keep = [](corepost_context *context, void *, const corepost_record *record) {
    return corepost_emit(earlier = context, record->data, record->size);
  };
  REQUIRE(corepost_chain_add_flat_map(head.native(), keep, nullptr, nullptr) == COREPOST_OK);
  corepost_status answer = COREPOST_OK;
  auto chain = std::move(head).window<int>(
      "w", [](int it) { return it; }, Windows::tumbling(std::chrono::milliseconds(10)), Count(),
      [&](int key, Window, std::uint64_t, auto &) { answer = corepost_emit(earlier, &key, sizeof key); });
  OK(chain.start());
  OK(chain.push(1, Meta().at(3)));
  static_cast<void>(chain.end_input());
  CHECK(answer == COREPOST_WRONG_STATE);
}
