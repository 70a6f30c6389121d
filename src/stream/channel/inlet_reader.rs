//! How a task reads its inlet: each record from the place that it was pushed into.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::entrance::Entrance;
use super::inlet_queue::QueueReader;
use super::input_port::{Next, Reader};
use super::meter::Gauge;
use crate::Result;
use crate::stream::chain::stage::Stage;
use crate::stream::chain::{ChainState, Cx};
use crate::stream::control::TaskHandle;
use crate::stream::record::{Data, Item, Run};

/// Pushes the records of `queue` into a chain by way of `N`.
pub fn inlet_reader<T: ?Sized + Data, N: Entrance<T>>(queue: QueueReader<T>) -> Box<dyn Reader> {
    Box::new(InletReader::<T, N>(queue, PhantomData))
}

struct InletReader<T: ?Sized + Data, N>(QueueReader<T>, PhantomData<fn(&mut N)>);

/// The records up to the next mark, starting with the one in hand.
struct Records<'a, T: ?Sized + Data> {
    queue: &'a mut QueueReader<T>,
    left: usize,
    /// The push in hand has been read.
    is_spent: bool,
    /// That of the last record that had one.
    position: Option<u64>,
}

impl<T: ?Sized + Data> Run<T> for Records<'_, T> {
    #[inline(always)]
    fn next(&mut self, timestamp: &mut i64, key_hash: &mut i32) -> Option<Item<'_, T>> {
        if self.left == 0 || self.is_spent && !self.queue.take() {
            return None;
        }
        let push = self.queue.in_hand()?;
        self.is_spent = push.marks[0].is_none();
        if !self.is_spent {
            return None;
        }
        self.left -= 1;
        if push.position.is_some() {
            self.position = push.position;
        }
        (*timestamp, *key_hash) = (push.timestamp, push.key_hash);
        T::take(&mut push.record)
    }
}

impl<T: ?Sized + Data, N: Entrance<T>> Reader for InletReader<T, N> {
    fn open(&mut self, task: &TaskHandle) {
        self.0.open(task);
    }

    fn stop(&mut self) {
        self.0.queue.close();
    }

    fn serve_blocked_pushers(&mut self) -> Option<Duration> {
        self.0.serve_blocked_pushers()
    }

    fn backlog(&self) -> u64 {
        self.0.backlog()
    }

    fn gauge(&self) -> Arc<dyn Gauge> {
        self.0.gauge()
    }

    fn peek(&mut self) -> Next {
        if self.0.in_hand().is_none() && !self.0.receive() {
            return if self.0.has_ended() { Next::End } else { Next::Nothing };
        }
        self.0.in_hand().and_then(|push| push.marks[0]).map_or(Next::Records, Next::Mark)
    }

    fn skip_mark(&mut self) -> bool {
        let marks = &mut self.0.in_hand().expect("`peek` has found a mark").marks;
        *marks = [marks[1], None];
        let is_used_up = marks[0].is_none();
        if is_used_up {
            self.0.let_go();
        }
        is_used_up
    }

    fn push_records(
        &mut self,
        budget: usize,
        stages: &mut dyn Stage,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<(usize, bool)> {
        let mut run =
            Records { queue: &mut self.0, left: budget, is_spent: false, position: chain.position };
        let pushed = N::push_all(stages.downcast(), &mut run, chain, cx);
        chain.position = run.position;
        if run.is_spent {
            run.queue.let_go();
        }
        pushed.map(|()| (budget - run.left, run.is_spent))
    }
}
