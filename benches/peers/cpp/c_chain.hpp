// The chain as five C functions that take a record a call: in a task, and as bare pointers.
#pragma once

#include <corepost.h>

#include <cstring>

#include "chain.hpp"

inline void check(corepost_status status) {
  if (status != COREPOST_OK) require(false, corepost_last_error());
}

inline uint64_t number_at(const void *data) {
  uint64_t number;
  std::memcpy(&number, data, sizeof number);
  return number;
}

struct Numbers {
  uint64_t next, end;
};

// The five stages, over a way `Link` to hand a record on. Both contenders compile this same text.
template <class Link>
struct Stages {
  using Context = typename Link::Context;

  static corepost_status emit(Context *context, uint64_t x) {
    return Link::emit(context, &x, sizeof x);
  }

  static corepost_status source(Context *context, Numbers *numbers) {
    return numbers->next < numbers->end ? emit(context, numbers->next++) : Link::end(context);
  }
  static corepost_status map(Context *context, const void *data, size_t) {
    return emit(context, mapped(number_at(data)));
  }
  static corepost_status filter(Context *context, const void *data, size_t size) {
    return kept(number_at(data)) ? Link::emit(context, data, size) : COREPOST_OK;
  }
  static corepost_status flat_map(Context *context, const void *data, size_t) {
    const uint64_t x = number_at(data);
    const corepost_status status = emit(context, x);
    return status != COREPOST_OK ? status : emit(context, x + 1);
  }
  static corepost_status sink(uint64_t *sum, const void *data) {
    *sum += number_at(data);
    return COREPOST_OK;
  }
};

// A list of function pointers, with no mailbox, no checks and nothing beside the record.
struct FunctionPointers {
  struct Context {
    corepost_status (*process)(Context *, const void *data, size_t size);
    void *state;
    Context *next;
  };

  static corepost_status emit(Context *context, const void *data, size_t size) {
    return context->next->process(context->next, data, size);
  }
  static corepost_status end(Context *) { return COREPOST_CLOSED; }

  static std::string run(const Round &round) {
    using S = Stages<FunctionPointers>;
    Numbers numbers{0, round.amount};
    uint64_t sum = 0;
    auto pull = [](Context *c, const void *, size_t) {
      return S::source(c, static_cast<Numbers *>(c->state));
    };
    auto add = [](Context *c, const void *data, size_t) {
      return S::sink(static_cast<uint64_t *>(c->state), data);
    };
    Context sink{add, &sum, nullptr}, flat_map{S::flat_map, nullptr, &sink};
    Context filter{S::filter, nullptr, &flat_map}, map{S::map, nullptr, &filter};
    Context source{pull, &numbers, &map}, *head = opaque(&source);

    const auto start = Clock::now();
    while (head->process(head, nullptr, 0) == COREPOST_OK) {
    }
    return nanos_and_sum(seconds_since(start), sum);
  }
};

// A pinned task that gets a mail every millisecond. Starting it counts.
struct InTask {
  using Context = corepost_context;

  static corepost_status emit(Context *context, const void *data, size_t size) {
    return corepost_emit(context, data, size);
  }
  static corepost_status end(Context *context) { return corepost_context_end_input(context); }

  template <auto Stage>
  static corepost_status process(Context *c, void *, const corepost_record *record) {
    return Stage(c, record->data, record->size);
  }

  static std::string run(const Round &round) {
    using S = Stages<InTask>;
    struct alignas(128) State {
      Numbers numbers;
      uint64_t sum;
      Clock::time_point end;
    } state{{0, round.amount}, 0, {}};

    corepost_operator source{}, sink{};
    source.size = sink.size = sizeof source;
    source.state = sink.state = &state;
    source.name = "source";
    source.process = [](Context *c, void *state, const corepost_record *) {
      return S::source(c, &static_cast<State *>(state)->numbers);
    };
    sink.process = [](Context *, void *state, const corepost_record *record) {
      return S::sink(&static_cast<State *>(state)->sum, record->data);
    };
    sink.finish = [](Context *, void *state) -> corepost_status {
      static_cast<State *>(state)->end = Clock::now();
      return COREPOST_OK;
    };
    corepost_chain *chain;
    corepost_sender *sender;
    check(corepost_chain_from_source(nullptr, &source, &chain));
    for (auto stage : {process<S::map>, process<S::filter>, process<S::flat_map>}) {
      check(corepost_chain_add_flat_map(chain, stage, nullptr, nullptr));
    }
    check(corepost_chain_add_operator(chain, &sink));
    check(corepost_chain_sender(chain, "source", COREPOST_NORMAL, &sender));
    corepost_task_options options;
    check(corepost_task_options_init(&options, sizeof options));
    options.core = round.consumer_core;
    pin(round.producer_core(0));

    const auto start = Clock::now();
    corepost_task *task;
    check(corepost_chain_spawn(chain, nullptr, &options, &task));
    auto nothing = [](Context *, void *, void *, size_t) -> corepost_status { return COREPOST_OK; };
    while (corepost_sender_call(sender, nothing, nullptr, 0, COREPOST_FOREVER) == COREPOST_OK) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    check(corepost_task_join(task, COREPOST_FOREVER));
    pin(round.consumer_core);
    check(corepost_task_free(task));
    check(corepost_sender_free(sender));
    return nanos_and_sum(std::chrono::duration<double>(state.end - start).count(), state.sum);
  }
};
