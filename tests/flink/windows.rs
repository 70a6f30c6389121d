use std::sync::mpsc;
use std::time::Duration;

use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::{Chain, HostedTask, Meta, Output, Window, WindowOperator, Windows, fold};

use crate::trace::{Player, number, replay};

#[test]
fn windows_match() {
    replay::<Windowed<false>>("windows");
}

#[test]
fn lateness_matches() {
    replay::<Windowed<false>>("lateness");
}

#[test]
fn both_match_with_a_restore_before_every_line() {
    replay::<Windowed<true>>("windows");
    replay::<Windowed<true>>("lateness");
}

/// A key and a value.
type Record = (i64, i64);

enum Row {
    Fired { key: i64, window: Window, count: u64, sum: i64 },
    Late,
}

#[derive(Default)]
struct Windowed<const RESTORES: bool> {
    windows: Option<Windows>,
    running: Option<(HostedTask, mpsc::Receiver<Row>)>,
    /// A checkpoint does not keep the last watermark, so none is restored after that.
    has_ended: bool,
}

fn start(windows: Windows, saved: Option<Checkpoint>) -> (HostedTask, mpsc::Receiver<Row>) {
    let totals = fold(
        (0, 0),
        |all: &mut (u64, i64), (_, value): Record| *all = (all.0 + 1, all.1 + value),
        |all, later| *all = (all.0 + later.0, all.1 + later.1),
    );
    let emit = |&key: &i64, window: Window, &(count, sum): &_, out: &mut Output<Row>| {
        assert_eq!(out.meta().timestamp, window.end - 1);
        out.emit(Row::Fired { key, window, count, sum })
    };
    let operator = WindowOperator::new(windows, totals, emit).on_late(|_, out| out.emit(Row::Late));
    let (report, rows) = mpsc::channel();
    let chain = Chain::input::<Record>().keyed(|record| record.0).operator("windows", operator);
    let mut task = chain.sink(move |row| report.send(row).unwrap()).build().unwrap();
    saved.into_iter().for_each(|saved| task.restore(saved).unwrap());
    (task.start().unwrap(), rows)
}

impl<const RESTORES: bool> Windowed<RESTORES> {
    /// The rows that `operation` causes.
    fn rows(&mut self, operation: impl FnOnce(&mut HostedTask)) -> Vec<Row> {
        let windows = self.windows.expect("a case starts with its windows");
        let running = self.running.get_or_insert_with(|| start(windows, None));
        if RESTORES && !self.has_ended {
            let stored = running.0.snapshot(1).unwrap().wait(Duration::MAX).unwrap().to_bytes();
            *running = start(windows, Some(Checkpoint::from_bytes(&stored).unwrap()));
        }
        operation(&mut running.0);
        running.1.try_iter().collect()
    }
}

impl Row {
    fn word(&self) -> String {
        match self {
            Self::Fired { key, window: Window { start, end }, count, sum } => {
                format!("{key}:{start}:{end}:{count}:{sum}")
            }
            Self::Late => "late".into(),
        }
    }

    fn end_and_key(&self) -> (i64, i64) {
        let Self::Fired { key, window, .. } = self else {
            panic!("a watermark made a record late")
        };
        (window.end, *key)
    }
}

impl<const RESTORES: bool> Player for Windowed<RESTORES> {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        let ms = |word| Duration::from_millis(number(word));
        self.windows = Some(match *words {
            ["tumbling", size, offset] => Windows::tumbling(ms(size)).offset(number(offset)),
            ["sliding", size, slide, offset] => {
                Windows::sliding(ms(size), ms(slide)).offset(number(offset))
            }
            ["session", gap] => Windows::sessions(ms(gap)),
            ["lateness", lateness] => self.windows.unwrap().allowed_lateness(ms(lateness)),
            ["record", key, time, value] => {
                let (record, meta) = ((number(key), number(value)), Meta::NONE.at(number(time)));
                let rows = self.rows(|task| task.push::<Record>(record, meta).unwrap());
                let ok = (!matches!(rows[..], [Row::Late])).then(|| "ok".into());
                return ok.into_iter().chain(rows.iter().map(Row::word)).collect();
            }
            ["watermark", time] => {
                let mut rows = self.rows(|task| task.watermark(number(time)).unwrap());
                self.has_ended = number::<i64>(time) == i64::MAX;
                // Only ties are sorted, as the order of ends is Flink's rule.
                rows.chunk_by_mut(|a, b| a.end_and_key().0 == b.end_and_key().0)
                    .for_each(|tie| tie.sort_by_key(Row::end_and_key));
                return rows.iter().map(Row::word).collect();
            }
            _ => panic!("unknown line"),
        });
        Vec::new()
    }
}
