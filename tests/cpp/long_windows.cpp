// A window that keeps many records of one key.

#include <numeric>

#include "support.hpp"

namespace long_windows {

std::size_t copies;

struct Counted {
  int number = 0;
  Counted(int it = 0) : number(it) {}
  Counted(const Counted &other) : number(other.number) { copies++; }
  Counted &operator=(const Counted &) = default;
  static constexpr auto format = "counted/1";
  auto fields() { return std::tie(number); }
};

TEST_CASE("a checkpoint copies little of a long list, which fires whole and in order") {
  std::vector<int> seen, expected(30'000);
  std::iota(expected.begin(), expected.end(), 0);
  auto chain = from_input<int>()
                   .map([](int number) { return Counted(number); })
                   .window<int>(
                       "lists", [](const Counted &) { return 1; }, Windows::tumbling(1s),
                       Collect<Counted>(),
                       [](int, Window, const std::vector<Counted> &all, auto &out) {
                         for (const Counted &it : all) out.emit(it.number);
                       })
                   .sink([&](int number) { seen.push_back(number); });
  Meta meta;
  meta.timestamp = 1;
  OK(chain.start());
  for (int number = 0; number < expected.back(); number++) OK(chain.push(number, meta));
  auto pending = chain.snapshot(1).value();
  copies = 0;
  OK(chain.push(expected.back(), meta));
  CHECK(copies < 6000);
  OK(chain.push_watermark(1000));
  CHECK(seen == expected);
}

}  // namespace long_windows
