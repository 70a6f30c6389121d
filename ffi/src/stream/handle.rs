//! The chain handle: a draft that grows, then a stream task, and perhaps one that the host drives.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;

use corepost::internal::Owner;
use corepost::mailbox::{MailboxOptions, Sender};
use corepost::stream::{
    Boxed, Chain, HostedTask, MAX_OPERATORS, Operators, Prefix, Raw, StreamTask, TaskHandle,
};
use corepost::{Error, ErrorKind, Result};

use super::broadcast::with_broadcast_apart;
use super::keyed::KeyedPart;
use super::node::CallFrame;
use super::operator::{COperator, corepost_operator};
use crate::arguments::{invalid, required, wrong_state};
use crate::callback::corepost_release_fn;
use crate::context::corepost_context;
use crate::status::spend_message;

/// The most operators in one chain. An inlet counts as one, and windows or a join as two.
pub const COREPOST_MAX_OPERATORS: usize = 256;
const _: () = assert!(COREPOST_MAX_OPERATORS == MAX_OPERATORS);

/// Operators that call each other directly on one thread, with the mailbox that runs between records.
///
/// Stages can be added until the chain is *built*, which any call but an `add` does. That allocates
/// the mailbox; if it answers OUT_OF_MEMORY, the chain can only be freed. Then spawn it, run it, add it
/// to a job, or start it and drive it yourself. It has one caller at a time, and an owner once it is
/// started. None of its functions may be called from its own callbacks.
pub struct corepost_chain {
    /// The thread that has started it, or that is in a call on it.
    owner: Owner,
    inner: RefCell<ChainContents>,
}

#[derive(Default)]
pub(crate) struct ChainContents {
    pub phase: ChainPhase,
    /// The floor of each named C operator, and the names of the library's with none.
    pub names: Vec<(String, Option<u16>)>,
    /// Keeps the operators' states until the handle goes, even if the task ends first.
    pub states: Vec<Arc<dyn Send + Sync>>,
    /// Whether an operator has a `snapshot` callback.
    pub has_saver: bool,
    built: Option<(Sender<Operators>, TaskHandle)>,
}

#[derive(Default)]
pub(crate) enum ChainPhase {
    Draft(Draft),
    Built(StreamTask),
    Started(HostedTask),
    #[default]
    Gone,
}

pub(crate) struct Draft {
    /// Absent only while it grows.
    chain: Option<Chain<Boxed<Raw>>>,
    frame: Arc<CallFrame>,
    length: u16,
    /// The last operator, if it is one that can call the next directly.
    pub last: Option<Arc<corepost_context>>,
    ending: Option<Ending>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Ending {
    Sink,
    Outputs,
}

impl Draft {
    /// Appends `count` operators that are not C's.
    pub fn grow<P: Prefix<Out = Raw>>(
        &mut self,
        count: u16,
        add: impl FnOnce(Chain<Boxed<Raw>>) -> Chain<P>,
    ) {
        self.change(|chain| add(chain).boxed());
        (self.length, self.last) = (self.length + count, None);
    }

    pub fn change(&mut self, change: impl FnOnce(Chain<Boxed<Raw>>) -> Chain<Boxed<Raw>>) {
        self.chain = self.chain.take().map(change);
    }

    fn build(mut self) -> Result<StreamTask> {
        let chain = self.chain.take().ok_or(ErrorKind::WrongState)?;
        if self.ending == Some(Ending::Outputs) {
            chain.build_with_outputs()
        } else {
            chain.build()
        }
    }
}

impl ChainContents {
    pub fn unbuilt(&mut self) -> Result<&mut Draft> {
        match &mut self.phase {
            ChainPhase::Draft(draft) => Ok(draft),
            _ => Err(wrong_state("the chain has been built, and takes no more stages")),
        }
    }

    /// The draft, if it has room for `count` more operators.
    pub fn draft(&mut self, count: u16) -> Result<&mut Draft> {
        match self.unbuilt()? {
            draft if usize::from(draft.length + count) > MAX_OPERATORS => {
                Err(invalid(format!("a chain has at most {MAX_OPERATORS} operators")))
            }
            draft if draft.ending.is_none() => Ok(draft),
            _ => Err(wrong_state("the chain already ends in a sink or in outputs")),
        }
    }

    pub fn check_unused(&self, name: &str) -> Result<()> {
        match self.names.iter().any(|(taken, _)| taken == name) {
            true => Err(invalid(format!("the name {name:?} is used twice"))),
            false => Ok(()),
        }
    }

    /// Appends a C operator, takes its state over, and returns its context.
    pub fn add(
        &mut self,
        name: Option<&str>,
        operator: corepost_operator,
    ) -> Result<Arc<corepost_context>> {
        self.add_with(name, operator, None)
    }

