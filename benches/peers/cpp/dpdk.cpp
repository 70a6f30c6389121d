// DPDK's rte_ring, with the mails as its elements and a single consumer that takes bursts. The ring
// lies in ordinary memory, so DPDK's environment need not be started.
#include <rte_ring.h>

#include <cstring>
#include <span>

#include "contend.hpp"
#include "round_trip.hpp"

// `Mode` is the ring's flag for its producers, and `Enqueue` the call for that mode.
template <unsigned Mode, auto Enqueue, size_t Capacity = capacity>
struct Ring {
  rte_ring *ring;

  Ring() {
    // A ring of an exact size has the next power of two of slots.
    const size_t bytes = rte_ring_get_memsize_elem(sizeof(Payload), 2 * Capacity);
    void *memory = std::aligned_alloc(alignof(rte_ring), bytes);
    require(memory, "there is memory for the ring");
    ring = static_cast<rte_ring *>(std::memset(memory, 0, bytes));
    const unsigned flags = Mode | RING_F_SC_DEQ | RING_F_EXACT_SZ;
    require(rte_ring_init(ring, "mails", Capacity, flags) == 0, "the ring is made");
  }
  ~Ring() { std::free(ring); }

  struct Sender {
    rte_ring *ring;

    explicit Sender(Ring &to) : ring(to.ring) {}
    void send(const Payload &mail) {
      retry([&] { return Enqueue(ring, &mail, sizeof mail, 1, nullptr); });
    }
    void send_batch(const Batch &batch) {
      retry([&] { return Enqueue(ring, batch.data(), sizeof(Payload), batch_size, nullptr); });
    }
  };

  template <class Consumer>
  void serve(Consumer &consumer, Wait wait) {
    serve_polling<few>(consumer, wait, [ring = ring](Payload *mails) {
      return rte_ring_sc_dequeue_burst_elem(ring, mails, sizeof(Payload), few, nullptr);
    });
  }
};

// Its consumer reads in place, by the zero-copy calls.
template <class Plain>
struct Rewriting : Plain {
  void serve(Tally &consumer, Wait wait) {
    for (bool is_over = false; !is_over;) {
      rte_ring_zc_data place{};
      unsigned count = 0;
      retry([&] {
        return count = rte_ring_dequeue_zc_burst_elem_start(this->ring, sizeof(Payload), few,
                                                            &place, nullptr);
      });
      auto take = [&](void *first, size_t size) {
        for (const Payload &mail : std::span(static_cast<Payload *>(first), size))
          is_over |= consumer.accept(mail);
        for (size_t line = 0; line < size * sizeof(Payload) / 64; line++)
          rewrite(static_cast<char *>(first) + 64 * line);
      };
      take(place.ptr1, place.n1), take(place.ptr2, count - place.n1);
      rte_ring_dequeue_zc_elem_finish(this->ring, count);
      if (count < few) caught_up(wait);
    }
  }
};

template <unsigned Mode, auto Enqueue>
std::map<std::string, Work> works() {
  return {{"post", post<Ring<Mode, Enqueue>>},
          {"contend", contend<Ring<Mode, Enqueue, contended_capacity>>}};
}

int main(int argc, char **argv) {
  using Many = Ring<0, rte_ring_mp_enqueue_bulk_elem>;
  using One = Ring<RING_F_SP_ENQ, rte_ring_sp_enqueue_bulk_elem>;
  auto usual = works<0, rte_ring_mp_enqueue_bulk_elem>();
  usual.insert({{"batch", post_batches<Many>},
                {"round-trip", round_trip<Many>},
                {"feed", post<One>},
                {"feed-batch", post_batches<One>}});
  // DPDK advises the other two modes where producers share a core.
  return answer_requests(
      argc, argv,
      {{"rte_ring", usual},
       {"rte_ring, rewriting",
        {{"feed", post<Rewriting<One>>}, {"feed-batch", post_batches<Rewriting<One>>}}},
       {"rte_ring-rts", works<RING_F_MP_RTS_ENQ, rte_ring_mp_rts_enqueue_bulk_elem>()},
       {"rte_ring-hts", works<RING_F_MP_HTS_ENQ, rte_ring_mp_hts_enqueue_bulk_elem>()}});
}
