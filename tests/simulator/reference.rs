//! The same job on plain lists, with no slices, channels or restarts.

use std::collections::BTreeMap;

use crate::plan::{Event, Head, Plan, Row, Shape, Stage, Union};
use crate::rules;

/// Marks the key of a record that came too late.
pub const LATE: u32 = 1 << 16;

/// What an async stage answers: no result, one or two.
pub fn answers((key, time, value): Row) -> impl Iterator<Item = Row> {
    (0..[0, 2, 1, 1, 1, 1][value as usize % 6]).map(move |more| (key, time, value + more))
}

pub fn key_of_total(row: &Row) -> u32 {
    row.0 % 3
}

/// The rows once each head has been given so many events, and perhaps ended, in order.
pub fn rows(plan: &Plan, given: &[usize], has_ended: bool) -> Vec<Row> {
    let heads = Vec::from_iter(plan.heads.iter().zip(given).map(|(head, &count)| {
        let mut events = ask(head.requests.is_some(), with_watermarks(head, count));
        if plan.union == Union::WithItself {
            events = events.into_iter().flat_map(|event| [event; 2]).collect();
        }
        events.extend(has_ended.then_some(Event::Watermark(i64::MAX)));
        events
    }));
    let last = |events: &Vec<Event>| events.iter().filter_map(watermark).max().unwrap_or(i64::MIN);
    let active = plan.heads.iter().zip(&heads).filter(|it| !it.0.goes_idle).map(|it| last(it.1));
    let merged = Event::Watermark(active.min().or(heads.iter().map(last).max()).unwrap());

    let stage = |events| run(plan.stage, &ask(plan.ahead.is_some(), events));
    let rows = match plan.stage {
        Stage::Join(lower, upper) => join(&heads[0], &heads[1], lower..=upper),
        Stage::Rules { is_timed } => {
            let time = watermark(&merged).filter(|_| is_timed).unwrap_or(last(&heads[1]));
            let [first, second] = [0, 1].map(|head| Vec::from_iter(records(&heads[head])));
            rules::reference(is_timed, &first, &second, time)
        }
        _ if plan.is_chained || heads.len() == 1 => heads.into_iter().flat_map(stage).collect(),
        _ => stage(records(&heads.concat()).map(Event::Record).chain([merged]).collect()),
    };
    let (late, rows): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.0 >= LATE);
    let events = ask(plan.behind.is_some(), rows.into_iter().map(Event::Record).collect());
    let rows = match plan.total {
        Some(shape) => {
            let rekeyed = records(&events).map(|row| (key_of_total(&row), row.1, row.2));
            windows(shape, &Vec::from_iter(rekeyed.map(Event::Record).chain([merged])))
        }
        None => records(&events).collect(),
    };
    comparable(plan, [rows, late].concat())
}

/// Leaves out what the rows may differ in.
pub fn comparable(plan: &Plan, mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_unstable();
    if !matches!(plan.stage, Stage::ClockWindows(_)) {
        return rows;
    }
    let total = |of_key: &[Row]| (of_key[0].0, 0, of_key.iter().map(|row| row.2).sum());
    rows.chunk_by(|a, b| a.0 == b.0).map(total).collect()
}

fn watermark(event: &Event) -> Option<i64> {
    if let Event::Watermark(time) = event { Some(*time) } else { None }
}

fn records(events: &[Event]) -> impl Iterator<Item = Row> {
    events.iter().filter_map(|event| if let Event::Record(row) = event { Some(*row) } else { None })
}

fn ask(is_there: bool, events: Vec<Event>) -> Vec<Event> {
    let answer = |event| match event {
        Event::Record(row) if is_there => answers(row).map(Event::Record).collect(),
        other => vec![other],
    };
    events.into_iter().flat_map(answer).collect()
}

