//! What sizing a channel by its reader's rate costs a fast job, and gains a slow one.

use std::hint::black_box;
use std::time::{Duration, Instant};

use corepost::stream::{Chain, Edge, Job, JobBuilder, JobOptions};
use corepost::task::Executor;
use criterion::{Criterion, SamplingMode, Throughput};

fn source_to_sink(options: &JobOptions, records: u64, sink: impl Fn(u64) + Send + 'static) -> Job {
    let mut job = JobBuilder::new(options).unwrap();
    let from = job.chain("source", vec![Chain::iter(0..records).build_with_outputs().unwrap()]);
    let to = job.chain("sink", vec![Chain::input::<u64>().sink(sink).build().unwrap()]);
    job.connect(from.unwrap(), to.unwrap(), Edge::Forward).unwrap();
    job.submit(&Executor::unpinned(2).unwrap()).unwrap()
}

/// An iteration is one record.
pub fn fast_reader(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("channel");
    group.throughput(Throughput::Elements(1));
    let mut fixed = JobOptions::default();
    fixed.channels.drain_time = Duration::MAX;
    for (name, options) in [("sized-by-rate", JobOptions::default()), ("fixed-size", fixed)] {
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|records| {
                let start = Instant::now();
                let job = source_to_sink(&options, records, |n| _ = black_box(n));
                job.join(Duration::MAX).unwrap();
                start.elapsed()
            });
        });
    }
}

/// An iteration is one checkpoint, behind a sink that takes a millisecond for each record.
pub fn checkpoint_behind_a_slow_sink(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("channel");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    let mut job = None;
    group.bench_function("slow-checkpoint", |bencher| {
        let sink = |_| std::thread::sleep(Duration::from_millis(1));
        let job = job.get_or_insert_with(|| source_to_sink(&JobOptions::default(), u64::MAX, sink));
        bencher.iter(|| job.checkpoints().take(Duration::MAX).unwrap());
    });
    job.iter().for_each(Job::cancel);
}
