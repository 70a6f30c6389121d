// Operators that inherit their hooks. GCC's warnings here need optimisation, so `make test-cpp`
// also compiles this file with -O2.

#include "support.hpp"

namespace {

struct Counting : Operator<int> {
  void open(Output<void> &) { *log += "open "; }
  Status checkpoint_complete(std::uint64_t, Output<void> &) {
    return *log += "complete ", Status();
  }
  void snapshot(const SnapshotWriter &, Output<void> &) { *log += "snapshot "; }
  virtual void finish(Output<void> &) { *log += "base "; }
  virtual ~Counting() = default;
  std::string *log = nullptr;
};

struct Padding {
  virtual ~Padding() = default;
  long unused[3] = {};
};

/// The base with the hooks does not start at the operator's own address.
struct Derived : Padding, Counting {
  void process(int, Output<void> &) { *log += "process "; }
  void finish(Output<void> &) override { *log += "derived "; }
};

struct Opening : Operator<int, int> {
  void open(Output<int> &) { offset = 1; }
  int offset = 0;
};

struct Adding : Opening {
  void process(int n, Output<int> &out) { out.emit(n + offset); }
};

}  // namespace

TEST_CASE("an operator's hooks may come from any of its bases") {
  std::string log;
  Derived derived;
  derived.log = &log;
  auto chain = from_input<int>()
                   .add("adding", Adding())
                   .filter([](int n) { return n == 2; })
                   .add("derived", derived);
  OK(chain.start());
  OK(chain.push(1));
  OK(chain.snapshot(1));
  OK(chain.checkpoint_complete(1));
  OK(chain.end_input());
  CHECK_EQ(log, "open process snapshot complete derived ");
}
