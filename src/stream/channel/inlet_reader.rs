//! How a task reads its inlet: each record from the place that it was pushed into.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::entrance::Entrance;
use super::inlet_queue::QueueReader;
use super::input_port::{Next, Reader};
use super::meter::Gauge;
use super::pushed::{self, MARKS};
use crate::Result;
use crate::stream::chain::stage::Stage;
use crate::stream::chain::{ChainState, Cx};
use crate::stream::control::TaskHandle;
use crate::stream::record::{Data, Item, Run};

/// Pushes the records of `queue` into a chain by way of `N`.
pub fn inlet_reader<T: ?Sized + Data, N: Entrance<T>>(queue: QueueReader<T>) -> Box<dyn Reader> {
    let records = Records { queue, left: 0, is_spent: false, position: None };
    Box::new(InletReader::<T, N>(records, PhantomData))
}

struct InletReader<T: ?Sized + Data, N>(Records<T>, PhantomData<fn(&mut N)>);

/// The records up to the next mark, starting with the one in hand.
pub struct Records<T: ?Sized + Data> {
    queue: QueueReader<T>,
    left: usize,
    /// The push in hand has been read.
    is_spent: bool,
    /// That of the last record that had one.
    position: Option<u64>,
}

impl<T: ?Sized + Data> Run<T> for Records<T> {
    #[inline(always)]
    fn next(&mut self, timestamp: &mut i64, key_hash: &mut i32) -> Option<Item<'_, T>> {
        if self.left == 0 || self.is_spent && !self.queue.take() {
            return None;
        }
        let (note, push) = self.queue.in_hand()?;
        self.is_spent = pushed::kind(note) != MARKS;
        if !self.is_spent {
            return None;
        }
        self.left -= 1;
        (*timestamp, *key_hash) = pushed::read_meta(note, &mut self.position);
        pushed::bytes(note).and_then(T::from_bytes).or_else(|| T::take(&mut push.record))
    }
}

impl<T: ?Sized + Data> Records<T> {
    /// See [`lend_bytes`](super::lend_bytes).
    #[inline(never)]
    pub fn lend_bytes(&mut self, mut each: impl FnMut(&[u8], i64, i32) -> bool) {
        let may_go_on = self.is_spent && self.queue.note().and_then(pushed::bytes).is_some();
        while may_go_on
            && self.left > 0
            && self.queue.go_on()
            && let Some(note) = self.queue.note()
        {
            let Some(bytes) = pushed::bytes(note) else {
                self.is_spent = self.queue.has_failed_push();
                break;
            };
            self.left -= 1;
            let (timestamp, key_hash) = pushed::read_meta(note, &mut self.position);
            if !each(bytes, timestamp, key_hash) {
                break;
            }
        }
    }
}

impl<T: ?Sized + Data, N: Entrance<T>> Reader for InletReader<T, N> {
    fn open(&mut self, task: &TaskHandle) {
        self.0.queue.open(task);
    }

    fn stop(&mut self) {
        self.0.queue.queue.close();
    }

    fn serve_blocked_pushers(&mut self) -> Option<Duration> {
        self.0.queue.serve_blocked_pushers()
    }

    fn backlog(&self) -> u64 {
        self.0.queue.backlog()
    }

    fn gauge(&self) -> Arc<dyn Gauge> {
        self.0.queue.gauge()
    }

    fn peek(&mut self) -> Next {
        let queue = &mut self.0.queue;
        if queue.note().is_none() && !queue.receive() {
            return if queue.has_ended() { Next::End } else { Next::Nothing };
        }
        let marks = queue.in_hand().filter(|(note, _)| pushed::kind(note) == MARKS);
        marks.and_then(|(_, push)| push.marks[0]).map_or(Next::Records, Next::Mark)
    }

    fn skip_mark(&mut self) -> bool {
        let marks = &mut self.0.queue.in_hand().expect("`peek` has found a mark").1.marks;
        *marks = [marks[1], None];
        let is_used_up = marks[0].is_none();
        if is_used_up {
            self.0.queue.let_go();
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
        let run = &mut self.0;
        (run.left, run.is_spent, run.position) = (budget, false, chain.position);
        let pushed = N::push_all(stages.downcast(), run, chain, cx);
        run.queue.announce_room();
        chain.position = run.position;
        if run.is_spent {
            run.queue.let_go();
        }
        pushed.map(|()| (budget - run.left, run.is_spent))
    }
}
