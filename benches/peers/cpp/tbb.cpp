// oneTBB's flow graph: a serial node as a mailbox, and lightweight nodes as a chain.
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>

#include "chain.hpp"
#include "throughput.hpp"

namespace flow = tbb::flow;

// The arena has no workers, only places for the harness's pinned threads, so the node's body runs
// on the one that waits for the graph.
struct SerialNode {
  static constexpr int places = 8;
  tbb::task_arena arena{places, places};
  std::optional<flow::graph> graph;
  std::optional<flow::function_node<Payload>> node;
  Room room;
  Tally *tally = nullptr;
  Wait wait{};

  SerialNode() {
    enter([&] { graph.emplace().reserve_wait(); });
    node.emplace(*graph, flow::serial, [this](const Payload &mail) {
      room.give_back(wait);
      if (tally->accept(mail)) graph->release_wait();
    });
  }

  template <class F>
  void enter(F work) {
    arena.execute(work);
  }

  struct Sender {
    SerialNode &owner;
    Room::Taker room{owner.room};

    void send(const Payload &mail) {
      room.take();
      owner.node->try_put(mail);
    }
  };

  void serve(Tally &consumer, Wait how) {
    tally = &consumer;
    wait = how;
    graph->wait_for_all();
  }
};

// Lightweight nodes of unlimited concurrency with `noexcept` bodies call each other on the thread
// that puts, with no task and no queue, which is the flow graph's fastest form.
std::string chain(const Round &round) {
  using Step = flow::function_node<uint64_t, uint64_t, flow::lightweight>;
  using Fan = flow::multifunction_node<uint64_t, std::tuple<uint64_t>, flow::lightweight>;
  using End = flow::function_node<uint64_t, flow::continue_msg, flow::lightweight>;
  uint64_t sum = 0;
  flow::graph graph;
  Step map(graph, flow::unlimited, [](uint64_t x) noexcept { return mapped(x); });
  Fan filter(graph, flow::unlimited, [](uint64_t x, Fan::output_ports_type &out) noexcept {
    if (kept(x)) std::get<0>(out).try_put(x);
  });
  Fan flat_map(graph, flow::unlimited, [](uint64_t x, Fan::output_ports_type &out) noexcept {
    std::get<0>(out).try_put(x);
    std::get<0>(out).try_put(x + 1);
  });
  End sink(graph, flow::unlimited, [&](uint64_t x) noexcept {
    sum += x;
    return flow::continue_msg{};
  });
  flow::make_edge(map, filter);
  flow::make_edge(flow::output_port<0>(filter), flat_map);
  flow::make_edge(flow::output_port<0>(flat_map), sink);

  const auto start = Clock::now();
  for (uint64_t x = 0; x < round.amount; x++) map.try_put(x);
  graph.wait_for_all();
  return nanos_and_sum(seconds_since(start), sum);
}

int main(int argc, char **argv) {
  return answer_requests(argc, argv, {{"onetbb", {{"post", post<SerialNode>}, {"chain", chain}}}});
}
