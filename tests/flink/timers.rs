use std::collections::HashMap;

use corepost::stream::key_groups::KeyHash;
use corepost::stream::timer_queue::TimerQueue;

use crate::trace::{Player, number, replay};

#[test]
fn timers_match() {
    replay::<Timers>("timers");
}

#[derive(Default)]
struct Timers {
    queue: TimerQueue,
    on_fire: HashMap<(i64, i64), Vec<String>>,
}

impl Timers {
    fn change(&mut self, verb: &str, key: i64, time: &str) {
        match verb {
            "register" => self.queue.register(&key.to_le_bytes(), key.key_hash(), number(time)),
            "delete" => self.queue.delete(&key.to_le_bytes(), key.key_hash(), number(time)),
            _ => panic!("unknown action"),
        };
    }

    fn advance(&mut self, watermark: i64) -> Vec<(i64, i64)> {
        let mut fired = Vec::new();
        while let Some(timer) = self.queue.pop_due(watermark) {
            let key = i64::from_le_bytes(timer.key.try_into().unwrap());
            fired.push((key, timer.time));
            for action in self.on_fire.remove(&(key, timer.time)).unwrap_or_default() {
                let (verb, time) = action.split_once(':').unwrap();
                self.change(verb, key, time);
            }
        }
        fired
    }
}

impl Player for Timers {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        match *words {
            ["onfire", key, time, ref actions @ ..] => {
                let actions = actions.iter().map(|&action| action.to_owned()).collect();
                self.on_fire.insert((number(key), number(time)), actions);
                Vec::new()
            }
            ["advance", watermark] => {
                let mut fired = self.advance(number(watermark));
                fired.chunk_by_mut(|a, b| a.1 == b.1).for_each(<[_]>::sort);
                fired.iter().map(|(key, time)| format!("{key}@{time}")).collect()
            }
            [verb, key, time] => {
                self.change(verb, number(key), time);
                vec![self.queue.len().to_string()]
            }
            _ => panic!("unknown line"),
        }
    }
}
