// Usage: PROGRAM [CASE OPERATIONS]. Prints the nanoseconds for each operation, or the cases' names.
#include "meter.hpp"

int main(int argc, char **argv) {
  if (argc == 1) {
    for (const auto &each : cases()) std::puts(each.first.c_str());
    return 0;
  }
  require(argc == 3 && cases().count(argv[1]), "the arguments, which are a case and a number");
  const std::size_t operations = std::strtoull(argv[2], nullptr, 10);
  Meter meter;
  cases()[argv[1]](meter, operations);
  std::printf("%.2f\n", double(meter.time.count()) / double(operations));
}
