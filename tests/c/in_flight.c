/* Checkpoints under back-pressure: the data in flight, timeouts and watermark alignment. */
#include "stream.h"

/* Two inlets, by default of 64 places, that send to one reader, as chains that the test steps. */
typedef struct {
  corepost_inlet *inlets[2];
  corepost_chain *chains[3];
  corepost_coordinator *coordinator;
} funnel;

static void open_funnel(funnel *f, const corepost_job_options *options,
                        const corepost_inlet_options *limits) {
  corepost_inlet_options small;
  OK(corepost_inlet_options_init(&small, sizeof small));
  small.capacity = 64;
  if (!limits) limits = &small;
  corepost_job_builder *builder;
  corepost_operator reader = named_operator("reader", pass);
  OK(corepost_job_builder_new(options, &builder));
  for (int i = 0; i < 2; i++) {
    OK(corepost_chain_from_inlet(NULL, "in", limits, &f->inlets[i], &f->chains[i]));
    OK(corepost_chain_add_outputs(f->chains[i]));
  }
  f->chains[2] = input_chain(&reader);
  OK(corepost_job_builder_add_chain(builder, "from", f->chains, 2, NULL));
  OK(corepost_job_builder_add_chain(builder, "to", &f->chains[2], 1, NULL));
  OK(corepost_job_builder_connect(builder, 0, 1, COREPOST_EDGE_REBALANCE));
  OK(corepost_job_builder_take_chains(builder, f->chains, 3, &f->coordinator));
  for (int i = 0; i < 3; i++) OK(corepost_chain_start(f->chains[i]));
}

static void close_funnel(funnel *f) {
  for (int i = 0; i < 3; i++) OK(corepost_chain_free(f->chains[i]));
  for (int i = 0; i < 2; i++) OK(corepost_inlet_free(f->inlets[i]));
  OK(corepost_coordinator_free(f->coordinator));
}

static bool try_push(funnel *f) {
  return !corepost_inlet_push(f->inlets[0], "word", 4, NULL, COREPOST_NO_POSITION,
                              COREPOST_NO_WAIT);
}

/* How many of 1,000 records the first inlet and its task take, while the reader reads none. */
static int fill(funnel *f) {
  int count = 0;
  for (; count < 1000 && try_push(f); count++) step_chain(f->chains[0]);
  return count;
}

TEST(a_channel_whose_reader_has_read_nothing_holds_little) {
  funnel f;
  corepost_job_options options;
  OK(corepost_job_options_init(&options, sizeof options));
  open_funnel(&f, &options, NULL);
  CHECK(fill(&f) < 100);
  close_funnel(&f);

  options.drain_time_ns = COREPOST_FOREVER;
  open_funnel(&f, &options, NULL);
  CHECK(fill(&f) == 1000);
  close_funnel(&f);
}

TEST(an_inlet_with_a_drain_time_starts_small) {
  funnel f;
  corepost_inlet_options limits;
  OK(corepost_inlet_options_init(&limits, sizeof limits));
  limits.drain_time_ns = 100 * MILLISECOND;
  open_funnel(&f, NULL, &limits);
  int count = 0;
  while (try_push(&f)) count++;
  CHECK(count == 16);
  close_funnel(&f);
}

static void *time_out(void *coordinator) {
  corepost_checkpoint *checkpoint;
  FAILS(corepost_coordinator_take(coordinator, 0, &checkpoint), TIMED_OUT,
        "task \"to/0\", which has not reached the barrier from \"from/0\" on input 0");
  return NULL;
}

TEST(a_checkpoints_timeout_names_the_tasks_and_inputs) {
  funnel f;
  open_funnel(&f, NULL, NULL);
  on_other_thread(time_out, f.coordinator);
  close_funnel(&f);
}

TEST(an_inlet_is_not_read_while_its_watermark_is_too_far_ahead) {
  funnel f;
  corepost_job_options options;
  OK(corepost_job_options_init(&options, sizeof options));
  options.max_watermark_drift_ns = 10 * MILLISECOND;
  open_funnel(&f, &options, NULL);
  OK(corepost_inlet_push_watermark(f.inlets[0], 50, PATIENCE));
  CHECK(fill(&f) <= 65);
  for (int time = 39; time <= 40; time++) {
    OK(corepost_inlet_push_watermark(f.inlets[1], time, PATIENCE));
    step_chain(f.chains[1]);
    step_chain(f.chains[0]);
    CHECK(try_push(&f) == (time == 40));
  }
  close_funnel(&f);
}
