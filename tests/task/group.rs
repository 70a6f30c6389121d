//! Stopping tasks together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use corepost::Result;
use corepost::mailbox::{self, Context, Local, Mailbox, Promise, Timer};
use corepost::stream::{Chain, InletOptions};
use corepost::task::stop_together;

use super::*;

type Count = Arc<AtomicU32>;
type Peer = mailbox::Sender<Count>;

fn count(count: &mut Count, _: &mut Context<Count>) {
    count.fetch_add(1, SeqCst);
}

/// Counts, and has the peer do the same with one less.
fn rally(peer: Peer, left: u32) -> impl FnOnce(&mut Count, &mut Context<Count>) -> Result<()> {
    move |total, cx| {
        count(total, cx);
        if left > 1 { post_rally(&peer, cx.sender(), left - 1) } else { Ok(()) }
    }
}

fn post_rally(to: &Peer, from: Peer, left: u32) -> Result<()> {
    Ok(to.post(rally(from, left))?)
}

/// The mailboxes of the tasks "a" and "b", which share a count.
struct Pair {
    mailboxes: [Mailbox<Count>; 2],
    senders: [Peer; 2],
}

struct Running {
    tasks: Vec<Task>,
    senders: [Peer; 2],
    count: Count,
}

impl Pair {
    fn new() -> Self {
        let options = MailboxOptions::default().capacities([2]);
        let mailboxes = [(); 2].map(|()| Mailbox::new(&options).unwrap());
        Self { senders: mailboxes.each_ref().map(|mailbox| mailbox.sender()), mailboxes }
    }

    fn start(self) -> Running {
        let count = Count::default();
        let tasks = ["a", "b"].into_iter().zip(self.mailboxes).map(|(name, mailbox)| {
            let invokable = MailboxTask::new(mailbox.disown(), count.clone());
            Task::spawn(TaskOptions::named(name), invokable).unwrap()
        });
        Running { tasks: tasks.collect(), senders: self.senders, count }
    }

    /// Has "a" run `work` with a sender to "b", but only once the stop has begun. Returns the count.
    fn stop_before<F>(
        mut self,
        work: impl FnOnce(Local<Count>, Peer) -> F + Send + 'static,
    ) -> Result<u32>
    where
        F: Future<Output = Result<()>> + Send,
    {
        let ((go, gone), peer) = (self.senders[0].promise()?, self.senders[1].clone());
        self.mailboxes[0].spawn(async move |local| {
            gone.await?;
            work(local, peer).await
        })?;
        self.start().stop_and(|_| go.answer(Ok(())))
    }
}

impl Running {
    /// Calls `meanwhile` once both tasks refuse outsiders. Returns the count at the end.
    fn stop_and(&self, meanwhile: impl FnOnce(&Self)) -> Result<u32> {
        thread::scope(|scope| {
            let stopper = scope.spawn(|| stop_together(&self.tasks, PATIENCE));
            for sender in &self.senders {
                let refusal =
                    std::iter::repeat_with(|| sender.post(|_, _| ())).find_map(Result::err);
                assert_eq!(refusal.unwrap().kind, ErrorKind::Closed);
            }
            meanwhile(self);
            stopper.join().unwrap()
        })?;
        assert!(self.tasks.iter().all(|task| task.state() == TaskState::Finished));
        Ok(self.count.load(SeqCst))
    }
}

#[test]
fn mail_goes_to_and_fro_until_it_ends() {
    let work =
        async |local: Local<Count>, peer| post_rally(&peer, local.with(|_, cx| cx.sender())?, 500);
    assert_eq!(Pair::new().stop_before(work).unwrap(), 500);
}

#[test]
fn a_stop_right_after_the_start_refuses_no_mail_of_theirs() {
    for _ in 0..20 {
        let pair = Pair::new();
        post_rally(&pair.senders[0], pair.senders[1].clone(), 20).unwrap();
        let Running { tasks, count, .. } = pair.start();
        stop_together(&tasks, PATIENCE).unwrap();
        assert_eq!(count.load(SeqCst), 20);
    }
}

#[test]
fn replies_room_and_flushes_are_still_awaited() {
    let work = async |local: Local<Count>, peer: Peer| {
        for _ in 0..50 {
            for _ in 0..3 {
                peer.post_async(count).await?;
            }
            peer.call_async(count).await?;
            peer.control().flush_async().await?;
            local.with(count)?;
        }
        Ok(())
    };
    assert_eq!(Pair::new().stop_before(work).unwrap(), 250);
}

#[test]
fn a_member_may_still_block_on_another() {
    let work = async |_, peer: Peer| {
        (0..100).try_for_each(|_| peer.post(count))?;
        peer.post_batch([count; 10], PATIENCE)?;
        peer.call(count, PATIENCE)
    };
    assert_eq!(Pair::new().stop_before(work).unwrap(), 111);
}

