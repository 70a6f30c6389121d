// One thread owns a sum, and another sends it work. Neither takes a lock.
#include <corepost.hpp>
#include <iostream>

int main() {
  auto mailbox = corepost::Mailbox<long>::create().value();  // value() throws on an error.
  auto sender = mailbox.sender().value();
  auto task = mailbox.spawn().value();  // Its destructor stops the task and waits for it.

  for (int n = 1; n <= 100; n++) sender.post([n](long &sum) { sum += n; }).check();

  std::cout << "sum = " << sender.call([](long &sum) { return sum; }).value() << '\n';
}
