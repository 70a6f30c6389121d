//! Records through a chain on one thread.

use std::hint::black_box;
use std::time::Instant;

use corepost::stream::Chain;
use criterion::{Criterion, Throughput};

/// Source, map, filter, flat-map and sink. An iteration is one record from the source.
pub fn five_operators(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("chain");
    group.throughput(Throughput::Elements(1));
    group.bench_function("five-operators", |bencher| {
        bencher.iter_custom(|records| {
            let chain = Chain::iter((0..records).map(black_box))
                .map(|x| 3 * x + 1)
                .filter(|x| x % 4 != 0)
                .flat_map(|x| [x, x + 1])
                .sink(|x| _ = black_box(x))
                .build()
                .unwrap();
            let start = Instant::now();
            chain.run().unwrap();
            start.elapsed()
        });
    });
}