#[test]
fn old_and_new_feeds_still_carry_values() {
    fn add(total: &mut Count, _: &mut Context<Count>, values: &[u32]) {
        total.fetch_add(values.iter().sum(), SeqCst);
    }
    let pair = Pair::new();
    let mut old = pair.senders[1].feed(3, add).unwrap();
    let work = async move |_, peer: Peer| {
        let mut new = peer.feed(1, add)?;
        for _ in 0..200 {
            old.push_async(1).await?;
            new.push_async(1).await?;
        }
        Ok(())
    };
    assert_eq!(pair.stop_before(work).unwrap(), 400);
}

#[test]
fn a_promise_is_awaited_whether_a_timer_a_hook_a_watch_or_a_thread_answers() {
    type Keep = fn(&mut Context<Count>, Promise<()>) -> Result<()>;
    type Answer = Box<dyn FnMut(&mut Count, &mut Context<Count>) + Send>;
    fn once(promise: Promise<()>) -> Answer {
        let mut promise = Some(promise);
        Box::new(move |_, _| promise.take().into_iter().for_each(|it| it.answer(Ok(()))))
    }
    let ways: &[Keep] = &[
        |cx, it| cx.schedule(Timer::after(Duration::from_millis(2)), once(it)).map(drop),
        |cx, it| cx.on_batch_end(once(it)),
        |cx, it| cx.on_idle(once(it)),
        #[cfg(unix)]
        |cx, it| {
            use std::{io::Write, os::unix::net::UnixStream};

            use corepost::mailbox::Readiness;
            let ((near, mut far), mut answer) = (UnixStream::pair()?, once(it));
            let near = Arc::new(near);
            cx.watch(near.clone(), Readiness::Readable, move |total, cx| {
                cx.unwatch(&near, Readiness::Readable);
                answer(total, cx);
            })?;
            Ok(far.write_all(&[0])?)
        },
        |_, it| Ok(thread::Builder::new().spawn(|| it.answer(Ok(()))).map(drop)?),
    ];
    for &keep in ways {
        let work = async move |_, peer: Peer| {
            let (promise, reply) = peer.promise()?;
            peer.post_async(move |_, cx| keep(cx, promise)).await?;
            reply.await?;
            Ok(peer.post_async(count).await?)
        };
        assert_eq!(Pair::new().stop_before(work).unwrap(), 1);
    }
}

#[test]
fn outsiders_are_refused_even_those_that_were_blocked() {
    let (pair, (release, released)) = (Pair::new(), channel::<()>());
    let to_a = pair.senders[0].clone();
    let mut feed = to_a.feed(1, |_, _, _: &[u8]| ()).unwrap();
    let (busy, is_busy) = channel();
    to_a.post(move |_, _| (busy.send(()).unwrap(), released.recv().unwrap_or(())).1).unwrap();
    to_a.post(count).unwrap();
    let running = pair.start();
    is_busy.recv().unwrap();
    feed.push(1).unwrap();
    thread::scope(|scope| {
        let blocked = [
            scope.spawn(|| to_a.post(count).unwrap_err().kind),
            scope.spawn(|| to_a.call(count, PATIENCE).unwrap_err().kind()),
            scope.spawn(|| feed.push(2).unwrap_err().kind),
        ];
        let total = running.stop_and(|_| {
            assert_eq!(blocked.map(|thread| thread.join().unwrap()), [ErrorKind::Closed; 3]);
            assert_error(to_a.feed(1, |_, _, _: &[u8]| ()), ErrorKind::Closed, "");
            drop(release);
        });
        assert_eq!(total.unwrap(), 1);
    });
}

#[test]
fn a_default_action_a_periodic_timer_and_an_endless_future_do_not_keep_it_waiting() {
    let mut mailbox = mailbox::<()>().adopt();
    mailbox.schedule(Timer::after(Duration::ZERO).every(PATIENCE), |_, _| ()).unwrap();
    mailbox.spawn(|_| std::future::pending::<()>()).unwrap();
    let invokable = MailboxTask::new(mailbox.disown(), ()).with_action(|_, _| Ok(()));
    stop_together(&[Task::spawn(TaskOptions::default(), invokable).unwrap()], PATIENCE).unwrap();
}

#[test]
fn the_failure_of_a_member_is_the_answer_and_the_others_hear_closed() {
    let (report, reports) = channel();
    let work = async move |_, peer: Peer| {
        peer.post_async(|_, _| Err(Error::failed("bad mail"))).await?;
        report.send(peer.call_async(count).await).map_err(Error::failed)
    };
    assert_error(Pair::new().stop_before(work), ErrorKind::Failed, "bad mail");
    assert_error(reports.recv().unwrap(), ErrorKind::Closed, "");
}

