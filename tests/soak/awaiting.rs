//! The ways to post that are futures, some of which are dropped half-way.

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Context, Sender, State, Timer};

use crate::book::{self, Id};
use crate::producer::Producer;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Awaits `future`. With a timeout it polls only once, so it may drop a future that has been woken.
pub fn await_for<T>(timeout: Duration, future: impl Future<Output = T>) -> Result<T, ErrorKind> {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            Poll::Ready(output) => return Ok(output),
            Poll::Pending if timeout == Duration::MAX => thread::park(),
            Poll::Pending => {
                thread::park_timeout(timeout);
                return Err(ErrorKind::TimedOut);
            }
        }
    }
}

impl Producer {
    pub fn post_async<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        self.offer(|token, timeout| {
            let post = to.post_async(move |_, _| token.run());
            await_for(timeout, post)?.map_err(|refused| refused.kind)
        })
    }

    pub fn call_async<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        let (token, timeout) = (self.token(), self.timeout());
        let id = token.id;
        let answer = await_for(timeout, to.call_async(move |_, _| (token.run(), id).1));
        let answer = answer.and_then(|answer| answer.map_err(|error| error.kind()));
        assert_eq!(answer.inspect_err(|_| self.in_doubt.push(id))?, id);
        self.accept(id);
        Ok(())
    }

    pub fn flush_async<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        await_for(self.timeout(), to.control().flush_async())?.map_err(|error| error.kind())?;
        self.after.into_iter().flatten().for_each(book::expect_run);
        Ok(())
    }

    /// Posts a promise, which its mail drops, answers, or leaves to a future or a timer.
    pub fn promise<S: State + ?Sized>(&mut self, to: &Sender<S>) -> Result<(), ErrorKind> {
        let (way, (promise, reply)) = (self.random.u8(..4), to.promise::<Id>().unwrap());
        self.offer(|token, timeout| {
            let mail = move |_: &mut S::Target<'_>, cx: &mut Context<S>| {
                let (id, mut promise) = (token.id, Some(promise));
                let mut answer = move || promise.take().unwrap().answer(Ok(id));
                token.run();
                match way {
                    0 => {}
                    1 => answer(),
                    2 => drop(cx.spawn(async move |_| answer())?),
                    _ => _ = cx.schedule(Timer::after(Duration::ZERO), move |_, _| answer())?,
                }
                Ok(())
            };
            to.post_timeout(mail, timeout).map_err(|refused| refused.kind)
        })?;
        match await_for(self.timeout(), reply)?.map_err(|error| error.kind()) {
            Err(ErrorKind::Closed) if way == 0 => {}
            answer => assert!(way != 0 && Some(answer?) == self.after[0]),
        }
        Ok(())
    }
}
