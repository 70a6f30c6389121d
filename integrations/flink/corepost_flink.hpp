// What a shared library in C++ uses to give Flink a typed chain.

#ifndef COREPOST_FLINK_HPP
#define COREPOST_FLINK_HPP

#include <corepost.hpp>

#include "corepost_flink.h"

namespace corepost::flink {

/// For corepost_flink_create(): gives Flink the chain that `make()` returns, which starts with
/// from_input(). Its first and last records must travel as bytes. An exception fails the Flink
/// task.
template <class Make>
corepost_status hand_over(corepost_chain **chain, Make make) noexcept {
  return detail::guarded([&] {
    auto made = make();
    *chain = made.release();
    return Status(made.status());
  });
}

}  // namespace corepost::flink

#endif
