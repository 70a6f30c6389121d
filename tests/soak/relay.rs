//! Mail that peer tasks pass on to each other, from futures, before it counts as run.

use std::sync::Arc;

use corepost::mailbox::{Context, Sender};
use corepost::{ErrorKind, Result};
use fastrand::Rng;

use crate::book::Token;
use crate::producer::{Producer, Target};

#[derive(Clone)]
pub struct Relay(pub Arc<[Sender<()>]>);

/// A token on its way. Whatever drops it early releases it, which a group stop must not.
struct Trip {
    token: Token,
    relay: Relay,
    random: Rng,
}

impl Target for Relay {
    fn post(&self, producer: &mut Producer) -> Result<(), ErrorKind> {
        let (random, first) = (producer.random.fork(), producer.random.usize(..self.0.len()));
        producer.offer(|mut token, timeout| {
            // One trip may overtake another.
            token.after = [None; 2];
            let trip = Trip { token, relay: self.clone(), random };
            self.0[first].post_timeout(|_, cx| trip.arrive(cx), timeout).map_err(|it| it.kind)
        })
    }
}

impl Trip {
    fn arrive(mut self, cx: &mut Context<()>) -> Result<()> {
        if self.random.bool() {
            self.token.run();
            return Ok(());
        }
        cx.when(self.leave(), |_, cx, back| match back {
            Ok(Some(trip)) => trip.arrive(cx),
            Err(error) if error.kind() != ErrorKind::Closed => Err(error),
            _ => Ok(()),
        })
        .map(drop)
    }

    /// Goes to some peer, which may be this one. It comes back if it went as a question.
    async fn leave(mut self) -> Result<Option<Self>> {
        let to = self.relay.0[self.random.usize(..self.relay.0.len())].clone();
        match self.random.u8(..16) {
            0 => {
                let mut trip = Some(self);
                let handler = move |_: &mut (), cx: &mut Context<()>, last: &[bool]| {
                    trip.take_if(|_| last[0]).map_or(Ok(()), |trip| trip.arrive(cx))
                };
                let mut feed = to.feed(1, handler)?;
                feed.push_async(false).await?;
                feed.push_async(true).await?;
                Ok(None)
            }
            1 => to.control().flush_async().await.map(|()| Some(self)),
            2..5 => {
                let (promise, reply) = to.promise()?;
                to.post_async(|_, cx| cx.spawn(async |_| promise.answer(Ok(self))).map(drop))
                    .await?;
                reply.await.map(Some)
            }
            5..10 => to.call_async(|_, _| Some(self)).await,
            _ => Ok(to.post_async(|_, cx| self.arrive(cx)).await.map(|()| None)?),
        }
    }
}