#[test]
fn a_cancel_takes_a_member_out_with_its_open_promises() {
    let running = Pair::new().start();
    let _open = running.senders[1].promise::<()>().unwrap();
    assert_error(running.stop_and(|it| it.tasks[1].cancel()), ErrorKind::Cancelled, "");
    running.tasks[0].join(Duration::ZERO).unwrap();
}

#[test]
fn a_chain_is_served_until_it_has_ended() {
    let (mut running, (release, released)) = (Pair::new().start(), channel::<()>());
    let (inlet, chain) = Chain::inlet::<u8>("in", &InletOptions::default()).unwrap();
    let to_b = running.senders[1].clone();
    let sink = move |_: u8| {
        let _ = released.recv();
        to_b.call(count, PATIENCE)
    };
    (0..20).for_each(|n| inlet.push(n).unwrap());
    running.tasks.insert(
        0,
        Task::spawn(TaskOptions::named("chain"), chain.sink(sink).build().unwrap()).unwrap(),
    );
    assert_eq!(running.stop_and(|_| drop(release)).unwrap(), 20);
}

#[test]
fn a_list_may_be_empty_or_name_a_task_twice_or_one_that_has_ended() {
    stop_together(&[], Duration::ZERO).unwrap();
    let pair = Pair::new();
    post_rally(&pair.senders[0], pair.senders[1].clone(), 100).unwrap();
    let Running { tasks, count, .. } = pair.start();
    stop_together(&[&tasks[..], &tasks[..]].concat(), PATIENCE).unwrap();
    assert_eq!(count.load(SeqCst), 100);
    stop_together(&tasks, PATIENCE).unwrap();
}

#[test]
fn a_timeout_names_the_busy_task_and_leaves_it_with_a_plain_stop() {
    let Running { tasks, senders, .. } = Pair::new().start();
    tasks[0].stop();
    tasks[0].join(PATIENCE).unwrap();
    let _open = senders[1].promise::<()>().unwrap();
    assert_error(stop_together(&tasks, Duration::from_millis(5)), ErrorKind::TimedOut, "[\"b\"]");
    tasks[1].join(PATIENCE).unwrap();
}

#[test]
fn a_member_cannot_stop_its_own_group() {
    let Running { tasks, senders, .. } = Pair::new().start();
    let own = tasks.clone();
    let inside = senders[1].call(move |_, _| stop_together(&own, PATIENCE), PATIENCE).unwrap();
    assert_error(inside, ErrorKind::WrongThread, "\"b\"");
    senders[0].call(count, PATIENCE).unwrap();
    stop_together(&tasks, PATIENCE).unwrap();
}

#[test]
fn a_task_that_attaches_after_the_stop_has_begun_joins_the_group() {
    let (Pair { mailboxes, senders }, count) = (Pair::new(), Count::default());
    post_rally(&senders[0], senders[1].clone(), 100).unwrap();
    let start = |mailbox: Mailbox<Count>, is_late: bool| {
        let (mailbox, mut count) = (mailbox.disown(), count.clone());
        if !is_late {
            return Task::spawn(TaskOptions::default(), MailboxTask::new(mailbox, count)).unwrap();
        }
        let body = from_fn(move |env| {
            while !env.is_stop_requested() {
                thread::yield_now();
            }
            let mut mailbox = mailbox.adopt();
            env.attach(mailbox.control().clone());
            let sender = mailbox.sender();
            let outsider = thread::spawn(move || sender.try_post(|_, _| ()).unwrap_err().kind);
            assert_eq!(outsider.join().unwrap(), ErrorKind::Closed);
            mailbox.run(&mut count).map(drop)
        });
        Task::spawn(TaskOptions::default(), body).unwrap()
    };
    let [a, b] = mailboxes;
    let [c, d] = Pair::new().mailboxes;
    post_rally(&c.sender(), d.sender(), 100).unwrap();
    // This one never has a mailbox, and outlasts the others' mail.
    let total = count.clone();
    let bare = from_fn(move |env| {
        while !env.is_stop_requested() || total.load(SeqCst) < 200 && !env.is_cancelled() {
            thread::yield_now();
        }
    });
    let bare = Task::spawn(TaskOptions::default(), bare).unwrap();
    let tasks = [bare, start(a, false), start(b, true), start(c, true), start(d, true)];
    let stopped = stop_together(&tasks, PATIENCE);
    tasks[0].cancel();
    assert_eq!((stopped.map_err(|it| it.to_string()), count.load(SeqCst)), (Ok(()), 200));
}
