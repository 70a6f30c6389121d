//! Mail for one operator.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Cx, Operator, Operators, Output, Scope};
use crate::mailbox::{Function, Handler, Payload, Sender};
use crate::{Outcome, Refused, Result};

/// Posts mail to one operator, from any thread. The mail reaches its state without a lock.
///
/// ```
/// # use corepost::stream::{Chain, InletOptions, Operator, Output};
/// # use corepost::task::{Task, TaskOptions};
/// # use std::time::Duration;
/// struct Limit(u64);
/// # impl Operator for Limit {
/// #     type In = u64;
/// #     type Out = u64;
/// #     fn process(&mut self, n: u64, out: &mut Output<u64>) -> corepost::Result<()> {
/// #         out.emit(n.min(self.0))
/// #     }
/// # }
///
/// let (inlet, chain) = Chain::inlet::<u64>("numbers", &InletOptions::default())?;
/// let mut stream = chain.operator("limit", Limit(10)).build()?;
/// let limit = stream.operator::<Limit>("limit")?;
/// let task = Task::spawn(TaskOptions::named("numbers"), stream)?;
///
/// limit.post(|limit, _| limit.0 = 20)?;
/// assert_eq!(limit.call(|limit, _| limit.0, Duration::MAX)?, 20);
/// inlet.end();
/// task.join(Duration::MAX)?;
/// # Ok::<(), corepost::Error>(())
/// ```
pub struct OperatorSender<O> {
    sender: Sender<Operators>,
    operator: PhantomData<fn(&mut O)>,
}

impl<O: Operator> OperatorSender<O> {
    pub(crate) fn new(sender: Sender<Operators>) -> Self {
        Self { sender, operator: PhantomData }
    }

    /// A sender to the same operator in another class.
    pub fn with_class(&self, class: usize) -> Result<Self> {
        self.sender.with_class(class).map(Self::new)
    }

    /// The mailbox's own sender, at the operator's floor: for bytes, batches and reservations.
    pub fn mailbox(&self) -> &Sender<Operators> {
        &self.sender
    }

    /// Posts `mail`, waiting for room. If it returns an error, the task fails.
    pub fn post<F, R: Outcome>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut O, &mut Output<O::Out>) -> R + Send + 'static,
    {
        self.post_timeout(mail, Duration::MAX)
    }

    /// Posts `mail` if there is room now.
    pub fn try_post<F, R: Outcome>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut O, &mut Output<O::Out>) -> R + Send + 'static,
    {
        self.post_timeout(mail, Duration::ZERO)
    }

    /// Posts `mail`, waiting for room for at most `timeout`.
    pub fn post_timeout<F, R: Outcome>(&self, mail: F, timeout: Duration) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut O, &mut Output<O::Out>) -> R + Send + 'static,
    {
        let mail = Addressed::<O, F>(mail, PhantomData);
        self.sender.post_bytes(mail, &[], timeout).map_err(|refused| refused.map(|mail| mail.0))
    }

    /// Runs `question` on the operator and waits for its answer.
    pub fn call<A: Send + 'static>(
        &self,
        question: impl FnOnce(&mut O, &mut Output<O::Out>) -> A + Send + 'static,
        timeout: Duration,
    ) -> Result<A> {
        self.sender.call(self.addressed(question), timeout)?
    }

    /// As [`Sender::post_async`].
    pub async fn post_async<F, R: Outcome>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut O, &mut Output<O::Out>) -> R + Send + 'static,
    {
        let posted = self.sender.post_handler_async(Addressed::<O, F>(mail, PhantomData)).await;
        posted.map_err(|refused| refused.map(|mail| mail.0))
    }

    /// As [`Sender::call_async`].
    pub async fn call_async<A: Send + 'static>(
        &self,
        question: impl FnOnce(&mut O, &mut Output<O::Out>) -> A + Send + 'static,
    ) -> Result<A> {
        self.sender.call_async(self.addressed(question)).await?
    }

    fn addressed<A, F: FnOnce(&mut O, &mut Output<O::Out>) -> A>(
        &self,
        question: F,
    ) -> impl FnOnce(&mut Scope<'_>, &mut Cx) -> Result<A> + use<O, A, F> {
        let floor = self.sender.floor();
        move |scope, cx| {
            let mut answer = None;
            scope.enter(cx, floor, |operator, out| answer = Some(question(operator, out)))?;
            Ok(answer.expect("`enter` runs the mail or fails"))
        }
    }
}

impl<O> Clone for OperatorSender<O> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), operator: PhantomData }
    }
}

/// A closure for the operator that the mail's floor names.
struct Addressed<O, F>(F, PhantomData<fn(&mut O)>);

impl<O: Operator, R: Outcome, F> Handler<Operators> for Addressed<O, F>
where
    F: FnOnce(&mut O, &mut Output<O::Out>) -> R + Send + 'static,
{
    fn run(self, scope: &mut Scope<'_>, cx: &mut Cx, payload: Payload<'_>) -> Result<()> {
        scope.enter(cx, payload.floor, self.0)
    }

    fn function(&self) -> Function {
        Function::of::<F>()
    }
}
