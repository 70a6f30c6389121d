// GCC warns of more in a header than in the main file, so this must build with -Werror too.

#include <corepost/coroutine.hpp>

inline corepost::Coroutine<corepost::Status> await_lambdas(const corepost::Sender<int> &peer) {
  (co_await corepost::async::post(peer, [](int &it) { ++it; })).check();
  (co_await corepost::async::call(peer, [](int &it) { return ++it; })).status().check();
  co_return (co_await peer.ask([](int &it) { return ++it; })).status();
}
