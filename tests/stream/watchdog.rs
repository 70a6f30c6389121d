//! Many short pieces of work in one call are no stall.

use std::time::{Duration, Instant};

use corepost::stream::*;
use corepost::task::{Stall, Task, TaskOptions, Watchdog};

use crate::readings::work_for;
use crate::support::*;

const PIECES: usize = 100;

/// When each piece began.
type Starts = Log<Instant>;

fn piece<T>(starts: &Starts) -> impl FnMut(T) + Send + use<T> {
    let starts = starts.clone();
    move |_| {
        starts.add(Instant::now());
        work_for(1);
    }
}

/// A busy machine can stall any piece. But no stall is older than the two around it together.
#[track_caller]
fn assert_each_piece_is_timed_alone(build: impl FnOnce(&Starts) -> StreamTask) {
    let (starts, ages) = (Starts::new(), Log::new());
    let (chain, mut note) = (build(&starts), ages.adder());
    let watchdog =
        Watchdog::start(Duration::from_millis(2), move |it: &Stall| note(it.age)).unwrap();
    let mut times = vec![Instant::now()];
    let task = Task::spawn(TaskOptions::default().watchdog(&watchdog), chain).unwrap();
    times.extend(starts.next(PIECES));
    task.stop();
    task.join(PATIENCE).unwrap();
    watchdog.stop();
    times.push(Instant::now());
    let longest = times.windows(3).map(|it| it[2] - it[0]).max().unwrap();
    let ages = ages.take();
    assert!(ages.iter().all(|&age| age <= longest), "{ages:?}, but none took over {longest:?}");
}

#[test]
fn windows_are_timed_alone() {
    assert_each_piece_is_timed_alone(|starts| {
        let (day, mut piece) = (Windows::tumbling(Duration::from_secs(86400)), piece(starts));
        Chain::iter(0..PIECES as u64)
            .event_time(Watermarks::with_disorder(Duration::ZERO), |_| 0)
            .keyed(|&key| key)
            .window("count", day, Count, move |_, _, _, _: &mut Output<()>| piece(()))
            .build()
            .unwrap()
    });
}

#[test]
fn keyed_timers_are_timed_alone() {
    for domain in [TimeDomain::Event, TimeDomain::Processing] {
        assert_each_piece_is_timed_alone(|starts| {
            let timers = Probe::new("timers", &Log::new()).on("0", move |_, out| {
                (0..PIECES as i64).try_for_each(|at| out.register_timer(domain, b"k", at).map(drop))
            });
            let timers = (0..PIECES).fold(timers, |timers, _| {
                let mut piece = piece(starts);
                timers.on("timer:k", move |_, _| {
                    piece(());
                    Ok(())
                })
            });
            let (inlet, chain) = inlet("in");
            inlet.push(0).unwrap();
            inlet.push_watermark(PIECES as i64, PATIENCE).unwrap();
            let holds_inlet = move |_| _ = &inlet;
            chain.operator("timers", timers).sink(holds_inlet).build().unwrap()
        });
    }
}

#[test]
fn async_results_are_timed_alone() {
    assert_each_piece_is_timed_alone(|starts| {
        let (mut options, mut held) = (AsyncOptions::default(), Vec::new());
        (options.capacity, options.timeout) = (PIECES, Duration::MAX);
        let all_at_once = AsyncOperator::<u64, u64>::new(&options, move |_, request| {
            held.push(request);
            if held.len() == PIECES {
                held.drain(..).for_each(|request| request.complete(0));
            }
        });
        Chain::iter(0..PIECES as u64)
            .then(all_at_once.unwrap())
            .sink(piece(starts))
            .build()
            .unwrap()
    });
}

#[test]
fn the_values_that_a_feed_emits_are_timed_alone() {
    assert_each_piece_is_timed_alone(|starts| {
        let (inlet, chain) = inlet("in");
        let mut piece = piece(starts);
        let sink = move |record| (&inlet, piece(record)).1;
        let chain = chain.then(Probe::new("fed", &Log::new())).sink(sink).build().unwrap();
        let feed = chain.sender().feed(PIECES, |scope, cx, values: &[u64]| {
            scope.enter(cx, 2, |_: &mut Probe, out| values.iter().try_for_each(|&it| out.emit(it)))
        });
        feed.unwrap().push_slice(&[0; PIECES], PATIENCE).unwrap();
        chain
    });
}

#[test]
fn the_pairs_of_one_record_are_timed_alone() {
    assert_each_piece_is_timed_alone(|starts| {
        let (firsts, mut piece) = ((0..PIECES as u64).map(Either::First), piece(starts));
        Chain::iter(firsts.chain([Either::Second(0_u64)]))
            .process::<Either<u64, u64>, _>(|record, out| out.emit_with(record, Meta::NONE.at(0)))
            .keyed(|_| ())
            .interval_join("pairs", 0..=0, move |_: &u64, _: &u64, _: &mut Output<()>| piece(()))
            .build()
            .unwrap()
    });
}
