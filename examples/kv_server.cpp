// A sharded key-value server that speaks enough of Redis's protocol for GET, SET, DEL and PING.
//
//     kv_server [PORT]
//
// Two tasks each own half of the keys and serve their own loopback connections. A task
// asks the other once for all the pipelined commands whose keys it does not own, and serves other
// connections meanwhile. Replies keep their order, and so do the commands of each task's keys.
// SIGINT or SIGTERM stops both together.

#include <arpa/inet.h>
#include <hiredis/hiredis.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <corepost/coroutine.hpp>
#include <iostream>
#include <system_error>
#include <unordered_map>

using corepost::Context;
using corepost::Coroutine;
using corepost::Sender;
using corepost::Status;

using Command = std::vector<std::string>;
constexpr int most_words = 1024;

struct Shard {
  // Returns the reply, as it goes on the wire.
  std::string execute(Command &words) {
    auto is = [&](const char *name, std::size_t count) {
      return words.size() == count && strcasecmp(words[0].c_str(), name) == 0;
    };
    if (is("PING", 1)) return "+PONG\r\n";
    if (is("SET", 3)) return values[words[1]] = std::move(words[2]), "+OK\r\n";
    if (is("DEL", 2)) return values.erase(words[1]) ? ":1\r\n" : ":0\r\n";
    if (!is("GET", 2)) return "-ERR only GET key, SET key value, DEL key and PING are known\r\n";
    auto found = values.find(words[1]);
    if (found == values.end()) return "$-1\r\n";
    return "$" + std::to_string(found->second.size()) + "\r\n" + found->second + "\r\n";
  }

  std::size_t index;
  std::unordered_map<std::string, std::string> values{};
};

std::array<Sender<Shard>, 2> shards;

// The watches and the coroutine share it, and the socket closes when all have let go.
struct Connection {
  explicit Connection(int fd) : fd(fd) {
    // hiredis would make room for as many words as a client says are coming.
    static const auto make_list = input->fn->createArray;
    parts.createArray = [](const redisReadTask *task, auto words) {
      return words > most_words ? nullptr : make_list(task, words);
    };
    input->fn = &parts;
  }
  Connection(const Connection &) = delete;
  ~Connection() { redisReaderFree(input), close(fd); }

  // A whole command, if one has come. Anything but a list of strings gives an empty one.
  std::optional<Command> next_command() {
    void *parsed = nullptr;
    if (redisReaderGetReply(input, &parsed) != REDIS_OK || !parsed) return std::nullopt;
    std::unique_ptr<redisReply, void (*)(void *)> list(static_cast<redisReply *>(parsed),
                                                       freeReplyObject);
    Command words;
    for (const redisReply *word : corepost::Slice(list->element, list->elements)) {
      if (word->type != REDIS_REPLY_STRING) return Command();
      words.emplace_back(word->str, word->len);
    }
    return words;
  }

  const int fd;
  redisReader *input = redisReaderCreate();
  redisReplyObjectFunctions parts = *input->fn;
  std::string output;
  bool is_being_served = false, is_watched = false;
};

using Client = std::shared_ptr<Connection>;

Status watch_input(Context<Shard> context, Client client);

// A client is not read from while its earlier commands or replies are held up.
void pause_input(Context<Shard> context, Connection &client) {
  if (std::exchange(client.is_watched, false))
    context.unwatch(client.fd, COREPOST_READABLE).check();
}

Status send_output(Context<Shard> context, const Client &client) {
  const auto sent = send(client->fd, client->output.data(), client->output.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) client->output.clear();
  if (sent > 0) client->output.erase(0, sent);
  if (!client->output.empty() || client->input->err) pause_input(context, *client);
  if (client->output.empty())
    return client->is_watched || client->input->err ? Status() : watch_input(context, client);
  return context.watch(client->fd, COREPOST_WRITABLE, [client](Shard &, Context<Shard> &context) {
    context.unwatch(client->fd, COREPOST_WRITABLE).check();
    return send_output(context, client);
  });
}