fn with_watermarks(head: &Head, count: usize) -> Vec<Event> {
    let Some(rule) = head.derived else { return head.events[..count].to_vec() };
    let (mut events, mut watermark) = (Vec::new(), i64::MIN);
    for (row, number) in records(&head.events[..count]).zip(1_u64..) {
        watermark = watermark.max(row.1 - rule.disorder - 1);
        events.push(Event::Record(row));
        events.extend(number.is_multiple_of(rule.every).then_some(Event::Watermark(watermark)));
    }
    events.extend((rule.is_periodic || head.goes_idle).then_some(Event::Watermark(watermark)));
    events
}

fn run(stage: Stage, events: &[Event]) -> Vec<Row> {
    match stage {
        Stage::Visits(gap) => visits(gap, events),
        Stage::Windows(shape) => windows(shape, events),
        _ => records(events).collect(),
    }
}

fn visits(gap: i64, events: &[Event]) -> Vec<Row> {
    let (mut open, mut rows, mut now) = (BTreeMap::<u32, (i64, u64)>::new(), Vec::new(), i64::MIN);
    for &event in events {
        match event {
            Event::Record((key, time, value)) => {
                let (due, sum) = open.entry(key).or_insert((i64::MIN, 0));
                (*due, *sum) = ((*due).max(time + gap), *sum + value);
            }
            Event::Watermark(time) if time > now => {
                now = time;
                rows.extend(
                    open.iter().map(|(&key, it)| (key, it.0, it.1)).filter(|it| it.1 <= now),
                );
                open.retain(|_, visit| visit.0 > now);
            }
            _ => {}
        }
    }
    rows
}

fn windows(Shape { size, slide, lateness }: Shape, events: &[Event]) -> Vec<Row> {
    // The sums by key, start and last millisecond.
    let (mut open, mut rows, mut now) =
        (BTreeMap::<(u32, i64, i64), u64>::new(), Vec::new(), i64::MIN);
    for &event in events {
        match event {
            Event::Record((key, time, value)) => {
                let mut joined = match slide {
                    Some(slide) => {
                        let starts = (time - size + 1..=time).filter(|start| start % slide == 0);
                        Vec::from_iter(starts.map(|start| ((key, start, start + size - 1), value)))
                    }
                    None => vec![merge_sessions(&mut open, (key, time, time + size - 1), value)],
                };
                joined.retain(|(window, _)| window.2 + lateness > now);
                if joined.is_empty() && time + lateness <= now {
                    rows.push((key + LATE, time, value));
                }
                for (window, value) in joined {
                    let sum = open.entry(window).or_default();
                    *sum += value;
                    rows.extend((window.2 <= now).then_some((key, window.2, *sum)));
                }
            }
            Event::Watermark(time) if time > now => {
                let due = open.iter().filter(|(window, _)| (now + 1..=time).contains(&window.2));
                rows.extend(due.map(|(window, &sum)| (window.0, window.2, sum)));
                open.retain(|window, _| window.2 + lateness > time);
                now = time;
            }
            _ => {}
        }
    }
    rows
}

type Session = (u32, i64, i64);

/// Takes out the sessions that `own` overlaps, and returns the one that they all make.
fn merge_sessions(open: &mut BTreeMap<Session, u64>, own: Session, value: u64) -> (Session, u64) {
    let (mut merged, mut sum) = (own, value);
    open.retain(|other, more| {
        let overlaps = other.0 == own.0 && other.1 <= own.2 && own.1 <= other.2;
        if overlaps {
            (merged, sum) = ((own.0, merged.1.min(other.1), merged.2.max(other.2)), sum + *more);
        }
        !overlaps
    });
    (merged, sum)
}

pub fn pair(first: &Row, second: &Row) -> Row {
    (first.0, first.1.max(second.1), 1000 * first.2 + second.2)
}

fn join(first: &[Event], second: &[Event], between: std::ops::RangeInclusive<i64>) -> Vec<Row> {
    let all = records(first).flat_map(|a| records(second).map(move |b| (a, b)));
    all.filter(|(a, b)| a.0 == b.0 && between.contains(&(b.1 - a.1)))
        .map(|it| pair(&it.0, &it.1))
        .collect()
}
