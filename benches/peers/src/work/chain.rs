//! One thread's chain: numbers; map; filter; flat-map to x and x + 1; sum.

use std::time::{Duration, Instant};

use anyhow::Result;
use corepost::stream::Chain;
use corepost::task::{Task, TaskOptions};

use super::numbers::{mapped, numbers};
use super::records::{Sum, Timed};
use crate::cores::run_on;
use crate::queue::base_options;
use crate::rounds::Round;

/// How often the running chain gets a mail.
const MAIL_EVERY: Duration = Duration::from_millis(1);

#[inline]
fn kept(x: u64) -> bool {
    !x.is_multiple_of(4)
}

/// Each x adds 6x + 3, unless it is 1 more than a multiple of 4.
pub fn expected(records: u64) -> u64 {
    let dropped = records / 4;
    3 * records * records - 12 * dropped * dropped + 3 * dropped
}

pub fn in_task(round: &Round, records: u64) -> Result<Timed> {
    run_on(round.cores.producer(0), || {
        let (sum, result) = Sum::new();
        let chain = Chain::iter(numbers(records))
            .map(mapped)
            .filter(|&x| kept(x))
            .flat_map(|x| [x, x + 1])
            .operator("sum", sum)
            .mailbox(base_options())
            .build()?;
        let sender = chain.sender();
        let task = Task::spawn(TaskOptions::named("chain").core(round.cores.consumer), chain)?;
        while sender.call(|_, _| (), Duration::MAX).is_ok() {
            std::thread::sleep(MAIL_EVERY);
        }
        task.join(Duration::MAX)?;
        Ok(result.recv()?)
    })
}

pub fn by_hand(round: &Round, records: u64) -> Result<Timed> {
    run_on(round.cores.consumer, || {
        let (start, mut sum) = (Instant::now(), 0_u64);
        for x in numbers(records) {
            let x = mapped(x);
            if kept(x) {
                sum = sum.wrapping_add(x).wrapping_add(x + 1);
            }
        }
        Ok((start.elapsed(), sum))
    })
}
