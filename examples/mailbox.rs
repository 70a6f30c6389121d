//! Four threads add to a total that only the main thread touches.

use std::thread;

use corepost::mailbox::{Mailbox, MailboxOptions};

fn main() -> corepost::Result<()> {
    let mut mailbox = Mailbox::<u64>::new(&MailboxOptions::default())?;
    let sender = mailbox.sender();

    let producers = thread::spawn(move || {
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for n in 1..=1000 {
                        // Waits for room. The closure runs on the main thread.
                        sender.post(move |total, _| *total += n).expect("the mailbox is open");
                    }
                });
            }
        });
        sender.control().quiesce(); // `run` returns once the queued mail has run
    });

    let mut total = 0;
    mailbox.run(&mut total)?;
    producers.join().expect("no producer panics");
    println!("{total}");
    Ok(())
}
