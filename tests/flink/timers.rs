use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Duration;

use corepost::Result;
use corepost::stream::key_groups::KeyHash;
use corepost::stream::timer_queue::KeyedTimer;
use corepost::stream::{Chain, HostedTask, Meta, Operator, Output, TimeDomain};

use crate::trace::{Player, number, replay};

#[test]
fn timers_match() {
    replay::<Timers>("timers");
}

/// Takes the lines of a trace as its records, and emits the key and time of each timer that fires.
#[derive(Default)]
struct Scripted {
    on_fire: HashMap<(i64, i64), Vec<String>>,
}

type Fired = (i64, i64);

fn change(verb: &str, key: i64, time: &str, out: &mut Output<Fired>) {
    match verb {
        "register" => out.register_timer(TimeDomain::Event, &key.to_le_bytes(), number(time)),
        "delete" => out.delete_timer(TimeDomain::Event, &key.to_le_bytes(), number(time)),
        _ => panic!("unknown action"),
    }
    .unwrap();
}

impl Operator for Scripted {
    type In = str;
    type Out = Fired;

    fn process(&mut self, line: &str, out: &mut Output<Fired>) -> Result<()> {
        match *line.split(' ').collect::<Vec<_>>() {
            ["onfire", key, time, ref actions @ ..] => {
                let actions = actions.iter().map(|&action| action.to_owned()).collect();
                self.on_fire.insert((number(key), number(time)), actions);
            }
            [verb, key, time] => change(verb, number(key), time, out),
            _ => panic!("unknown line"),
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        timer: &KeyedTimer,
        out: &mut Output<Fired>,
    ) -> Result<()> {
        let key = i64::from_le_bytes(timer.key[..].try_into().unwrap());
        for action in self.on_fire.remove(&(key, timer.time)).unwrap_or_default() {
            let (verb, time) = action.split_once(':').unwrap();
            change(verb, key, time, out);
        }
        out.emit((key, timer.time))
    }
}

struct Timers {
    task: HostedTask,
    fired: mpsc::Receiver<Fired>,
    checkpoints: u64,
}

impl Default for Timers {
    fn default() -> Self {
        let (report, fired) = mpsc::channel();
        let chain = Chain::input::<str>().operator("timers", Scripted::default());
        let chain = chain.sink(move |timer| report.send(timer).unwrap());
        Self { task: chain.build().unwrap().start().unwrap(), fired, checkpoints: 0 }
    }
}

impl Timers {
    /// How many timers a checkpoint holds.
    fn pending(&mut self) -> usize {
        self.checkpoints += 1;
        let taken = self.task.snapshot(self.checkpoints).unwrap().wait(Duration::ZERO).unwrap();
        taken.snapshots("timers").unwrap()[0].event_timers.len()
    }
}

impl Player for Timers {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        if let ["advance", watermark] = words {
            self.task.watermark(number(watermark)).unwrap();
            let mut fired: Vec<_> = self.fired.try_iter().collect();
            fired.chunk_by_mut(|a, b| a.1 == b.1).for_each(<[_]>::sort);
            return fired.iter().map(|(key, time)| format!("{key}@{time}")).collect();
        }
        let meta = Meta::NONE.keyed(number::<i64>(words[1]).key_hash());
        self.task.push::<str>(&words.join(" "), meta).unwrap();
        if words[0] == "onfire" { Vec::new() } else { vec![self.pending().to_string()] }
    }
}