    pub fn add_with(
        &mut self,
        name: Option<&str>,
        operator: corepost_operator,
        keyed: Option<KeyedPart>,
    ) -> Result<Arc<corepost_context>> {
        let process = required(operator.process, "process")?;
        let operator = with_broadcast_apart(operator);
        name.map_or(Ok(()), |name| self.check_unused(name))?;
        let (draft, release) = (self.draft(1)?, operator.release);
        let floor = draft.length + 1;
        let context = corepost_context::for_operator(operator, &draft.frame, floor, false, keyed);
        context.node().process_rest.set(process);
        context.node().state.accept(release);
        draft.last.take().inspect(|last| last.link_to(&context));
        let operator = COperator::<Raw>::new(Arc::clone(&context));
        draft.grow(1, |chain| match name {
            Some(name) => chain.operator(name, operator),
            None => chain.then(operator),
        });
        draft.last = Some(Arc::clone(&context));
        self.keep(name, &context);
        Ok(context)
    }

    /// Appends `count` of the library's operators, of which the last is `name` and lets C emit through
    /// the context that `prepare` gets. Takes the state over.
    pub fn add_own<P: Prefix<Out = Raw>, Add: FnOnce(Chain<Boxed<Raw>>) -> Chain<P>>(
        &mut self,
        name: &str,
        count: u16,
        state: *mut c_void,
        release: corepost_release_fn,
        prepare: impl FnOnce(&Arc<corepost_context>) -> Result<Add>,
    ) -> Result<()> {
        self.check_unused(name)?;
        let draft = self.draft(count)?;
        let (callbacks, floor) =
            (corepost_operator { state, ..Default::default() }, draft.length + count);
        let context = corepost_context::for_operator(callbacks, &draft.frame, floor, false, None);
        draft.grow(count, prepare(&context)?);
        context.node().state.accept(release);
        draft.last = Some(Arc::clone(&context));
        self.keep(Some(name), &context);
        Ok(())
    }

    /// Keeps the state of an operator that has joined the chain, and notes what it is.
    fn keep(&mut self, name: Option<&str>, context: &Arc<corepost_context>) {
        let node = context.node();
        self.has_saver |= node.callbacks.snapshot.is_some();
        self.states.push(context.clone());
        self.names.extend(name.map(|name| (name.to_owned(), node.mail_floor())));
    }

    pub fn end_in(&mut self, ending: Ending) -> Result<()> {
        self.draft(0).map(|draft| draft.ending = Some(ending))
    }

    /// Builds a draft, and returns the ways to reach the task.
    pub fn build(&mut self) -> Result<&(Sender<Operators>, TaskHandle)> {
        self.phase = match std::mem::take(&mut self.phase) {
            ChainPhase::Draft(draft) => {
                let task = draft.build()?;
                self.built = Some((task.sender(), task.handle()));
                ChainPhase::Built(task)
            }
            other => other,
        };
        self.built.as_ref().ok_or_else(|| wrong_state("the chain could not be built"))
    }

    /// The task, which no thread is driving.
    pub fn task(&mut self) -> Result<&mut StreamTask> {
        self.build()?;
        match &mut self.phase {
            ChainPhase::Built(task) => Ok(task),
            ChainPhase::Started(_) => Err(wrong_state("the chain has been started")),
            _ => Err(wrong_state("the chain has ended, or is named twice in this call")),
        }
    }

    pub fn take_task(&mut self) -> Result<StreamTask> {
        self.task()?;
        match std::mem::take(&mut self.phase) {
            ChainPhase::Built(task) => Ok(task),
            _ => unreachable!("`task` has found one"),
        }
    }
}

/// Lends the inside of a chain to one caller.
#[inline(always)]
pub(crate) fn with_chain<T>(
    chain: Option<&corepost_chain>,
    body: impl FnOnce(&mut ChainContents) -> Result<T>,
) -> Result<T> {
    let chain = required(chain, "chain")?;
    if !chain.owner.is_this_thread() && !chain.owner.claim() {
        chain.owner.check("chain")?;
    }
    let busy = |_| wrong_state("the chain is in use further up this thread's stack");
    let mut inner = chain.inner.try_borrow_mut().map_err(busy)?;
    spend_message();
    let result = Error::catch(|| body(&mut inner));
    if !matches!(inner.phase, ChainPhase::Started(_)) {
        drop(inner);
        chain.owner.release();
    }
    result
}

impl From<StreamTask> for corepost_chain {
    fn from(task: StreamTask) -> Self {
        let built = Some((task.sender(), task.handle()));
        let inner = ChainContents { phase: ChainPhase::Built(task), built, ..Default::default() };
        Self { owner: Owner::default(), inner: inner.into() }
    }
}

impl corepost_chain {
    /// `head` has the chain's first operator, if it starts with one. `name` is that operator's, and
    /// `source` is its context if it calls C.
    pub(super) fn new(
        head: Chain<impl Prefix<Out = Raw>>,
        options: MailboxOptions,
        name: Option<&str>,
        source: Option<Arc<corepost_context>>,
    ) -> Self {
        let mut inner = ChainContents::default();
        match &source {
            Some(source) => inner.keep(name, source),
            None => inner.names.extend(name.map(|name| (name.to_owned(), None))),
        }
        let frame = source.as_ref().map_or_else(CallFrame::new, |it| Arc::clone(&it.node().frame));
        let (chain, length) = (Some(head.mailbox(options).boxed()), name.is_some().into());
        inner.phase = ChainPhase::Draft(Draft { chain, frame, length, last: source, ending: None });
        Self { owner: Owner::default(), inner: inner.into() }
    }
}
