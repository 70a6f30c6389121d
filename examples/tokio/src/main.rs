//! Ten thousand concurrent requests, on one tokio thread, call a task that holds 64 at a time.
//! The rest wait in line as futures, so no thread blocks and nothing piles up in the mailbox.

use std::collections::HashSet;
use std::time::Duration;

use corepost::mailbox::{MailboxOptions, Sender, Unowned};
use corepost::task::{MailboxTask, Task, TaskOptions};
use tokio::task::JoinSet;

const REQUESTS: usize = 10_000;

/// Only the task's thread touches it, so it needs no lock.
struct Tickets {
    last: u64,
}

async fn handle_request(tickets: Sender<Tickets>) -> corepost::Result<u64> {
    let draw = tickets.call_async(|tickets, _| {
        tickets.last += 1;
        tickets.last
    });
    draw.await
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mailbox = Unowned::<Tickets>::new(&MailboxOptions::default().capacities([64]))?;
    let sender = mailbox.sender();
    let tickets = MailboxTask::new(mailbox, Tickets { last: 0 });
    let task = Task::spawn(TaskOptions::named("tickets"), tickets)?;

    let answers = tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let requests = (0..REQUESTS).map(|_| handle_request(sender.clone()));
        JoinSet::from_iter(requests).join_all().await
    });

    let drawn = answers.into_iter().collect::<corepost::Result<HashSet<_>>>()?;
    println!("{REQUESTS} requests drew {} different tickets", drawn.len());
    task.stop();
    Ok(task.join(Duration::MAX)?)
}
