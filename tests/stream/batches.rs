//! Arrow batches: their release and size, their columns, and windows over those.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use corepost::mailbox::Budget;
use corepost::stream::key_groups::{KeyGroups, KeyHash};
use corepost::stream::*;
use corepost::task::Executor;
use corepost::{Error, ErrorKind, Result};

use crate::producer::Array;
use crate::support::{Log, PATIENCE};

/// A key, a time and a value.
type Row = (i64, i64, i64);

fn table(rows: &[Row]) -> Array {
    let column = |name, of: fn(&Row) -> i64| Array::integers(name, rows.iter().map(of).collect());
    Array::table(vec![
        column(c"key", |it| it.0),
        column(c"time", |it| it.1),
        column(c"value", |it| it.2),
    ])
}

fn batch(rows: &[Row]) -> ArrowBatch {
    table(rows).import().unwrap()
}

/// A batch of 100,000 bytes, which holds `token` until it is released.
fn large(token: &Arc<()>) -> ArrowBatch {
    Array { token: token.clone(), ..Array::integers(c"key", vec![7; 12_500]) }.import().unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, text: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(text), "{error}");
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[test]
fn columns_follow_the_offsets_and_nulls_of_their_table_and_themselves() {
    let mut column = Array { offset: 2, length: 6, ..Array::integers(c"n", (0..8).collect()) };
    column.buffers[0] = vec![!(1 << 4)];
    let table = Array {
        offset: 1,
        length: 4,
        buffers: vec![vec![!(1 << 4)]],
        ..Array::table(vec![column])
    };
    let batch = table.import().unwrap();
    assert_eq!(batch.column::<Option<i32>>("n").unwrap(), [Some(3), None, Some(5), None]);
    assert_fails(
        batch.column::<i64>("n"),
        r#"row 1 of the column "n" ("l") cannot be read as i64: it is null"#,
    );
    assert_fails(batch.column::<Option<String>>("n"), "it is 3");
    assert_fails(batch.column::<i64>("m"), r#"no column "m", only ["n"]"#);

    let part = batch.filter(|row| row > 0).and_then(|it| it.filter(|row| row == 1)).unwrap();
    assert_eq!((part.selection(), part.column::<f64>("n").unwrap()), (Some(&[2][..]), vec![5.0]));
}

#[test]
fn a_number_that_does_not_fit_is_refused() {
    let batch = Array { offset: 1, length: 2, ..Array::integers(c"n", vec![0, -1, 1 << 40]) };
    let batch = batch.import().unwrap();
    assert_eq!(batch.column::<i64>("n").unwrap(), [-1, 1 << 40]);
    assert_fails(batch.column::<i32>("n"), "row 1");
    assert_fails(batch.column::<u64>("n"), "it is -1");
}

#[test]
fn a_malformed_array_is_refused() {
    let good = || Array::integers(c"n", vec![1, 2]);
    let text = |offsets: i64| Array {
        format: c"U",
        length: 1,
        buffers: vec![vec![], vec![1, offsets], vec![0]],
        ..good()
    };
    let deep = (0..64).fold(good(), |inner, _| Array::table(vec![inner]));
    for (array, fault) in [
        (Array { format: c"?", ..good() }, "unknown format"),
        (Array { length: -1, ..good() }, "out of range"),
        (Array { offset: i64::MAX, ..good() }, "out of range"),
        (Array { length: i64::MAX, ..good() }, "impossible size"),
        (Array { buffers: vec![vec![], vec![]], ..good() }, "lacks a buffer"),
        (Array { buffers: vec![], ..good() }, "lacks a buffer"),
        (text(0), "impossible size"),
        (Array { offset: 1, ..Array::table(vec![good()]) }, "longer than one of its columns"),
        (Array { format: c"n", length: 1 << 32, ..Array::default() }, "2^32 rows"),
        (deep, "64 deep"),
    ] {
        assert_fails(array.import(), fault);
    }
    assert_eq!(text(3).import().unwrap().column::<String>("n").unwrap(), ["\0\0"]);
    assert_fails(
        Array::table(vec![good(), good()]).import().unwrap().column::<i64>("n"),
        "two columns",
    );
}

#[test]
fn an_export_and_a_child_moved_out_of_it_keep_the_array() {
    let token = Arc::new(());
    let batch = Array { token: token.clone(), ..table(&[(1, 2, 3)]) }.import().unwrap();
    let (mut array, mut schema) = batch.export();
    drop(batch);
    // SAFETY: the specification lets a consumer move a child out, and then release its parent.
    let times = unsafe {
        let times = ArrowBatch::import(*array.children.add(1), *schema.children.add(1)).unwrap();
        array.release.unwrap()(&mut array);
        schema.release.unwrap()(&mut schema);
        assert_fails(ArrowBatch::import(&mut array, &mut schema), "has been released");
        times
    };
    assert_eq!((times.column::<i64>("time").unwrap(), Arc::strong_count(&token)), (vec![2], 2));
    drop(times);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn an_inlet_counts_a_batch_for_its_size_and_releases_what_is_unread_or_refused() {
    let token = Arc::new(());
    let (inlet, chain) = Chain::inlet::<ArrowBatch>("in", &InletOptions::default()).unwrap();
    let accepted = (0..).take_while(|_| inlet.try_push(large(&token)).is_ok()).count();
    assert_eq!((accepted, Arc::strong_count(&token)), (11, 12));
    let failing = chain.process::<(), _>(|_, _| Err(Error::failed("at once")));
    assert_fails(failing.build().unwrap().run(), "at once");
    assert_eq!(inlet.push(large(&token)).unwrap_err().kind, ErrorKind::Closed);
    assert_eq!(Arc::strong_count(&token), 1);
}

/// How many records a channel takes whose reader does not start. A cancel must then release them.
fn held_by_a_channel<T: Clone + Send + 'static>(make: fn(&Arc<()>) -> T) -> usize {
    let mut options = JobOptions::default();
    options.channels.flush_delay = Duration::MAX; // A slow machine would send part-filled buffers.
    let (token, mut job) = (Arc::new(()), JobBuilder::new(&options).unwrap());
    let weak = Arc::downgrade(&token);
    let endless = |_| {
        let weak = weak.clone();
        Chain::iter(std::iter::repeat_with(move || make(&weak.upgrade().unwrap())))
    };
    Flow::new("from", 1, endless).rebalance("to", 1).add_to(&mut job).unwrap();
    let mut tasks = job.take_tasks().unwrap().0;
    let mut writer = tasks.remove(0).start().unwrap();
    (0..100).for_each(|_| _ = writer.step(Budget::count(64)).unwrap());
    let held = Arc::strong_count(&token) - 1;
    drop((writer, tasks));
    assert_eq!(Arc::strong_count(&token), 1);
    held
}

#[test]
fn a_channel_holds_few_batches_and_few_pointers() {
    assert_eq!(held_by_a_channel(large), 4);
    assert_eq!(held_by_a_channel(Arc::clone), 72);
}

#[test]
fn each_row_goes_to_the_subtask_that_a_record_with_its_key_would() {
    let keys = || (-50..50).map(|key| Some(key * 0x1_0000_0007).filter(|_| key != -47));
    let mut column = Array::integers(c"key", keys().map(|key| key.unwrap_or(1)).collect());
    column.buffers[0] = vec![!(1 << 3), !0];
    let (batch, log) = (column.import().unwrap(), Log::new());
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    Flow::new("read", 1, |_| Chain::iter([batch.clone()]))
        .by_column::<Option<i64>>("parts", 3, "key")
        .then(|chain| {
            let log = log.clone();
            chain.process::<(), _>(move |part, out| {
                let keys = part.column::<Option<i64>>("key")?;
                keys.into_iter().for_each(|key| log.add((key, out.subtask().index())));
                Ok(())
            })
        })
        .add_to(&mut job)
        .unwrap();
    job.submit(&Executor::unpinned(4).unwrap()).unwrap().join(PATIENCE).unwrap();
    let (groups, mut found) = (KeyGroups::new(128, 3).unwrap(), log.take());
    found.sort();
    let expected = BTreeSet::from_iter(keys().map(|key| (key, groups.subtask_of(key.key_hash()))));
    assert_eq!(found, Vec::from_iter(expected));
}

fn sum() -> impl Aggregate<i64, Accumulator = i64> {
    fold(0, |sum: &mut i64, value| *sum += value, |sum, more| *sum += more)
}

/// Logs each sum with its window's end, and each late value with -1.
fn sums(windows: Windows, log: &Log<Row>, by_column: bool) -> StreamTask {
    let (results, late) = (log.clone(), log.clone());
    let emit = move |&key: &i64, window: Window, &sum: &i64, _: &mut Output<()>| {
        results.add((key, window.end, sum))
    };
    let chain = Chain::input::<ArrowBatch>();
    if by_column {
        let windows = ColumnWindow::new("key", "time", &["value"], windows, sum(), emit);
        let on_late = move |rows: ArrowBatch, _: &mut Output<()>| {
            rows.column("value").map(|all| all.into_iter().for_each(|it| late.add((-1, -1, it))))
        };
        return chain.operator("sums", windows.on_late(on_late)).build().unwrap();
    }
    let rows = chain.process::<WithKey<i64, i64>, _>(|batch, out| {
        let [keys, times, values] = ["key", "time", "value"].map(|it| batch.column(it).unwrap());
        let row = |row: usize| ((keys[row], values[row]), Meta::NONE.at(times[row]));
        (0..batch.len()).map(row).try_for_each(|(record, meta)| out.emit_with(record, meta))
    });
    let windows =
        WindowOperator::new(windows, sum(), emit).on_late(move |it, _| late.add((-1, -1, it)));
    rows.operator("sums", windows).build().unwrap()
}

#[test]
fn windows_of_columns_give_what_those_of_records_do_and_share_their_checkpoints() {
    for windows in
        [Windows::tumbling(ms(10)), Windows::sliding(ms(25), ms(10)), Windows::sessions(ms(3))]
    {
        let windows = windows.allowed_lateness(ms(8));
        let run = |by_column: [bool; 2]| {
            let (log, mut random, mut saved) = (Log::new(), fastrand::Rng::with_seed(1), None);
            for (half, by_column) in (0..).zip(by_column) {
                let mut task = sums(windows, &log, by_column);
                saved.take().into_iter().for_each(|it| task.restore(it).unwrap());
                let mut task = task.start().unwrap();
                for now in (100 * half..100 * (half + 1)).step_by(7) {
                    let row = |_| (random.i64(0..5), now + random.i64(-45..15), random.i64(0..999));
                    task.push::<ArrowBatch>(batch(&Vec::from_iter((0..20).map(row))), Meta::NONE)
                        .unwrap();
                    task.watermark(now).unwrap();
                }
                match half {
                    0 => saved = Some(task.snapshot(1).unwrap().wait(PATIENCE).unwrap()),
                    _ => task.end_input().unwrap(),
                }
            }
            let mut rows = log.take();
            rows.sort();
            rows
        };
        let expected = run([false, false]);
        assert!(expected[0].0 == -1 && expected.len() > 300);
        for by_column in [[true, true], [true, false], [false, true]] {
            assert_eq!(run(by_column), expected);
        }
    }
}

#[test]
fn the_rows_of_a_window_keep_their_order_whether_its_pane_is_new_full_or_on_loan() {
    let (log, mut random) = (Log::new(), fastrand::Rng::with_seed(2));
    let mut add = log.adder();
    let emit = move |&key: &i64, window: Window, all: &Vec<i64>, _: &mut Output<()>| {
        add(((key, window.start), all.clone()))
    };
    let windows = Windows::tumbling(ms(10));
    let lists = ColumnWindow::new("key", "time", &["value"], windows, Collect, emit);
    let chain = Chain::input::<ArrowBatch>().operator("lists", lists);
    let mut task = chain.build().unwrap().start().unwrap();
    let (mut expected, mut numbers) = (BTreeMap::<_, Vec<_>>::new(), 0..);
    for (id, length) in (1..).zip([1, 63, 64, 65, 9000, 128, 9000, 3000]) {
        let mut key = || if random.u8(..3) > 0 { 0 } else { random.i64(1..500) };
        let rows = Vec::from_iter(numbers.by_ref().take(length).map(|it| (key(), it % 13, it)));
        for &(key, time, number) in &rows {
            expected.entry((key, time / 10 * 10)).or_default().push(number);
        }
        let mut loan = task.snapshot(id).unwrap();
        task.push::<ArrowBatch>(batch(&rows), Meta::NONE).unwrap();
        loan.wait(PATIENCE).unwrap();
    }
    task.end_input().unwrap();
    assert!(expected[&(0, 0)].len() > 2 * 4096);
    assert_eq!(BTreeMap::from_iter(log.take()), expected);
}

#[test]
fn a_window_in_processing_time_reads_no_times_and_takes_any_number_of_values() {
    let (log, windows) = (Log::new(), Windows::tumbling(ms(1 << 50)).in_processing_time());
    let mut add = log.adder();
    let emit = move |_: &i32, _, all: &Vec<(i64, f64)>, _: &mut Output<()>| add(all.clone());
    let pairs = ColumnWindow::new("key", "", &["value", "time"], windows, Collect, emit);
    let chain = Chain::iter([batch(&[(1, 2, 3), (1, 4, 5)])]).operator("pairs", pairs);
    chain.build().unwrap().run().unwrap();
    assert_eq!(log.take(), [[(3, 2.0), (5, 4.0)]]);
}

struct Marks(Log<(&'static str, i64)>);

impl Operator for Marks {
    type In = ArrowBatch;
    type Out = ();

    fn process(&mut self, _: ArrowBatch, out: &mut Output<()>) -> Result<()> {
        self.0.add(("batch", out.meta().timestamp));
        Ok(())
    }

    fn on_watermark(&mut self, time: i64, _: &mut Output<()>) -> Result<()> {
        self.0.add(("mark", time));
        Ok(())
    }
}

#[test]
fn watermarks_follow_the_rows_of_a_time_column_in_its_unit() {
    let run = |all: Vec<Vec<i64>>| {
        let micros = |times| Array { format: c"tsu:UTC", ..Array::integers(c"time", times) };
        let rule = Watermarks::with_disorder(ms(2)).every(3, Duration::MAX).max_leap(ms(10));
        let (batches, log) =
            (all.into_iter().map(move |it| micros(it).import().unwrap()), Log::new());
        let chain =
            Chain::iter(batches).event_time_of_column(rule, "time").then(Marks(log.clone()));
        chain.build()?.run().map(|()| log.take())
    };
    let marks = run(vec![vec![-1, -5000], vec![9999, 1000], vec![18_000, 27_000, 36_000]]).unwrap();
    let end = ("mark", i64::MAX);
    assert_eq!(marks, [("batch", -1), ("batch", 9), ("mark", 6), ("batch", 36), ("mark", 33), end]);
    assert_fails(run(vec![vec![0, 11_000]]), "the timestamp 11 is over 10 ms beyond 0");
    assert_fails(run(vec![vec![0], vec![1000, 12_000]]), "the timestamp 12 is over 10 ms beyond 1");
}

#[test]
fn a_slice_of_a_table_counts_for_its_share_of_the_columns() {
    let slice = |length| Array { offset: 500, length, ..table(&[(1, 2, 3); 10_000]) };
    assert!((24_000..25_000).contains(&slice(1000).import().unwrap().size()));
    assert!(slice(0).import().unwrap().size() < 1000);
}

#[test]
fn a_decimal_with_a_negative_scale_is_read_exactly() {
    let decimals = Array { format: c"d:5,-5,64", ..Array::integers(c"price", vec![1, 3]) };
    let batch = Array::table(vec![decimals]).import().unwrap();
    assert_eq!(batch.column::<f64>("price").unwrap(), [100_000.0, 300_000.0]);
}
