// The chain and the keyed value of streams.cpp, through corepost.h alone.
#include "sales.hpp"

namespace {

const Sale &sale_in(const corepost_record *record) {
  return *static_cast<const Sale *>(record->data);
}

struct Source {
  Int next, count;
};

corepost_status pull(corepost_context *context, void *state, const corepost_record *) {
  auto &[next, count] = *static_cast<Source *>(state);
  for (const Int end = std::min(count, next + 256); next < end; next++) {
    const Sale it = sale(next);
    if (const corepost_status status = corepost_emit(context, &it, sizeof it)) return status;
  }
  return next == count ? corepost_context_end_input(context) : COREPOST_OK;
}

corepost_status add_up(corepost_context *, void *sum, const corepost_record *record) {
  return *static_cast<Int *>(sum) += *static_cast<const Int *>(record->data), COREPOST_OK;
}

// `add_stages` turns each sale into its amount.
Case summed(void (*add_stages)(corepost_chain *)) {
  return [=](Meter &meter, std::size_t operations) {
    Source state{0, Int(operations)};
    corepost_operator source{};
    source.size = sizeof source, source.name = "sales";
    source.state = &state, source.process = pull;
    Int sum = 0;
    corepost_chain *chain = nullptr;
    ok(corepost_chain_from_source(nullptr, &source, &chain));
    add_stages(chain);
    ok(corepost_chain_add_sink(chain, add_up, &sum, nullptr));
    meter.count([&] { ok(corepost_chain_run(chain)); });
    ok(corepost_chain_free(chain));
    require(sum == Int(operations), "the sum");
  };
}

void three_stages(corepost_chain *chain) {
  static Sale mapped;
  auto map = [](void *state, const corepost_record *record, const void **data,
                std::size_t *size) -> corepost_status {
    const Sale &it = sale_in(record);
    *static_cast<Sale *>(state) = {it.shop, it.time, it.amount + 1};
    return *data = state, *size = sizeof it, COREPOST_OK;
  };
  auto keep = [](void *, const corepost_record *record) { return sale_in(record).shop >= 0; };
  auto expand = [](corepost_context *context, void *, const corepost_record *record) {
    const Int amount = sale_in(record).amount - 1;
    return corepost_emit(context, &amount, sizeof amount);
  };
  ok(corepost_chain_add_map(chain, map, &mapped, nullptr));
  ok(corepost_chain_add_filter(chain, keep, nullptr, nullptr));
  ok(corepost_chain_add_flat_map(chain, expand, nullptr, nullptr));
}

corepost_status shop_of(void *, const corepost_record *record, corepost_key *key) {
  const Int &shop = sale_in(record).shop;
  return *key = {&shop, sizeof shop, corepost_hash_int64(shop)}, COREPOST_OK;
}

corepost_status add_to_total(corepost_context *context, void *, const corepost_record *record) {
  void *total;
  if (const corepost_status status = corepost_value_change(context, 0, true, &total)) return status;
  const Int &amount = sale_in(record).amount;
  *static_cast<Int *>(total) += amount;
  return corepost_emit(context, &amount, sizeof amount);
}

void totals(corepost_chain *chain) {
  corepost_type type{};
  type.size = sizeof type, type.format = "total/1", type.value_size = sizeof(Int);
  corepost_state_options total{};
  total.size = sizeof total, total.name = "total";
  total.kind = COREPOST_VALUE_STATE, total.type = &type;
  corepost_keyed_options keyed{};
  keyed.size = sizeof keyed, keyed.key = shop_of, keyed.states = &total, keyed.state_count = 1;
  corepost_operator stage{};
  stage.size = sizeof stage, stage.name = "totals", stage.process = add_to_total;
  ok(corepost_chain_add_keyed(chain, &stage, &keyed));
}

const bool added = add_case("c-chain", summed(three_stages)) && add_case("c-value", summed(totals));

}  // namespace
