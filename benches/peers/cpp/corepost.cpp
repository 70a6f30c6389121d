// corepost through its C and C++ interfaces, linked statically and with no optimisation across the
// boundary.
#include <corepost.hpp>
#include <span>

#include "c_chain.hpp"
#include "exchange.hpp"
#include "strings.hpp"
#include "throughput.hpp"

// The default options are the comparison's: three classes of 1,024 mails.
struct CMailbox {
  Tally tally{};
  corepost_mailbox *mailbox = nullptr;

  CMailbox() { check(corepost_mailbox_new(nullptr, &tally, nullptr, &mailbox)); }
  ~CMailbox() { check(corepost_mailbox_free(mailbox)); }

  static corepost_status run(corepost_context *context, void *state, void *payload, size_t) {
    const bool last = static_cast<Tally *>(state)->accept(*static_cast<Payload *>(payload));
    return last ? corepost_context_finish(context) : COREPOST_OK;
  }

  struct Sender {
    corepost_sender *sender = nullptr;

    explicit Sender(CMailbox &to) {
      check(corepost_mailbox_sender(to.mailbox, COREPOST_NORMAL, &sender));
    }
    ~Sender() { check(corepost_sender_free(sender)); }

    void send(const Payload &mail) {
      check(corepost_sender_post(sender, run, nullptr, &mail, sizeof mail, COREPOST_FOREVER));
    }
    void send_batch(const Batch &batch) {
      size_t accepted;
      check(corepost_sender_post_batch(sender, run, nullptr, batch.data(), sizeof(Payload),
                                       batch.size(), COREPOST_FOREVER, &accepted));
    }
  };

  void serve(Tally &consumer, Wait) {
    corepost_progress progress;
    tally = consumer;
    check(corepost_mailbox_run(mailbox, &progress));
    consumer = tally;
  }
};

struct LambdaMailbox {
  Tally tally{};
  corepost::Mailbox<Tally> mailbox = corepost::Mailbox<Tally>::over(tally).value();

  struct Sender {
    corepost::Sender<Tally> sender;

    explicit Sender(LambdaMailbox &to) : sender(to.mailbox.sender().value()) {}

    void send(const Payload &mail) {
      auto run = [mail](Tally &tally, corepost::Context<Tally> context) {
        if (tally.accept(mail)) context.finish().check();
      };
      sender.post(run).check();
    }
  };

  void serve(Tally &consumer, Wait) {
    tally = consumer;
    mailbox.run().value();
    consumer = tally;
  }
};

// An earlier corepost, built as the rival `base`, has no feeds.
#ifdef COREPOST_MAX_FEED_SLICE
struct CFeed : CMailbox {
  static corepost_status run(corepost_context *context, void *state, void *, const void *values,
                             size_t count) {
    for (const Payload &mail : std::span(static_cast<const Payload *>(values), count)) {
      if (static_cast<Tally *>(state)->accept(mail)) return corepost_context_finish(context);
    }
    return COREPOST_OK;
  }

  struct Sender {
    corepost_feed *feed = nullptr;

    explicit Sender(CFeed &to) {
      check(corepost_sender_feed(CMailbox::Sender(to).sender, sizeof(Payload), capacity, run,
                                 nullptr, nullptr, &feed));
    }
    ~Sender() { check(corepost_feed_free(feed)); }

    void send(const Payload &mail) {
      check(corepost_feed_push(feed, &mail, sizeof mail, COREPOST_FOREVER));
    }
    void send_batch(const Batch &batch) {
      check(corepost_feed_push_values(feed, batch.data(), batch.size(), COREPOST_FOREVER, nullptr));
    }
  };
};
#endif

int main(int argc, char **argv) {
  std::map<std::string, Work> c = {
      {"post", post<CMailbox>}, {"batch", post_batches<CMailbox>}, {"chain", InTask::run}};
#ifdef COREPOST_MAX_FEED_SLICE
  c.insert({{"feed", post<CFeed>}, {"feed-batch", post_batches<CFeed>}});
#endif
  return answer_requests(argc, argv,
                         {{"c", c},
                          {"lambda",
                           {{"post", post<LambdaMailbox>},
                            {"strings", strings_in_chain},
                            {"exchange", exchange_by_key}}},
                          {"hand-loop", {{"strings", strings_by_hand}}},
                          {"bare-pointers", {{"chain", FunctionPointers::run}}}});
}
