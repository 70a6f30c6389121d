//! Each side of a mailbox alone, as in mailbox.cpp.

use std::hint::black_box;
use std::time::Duration;

use corepost::Result;
use corepost::mailbox::{Budget, Mailbox, MailboxOptions};

use crate::counted;

pub const FILL: u64 = 512;

pub fn one_side(operations: u64, counts_owner: bool) -> Result<Duration> {
    let mut mailbox = Mailbox::<(u64, u64)>::new(&MailboxOptions::default())?;
    let (sender, mut sum, mut time) = (mailbox.sender(), (0, 0), Duration::ZERO);
    for first in (0..operations).step_by(FILL as usize) {
        let mut post = || {
            for n in first..first + FILL {
                let [number, twice, one] = [black_box(n), 2 * n, black_box(1)];
                assert!(
                    sender.post(move |sum, _| *sum = (sum.0 + twice - number, sum.1 + one)).is_ok()
                );
            }
        };
        let mut run = || {
            while let left @ 1.. = first + FILL - sum.1 {
                let budget = Budget::count(left);
                // Traffic is steady only if the owner never goes to sleep, which an action prevents.
                _ = match counts_owner {
                    true => mailbox.step(&mut sum, budget).unwrap(),
                    false => mailbox.step_with(&mut sum, budget, |_, _| ()).unwrap(),
                };
            }
        };
        if counts_owner {
            post();
            time += counted(&mut run);
        } else {
            time += counted(&mut post);
            run();
        }
    }
    assert_eq!(sum, (operations * (operations - 1) / 2, operations));
    Ok(time)
}
