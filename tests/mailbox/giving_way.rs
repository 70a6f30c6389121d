//! A future whose awaits all succeed does not keep its mailbox's thread.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use corepost::Result;
use corepost::mailbox::*;

use crate::support::*;

const ROUNDS: u32 = 1000;
const ROOM: usize = 4 * ROUNDS as usize;

/// Awaits `$wait` in a loop, during which urgent mail, a timer and a close become due in turn.
macro_rules! assert_gives_way {
    ($wait:expr) => {{
        let (clock, mut own) = ManualClock::drive(options(&[1, 1]));
        let (urgent, control) = (sender(&own, URGENT), own.control().clone());
        own.schedule(Timer::after(seconds(1)), note(2)).unwrap();
        own.spawn(async move |local| -> Result<()> {
            for round in 0..ROUNDS {
                match round {
                    0 => urgent.try_post(note(1))?,
                    100 => clock.set(1),
                    200 => control.close(),
                    _ => {}
                }
                $wait;
                local.with(|log, _| log.push(0))?;
            }
            Ok(())
        })
        .unwrap();
        let mut log = Log::new();
        assert_eq!(own.run(&mut log).unwrap(), Exit::Closed);
        let place = |id| log.iter().position(|it| *it == id).unwrap_or(usize::MAX);
        assert!(place(1) < 40 && place(2) < 140 && log.len() < 240, "{log:?}");
    }};
}

#[test]
fn posts_and_waits_for_room() {
    let peer = mailbox(&[ROOM]);
    let to = peer.sender();
    assert_gives_way!(to.post_async(note(0)).await?);
    let to = peer.sender();
    assert_gives_way!(to.room().await?);
}

#[test]
fn pushes_and_waits_for_a_feeds_room() {
    let peer = mailbox(&[1]);
    let values = || peer.sender().feed::<u32, _>(ROOM, |_, _, _| ()).unwrap();
    let (mut first, second) = (values(), values());
    assert_gives_way!(first.push_async(1).await?);
    assert_gives_way!(second.room(1).await?);
    let mut records = peer.sender().byte_feed(16 * ROOM, |_, _, _| ()).unwrap();
    assert_gives_way!(records.push_async(b"a").await?);
}

#[test]
fn replies_and_flushes_that_are_complete_already() {
    let other = mailbox(&[1]);
    let to = other.sender();
    assert_gives_way!({
        let (promise, reply) = to.promise().unwrap();
        promise.answer(Ok(()));
        reply.await?
    });
    let control = other.control().clone();
    let peer = serve("peer", other);
    assert_gives_way!({
        let flushed = control.flush_async();
        // Once its own mailbox is closed, a wait that has to sleep is cancelled.
        if let Err(error) = control.flush(FOREVER) {
            assert_eq!(error.kind(), corepost::ErrorKind::Cancelled);
        }
        flushed.await?
    });
    stop(&peer);
}

#[test]
fn the_first_of_two_waits() {
    let peer = mailbox(&[1]);
    let to = peer.sender();
    assert_gives_way!({
        let (mut one, mut other) = (pin!(to.room()), pin!(to.room()));
        poll_fn(|task| match one.as_mut().poll(task) {
            Poll::Pending => other.as_mut().poll(task),
            ready => ready,
        })
        .await?
    });
}

#[test]
fn every_post_arrives_in_order_even_if_the_future_blocks_on_it() {
    let (mut own, mut peer) = (mailbox(&[1]), mailbox(&[ROOM]));
    let to = peer.sender();
    own.spawn(async move |_| -> Result<()> {
        for id in 0..ROUNDS {
            let post = to.post_async(note(id));
            if id % 100 < 50 { post.await? } else { block_on(post)? }
        }
        Ok(())
    })
    .unwrap();
    run_waiting(&mut own);
    assert_eq!(run_waiting(&mut peer), Log::from_iter(0..ROUNDS));
}

#[test]
fn a_callback_that_renews_itself() {
    fn renew(log: &mut Log, cx: &mut Context<Log>, (): ()) -> Result<()> {
        log.push(0);
        match log.len() {
            1 => sender(cx, URGENT).try_post(note(1))?,
            100.. if !log.contains(&3) => {
                log.push(3);
                cx.schedule(Timer::after(NOW), note(2))?;
            }
            200.. => cx.control().close(),
            _ => {}
        }
        assert!(log.len() < 240, "{log:?}");
        cx.when(async {}, renew).map(drop)
    }
    let (mut own, mut log) = (mailbox(&[1, 1]), Log::new());
    own.when(async {}, renew).unwrap();
    assert_eq!(own.run(&mut log).unwrap(), Exit::Closed);
    assert!(log[..40].contains(&1) && log[100..140].contains(&2), "{log:?}");
}