// Answers the commands that have come, in order.
Coroutine<Status> serve(Shard &shard, Context<Shard> context, Client client) {
  client->is_being_served = true;
  std::vector<std::string> replies;  // Empty for a command that is the other task's.
  std::vector<Command> foreign;
  while (auto command = client->next_command()) {
    const bool is_own = command->size() < 2 ||
                        std::hash<std::string>()((*command)[1]) % shards.size() == shard.index;
    replies.push_back(is_own ? shard.execute(*command) : "");
    if (!is_own) foreign.push_back(std::move(*command));
  }
  std::vector<std::string> answers(foreign.size());
  if (!foreign.empty()) {
    auto asked = corepost::async::call(
        shards[1 - shard.index], [commands = std::move(foreign)](Shard &other) mutable {
          std::vector<std::string> answers;
          for (Command &words : commands) answers.push_back(other.execute(words));
          return answers;
        });
    auto answered = co_await asked;
    if (answered) answers = std::move(answered).value();
    else answers.assign(answers.size(), "-ERR the server is stopping\r\n");
  }
  auto answer = answers.begin();
  for (const std::string &reply : replies) client->output += reply.empty() ? *answer++ : reply;
  client->is_being_served = false;
  if (client->input->err) client->output += "-ERR a command is a list of strings\r\n";
  co_return send_output(context, client);
}

Status watch_input(Context<Shard> context, Client client) {
  auto on_input = [client](Shard &shard, Context<Shard> &context) {
    if (client->is_being_served) return pause_input(context, *client);
    char bytes[16384];
    const auto count = read(client->fd, bytes, sizeof bytes);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) return pause_input(context, *client);
    redisReaderFeed(client->input, bytes, count);
    corepost::spawn(context, serve(shard, context, client)).check();
  };
  client->is_watched = true;
  return context.watch(client->fd, COREPOST_READABLE, on_input);
}

Status watch_listener(Context<Shard> context, int listener) {
  return context.watch(listener, COREPOST_READABLE, [=](Shard &) {
    const int fd = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK);
    if (fd >= 0) return watch_input(context, std::make_shared<Connection>(fd));
    if (errno == EAGAIN) return Status();
    // It may be out of descriptors, so try again later.
    auto retry = [=] { return watch_listener(context, listener); };
    context.schedule(corepost::Timer::after(std::chrono::milliseconds(10)), retry).value();
    return context.unwatch(listener, COREPOST_READABLE);
  });
}

// The kernel deals a port's connections among the listeners that share it.
int listen_on(std::uint16_t &port, int is_shared) {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), on = 1;
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  if (setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &is_shared, sizeof is_shared) ||
      setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
      setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
      bind(fd, reinterpret_cast<sockaddr *>(&address), size) || listen(fd, SOMAXCONN) ||
      getsockname(fd, reinterpret_cast<sockaddr *>(&address), &size))
    throw std::system_error(errno, std::generic_category(), "port " + std::to_string(port));
  port = ntohs(address.sin_port);
  return fd;
}

int main(int argc, char **argv) try {
  std::uint16_t port = 6380;  // 0 picks a free one.
  const std::string_view given = argc > 1 ? argv[1] : "6380";
  const auto [end, error] = std::from_chars(given.begin(), given.end(), port);
  if (argc > 2 || error != std::errc() || end != given.end())
    throw std::invalid_argument("usage: kv_server [PORT], where PORT is from 0 to 65535");

  sigset_t stop_signals;
  sigemptyset(&stop_signals), sigaddset(&stop_signals, SIGINT), sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  close(listen_on(port, false));  // This fails if another server has the port.
  std::array<corepost::Mailbox<Shard>, 2> mailboxes;
  for (std::size_t i = 0; i < shards.size(); i++) {
    mailboxes[i] = corepost::Mailbox<Shard>::create({}, Shard{i}).value();
    shards[i] = mailboxes[i].sender().value();
    watch_listener(mailboxes[i].context(), listen_on(port, true)).check();
  }
  const auto cores = corepost::allowed_cores().value();
  auto spawn = [&](std::size_t i, const char *name) {
    corepost::TaskOptions options(name);
    // With no core to spare, a pinned task could not get out of a client's way.
    if (cores.size() > shards.size()) options.core(cores[i]);
    return mailboxes[i].spawn(options).value();
  };
  auto first = spawn(0, "shard 0"), second = spawn(1, "shard 1");
  std::cout << "listening on port " << port << std::endl;

  int received;
  sigwait(&stop_signals, &received);
  corepost::stop_together({first, second}, std::chrono::seconds(5)).check();
} catch (const std::exception &error) {
  std::cerr << "kv_server: " << error.what() << '\n';
  return 1;
}
