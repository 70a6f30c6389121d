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

constexpr int most_words = 1024;

// They lie end to end, so a whole pipeline needs few allocations, and few that another task frees.
struct Strings {
  Strings() { text.reserve(512), ends.reserve(48); }
  void add(std::string_view last_part = {}) { text += last_part, ends.push_back(text.size()); }
  std::size_t size() const { return ends.size(); }
  std::string_view operator[](std::size_t at) const {
    if (at >= size()) return {};
    return std::string_view(text).substr(0, ends[at]).substr(at ? ends[at - 1] : 0);
  }

  std::string text;
  std::vector<std::size_t> ends;
};

// The command that these words make, or nothing.
std::string_view verb_of(const Strings &words) {
  static constexpr std::pair<std::string_view, std::size_t> known[] = {
      {"GET", 2}, {"SET", 3}, {"DEL", 2}, {"PING", 1}};
  for (const auto &[verb, count] : known) {
    if (words.size() == count && words[0].size() == verb.size() &&
        strncasecmp(words[0].data(), verb.data(), verb.size()) == 0)
      return verb;
  }
  return {};
}

struct Hash : std::hash<std::string_view> {
  using is_transparent = void;
};

struct Shard {
  // Appends the reply, as it goes on the wire.
  void execute(std::string_view verb, std::string_view key, std::string_view value,
               std::string &reply) {
    const auto found = values.find(key);
    const bool is_there = found != values.end();
    if (verb == "GET" && is_there) {
      reply.append("$").append(std::to_string(found->second.size())).append("\r\n");
      reply.append(found->second).append("\r\n");
    } else if (verb == "GET") {
      reply += "$-1\r\n";
    } else if (verb == "SET") {
      std::string(value).swap(is_there ? found->second : values[std::string(key)]);
      reply += "+OK\r\n";
    } else if (verb == "DEL") {
      if (is_there) values.erase(found);
      reply += is_there ? ":1\r\n" : ":0\r\n";
    } else {
      reply += verb == "PING" ? "+PONG\r\n"
                              : "-ERR only GET key, SET key value, DEL key and PING are known\r\n";
    }
  }

  std::size_t index;
  std::unordered_map<std::string, std::string, Hash, std::equal_to<>> values{};
};

std::array<Sender<Shard>, 2> shards;

// The watches and the coroutine share it, and the socket closes when all have let go.
struct Connection {
  explicit Connection(int fd) : fd(fd) {
    // hiredis hands each word over, and builds nothing. A null refuses the input.
    parts.createArray = [](const redisReadTask *task, auto length) {
      static_cast<Connection *>(task->privdata)->length = length;
      return task->parent || length > most_words ? nullptr : task->privdata;
    };
    parts.createString = [](const redisReadTask *task, char *word, std::size_t size) {
      if (task->parent && task->type == REDIS_REPLY_STRING)
        static_cast<Connection *>(task->privdata)->words.add({word, size});
      return task->privdata;
    };
    input->fn = &parts, input->privdata = this;
  }
  Connection(const Connection &) = delete;
  ~Connection() { redisReaderFree(input), close(fd); }

  // Calls `take` with the verb, key and value of each command that has come whole.
  void each_command(auto take) {
    for (void *whole; redisReaderGetReply(input, &whole) == REDIS_OK && whole;) {
      take(words.size() == length ? verb_of(words) : "", words[1], words[2]);
      words.text.clear(), words.ends.clear();
    }
  }

  const int fd;
  redisReader *input = redisReaderCreate();
  redisReplyObjectFunctions parts{};
  Strings words;  // Those of the next command so far, whose list has this length.
  std::size_t length = 0;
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
  Strings own, foreign, answers;  // The other task's answers go between the runs of `own` replies.
  client->each_command([&](std::string_view verb, std::string_view key, std::string_view value) {
    if (verb.empty() || verb == "PING" || Hash()(key) % shards.size() == shard.index)
      return shard.execute(verb, key, value, own.text);
    own.add(), foreign.add(verb), foreign.add(key), foreign.add(value);
  });
  if (foreign.size() > 0) {
    auto asked =
        corepost::async::call(shards[1 - shard.index], [all = std::move(foreign)](Shard &other) {
          Strings answers;
          for (std::size_t at = 0; at < all.size(); at += 3)
            other.execute(all[at], all[at + 1], all[at + 2], answers.text), answers.add();
          return answers;
        });
    auto answered = co_await asked;
    if (answered) answers = std::move(answered).value();
    while (answers.size() < own.size()) answers.add("-ERR the server is stopping\r\n");
  }
  own.add();
  for (std::size_t at = 0; at < own.size(); at++)
    client->output.append(own[at]).append(answers[at]);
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
