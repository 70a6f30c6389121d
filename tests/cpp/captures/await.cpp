// Makes a lambda that captures a string inside the expression `co_await FORM(...)`.

#include <corepost/coroutine.hpp>

using namespace corepost;

#define POST(mail) async::post(peer, mail)
#define CALL(question) async::call(peer, question)
#define ASK(question) peer.ask(question)

Coroutine<Status> append(const Sender<std::string> &peer, std::string text) {
  co_return co_await FORM([text](std::string &all) { all += text; });
}

int main() {
  const std::string text(100, 'a');
  std::string all;
  auto mailbox = Mailbox<std::string>::over(all).value();
  const auto sender = mailbox.sender().value();
  spawn(mailbox.context(), append(sender, text)).check();
  mailbox.step().value();
  return all != text;
}
