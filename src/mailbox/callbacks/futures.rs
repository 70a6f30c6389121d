//! Futures that the owner runs between mails. Each is a signal, which its waker raises.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{self, Poll, Wake, Waker};

use super::context::Context;
use super::local::Local;
use super::mail::State;
use crate::error::on_drop;
use crate::mailbox::Signal;
use crate::os::try_box;
use crate::wait::begin_turn;
use crate::{Outcome, Result};

/// Raises the signal that polls a future.
#[derive(Default)]
struct Alarm(OnceLock<Signal>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.get().map(Signal::raise);
    }
}

impl<S: State + ?Sized> Context<S> {
    /// Calls `then` on this thread with the output of `future`, such as a [`Reply`](crate::mailbox::Reply) or
    /// a wait for [room](crate::mailbox::Sender::room). Like a signal, it needs no room in this mailbox.
    ///
    /// Both are dropped if the mailbox closes first, or the result is [unregistered](Signal::unregister).
    ///
    /// # Errors
    /// `Closed`; `OutOfMemory`.
    pub fn when<F: Future + Send + 'static, R: Outcome>(
        &mut self,
        future: F,
        then: impl FnOnce(&mut S::Target<'_>, &mut Context<S>, F::Output) -> R + Send + 'static,
    ) -> Result<Signal> {
        self.when_at(0, future, then)
    }

    /// Runs the future that `start` returns on this thread, between mails. It reaches the state
    /// through its [`Local`], and its error is treated as a mail's. It is dropped as for
    /// [`when`](Self::when). It gives way to other work after every 32 of this library's awaits, even if
    /// none has to wait.
    ///
    /// ```
    /// use corepost::mailbox::{Mailbox, MailboxOptions, Unowned};
    /// use corepost::task::{MailboxTask, Task, TaskOptions};
    ///
    /// let prices = Unowned::<u64>::new(&MailboxOptions::default())?;
    /// let to_prices = prices.sender();
    /// let task = Task::spawn(TaskOptions::named("prices"), MailboxTask::new(prices, 7))?;
    ///
    /// let mut mailbox = Mailbox::<u64>::new(&MailboxOptions::default())?;
    /// mailbox.spawn(async move |local| {
    ///     let price = to_prices.call_async(|price, _| *price).await?;
    ///     local.with(|total, cx| {
    ///         *total += price;
    ///         cx.finish();
    ///     })
    /// })?;
    /// let mut total = 0;
    /// mailbox.run(&mut total)?;
    /// assert_eq!(total, 7);
    /// # task.stop();
    /// # task.join(std::time::Duration::MAX)?;
    /// # Ok::<(), corepost::Error>(())
    /// ```
    pub fn spawn<F>(&mut self, start: impl FnOnce(Local<S>) -> F) -> Result<Signal>
    where
        F: Future<Output: Outcome> + Send + 'static,
    {
        self.when(start(Local::of(self)), |_, _, outcome| outcome)
    }

    pub(crate) fn when_at<F: Future + Send + 'static, R: Outcome>(
        &mut self,
        floor: u16,
        future: F,
        then: impl FnOnce(&mut S::Target<'_>, &mut Context<S>, F::Output) -> R + Send + 'static,
    ) -> Result<Signal> {
        let alarm = Arc::new(Alarm::default());
        let waker = Waker::from(Arc::clone(&alarm));
        let future: Pin<Box<F>> = Box::into_pin(try_box(future)?);
        let registered = Arc::clone(&alarm);
        // Unregisters the signal once its future is over, even by a panic.
        let registration = on_drop(move || _ = registered.0.get().map(Signal::unregister));
        let mut waiting = Some((future, then, registration));
        let signal = self.try_signal(floor, move |state, cx| {
            let Some((mut future, then, registration)) = waiting.take() else { return Ok(()) };
            let poll = || {
                let _turn = begin_turn();
                future.as_mut().poll(&mut task::Context::from_waker(&waker))
            };
            match Local::lend(state, cx, poll) {
                Poll::Ready(output) => {
                    drop(future);
                    then(state, cx, output).into_result()
                }
                Poll::Pending => {
                    waiting = Some((future, then, registration));
                    Ok(())
                }
            }
        })?;
        alarm.0.get_or_init(|| signal.clone()).raise();
        Ok(signal)
    }
}
