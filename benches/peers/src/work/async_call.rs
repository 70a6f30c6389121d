//! Requests and their replies, from tokio tasks on one runtime thread to a thread of its own.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use corepost::mailbox::{MailboxOptions, Unowned};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::queue::{CAPACITY, Payload};
use crate::rounds::Round;

/// As long as corepost's owner polls before it sleeps.
const SPIN: Duration = Duration::from_micros(20);

/// Calls a second, with `in_flight` tasks that each make one after another.
fn rate<C, F>(round: &Round, in_flight: usize, call: C) -> Result<f64>
where
    C: Fn(Payload) -> F + Clone + Send + 'static,
    F: Future<Output = u64> + Send,
{
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (start, length) = (Instant::now(), round.length);
    let client = |call: C| async move {
        let (mut calls, mut sum) = (0, 0);
        while calls % 8 != 0 || start.elapsed() < length {
            calls += 1;
            sum += call([calls, 2 * calls, 0]).await;
        }
        (calls, sum == 3 * calls * (calls + 1) / 2)
    };
    let clients = (0..in_flight).map(|_| client(call.clone()));
    let ends = runtime.block_on(async { JoinSet::from_iter(clients).join_all().await });
    let time = start.elapsed();
    ensure!(ends.iter().all(|end| end.1), "a reply was wrong");
    Ok(ends.iter().map(|end| end.0).sum::<u64>() as f64 / time.as_secs_f64())
}

pub fn corepost(round: &Round, in_flight: usize) -> Result<f64> {
    let mailbox = Unowned::<()>::new(&MailboxOptions::default())?;
    // As the rival's, the sender is shared by a reference that costs nothing to copy.
    let (sender, ready) = (&*Box::leak(Box::new(mailbox.sender())), Barrier::new(2));
    let serve = || {
        let mut mailbox = mailbox.adopt();
        ready.wait();
        mailbox.run(&mut ())
    };
    let call = move |request: Payload| async move {
        let reply = sender.call_async(move |_, _| request.iter().sum::<u64>());
        reply.await.expect("the mailbox is open")
    };
    let (served, rate) = round.cores.pair(serve, || {
        ready.wait();
        let rate = rate(round, in_flight, call);
        sender.control().quiesce();
        rate
    });
    served?;
    rate
}

/// A bounded channel in, and a oneshot back. If it `spins`, it idles as corepost's owner does.
pub fn tokio(round: &Round, in_flight: usize, spins: bool) -> Result<f64> {
    let (sender, mut receiver) = mpsc::channel::<Option<(Payload, oneshot::Sender<u64>)>>(CAPACITY);
    let (sender, ready) = (&*Box::leak(Box::new(sender)), Barrier::new(2));
    let serve = || {
        ready.wait();
        let mut batch = Vec::with_capacity(CAPACITY);
        loop {
            if spins && receiver.is_empty() {
                let start = Instant::now();
                while receiver.is_empty() && start.elapsed() < SPIN {
                    std::hint::spin_loop();
                }
            }
            receiver.blocking_recv_many(&mut batch, CAPACITY);
            for message in batch.drain(..) {
                let Some((request, reply)) = message else { return };
                reply.send(request.iter().sum()).expect("the caller waits");
            }
        }
    };
    let call = move |request: Payload| async move {
        let (reply, answer) = oneshot::channel();
        sender.send(Some((request, reply))).await.expect("the channel is open");
        answer.await.expect("it is answered")
    };
    let ((), rate) = round.cores.pair(serve, || {
        ready.wait();
        let rate = rate(round, in_flight, call);
        sender.blocking_send(None).expect("the channel is open");
        rate
    });
    rate
}
