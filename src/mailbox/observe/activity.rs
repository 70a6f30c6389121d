//! What the owner is running, for a watchdog to read. A mailbox that is not watched notes nothing.
//!
//! One word says what runs, with a serial number that rises for each piece of work. A mail's function
//! lies beside it, and is written only while the word says that no mail runs: a sequence lock.

use crossbeam_utils::atomic::AtomicCell;

use crate::sync::unreported::{AtomicU64, AtomicUsize};
use crate::sync::{Ordering, fence};

/// A kind of work that a [`Watchdog`](crate::task::Watchdog) can find a task stuck in.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Work {
    /// A mail.
    Mail = 1,
    /// A slice of a feed.
    Feed,
    /// A signal, or the callback of a future or a descriptor.
    Signal,
    /// A timer of the mailbox, or a keyed one.
    Timer,
    /// A record, or one call of a source.
    Record,
    /// Any other callback: a default action, a hook, or one such as an operator's `snapshot`.
    Callback,
}

const WORKS: [Work; 6] =
    [Work::Mail, Work::Feed, Work::Signal, Work::Timer, Work::Record, Work::Callback];

/// What a mail calls.
#[derive(Clone, Copy)]
pub enum Function {
    /// Gives the name of a Rust type.
    Named(fn() -> &'static str),
    /// The address of a C function, which is not 0.
    At(usize),
}

impl Function {
    /// A Rust closure or handler.
    pub fn of<T: ?Sized>() -> Self {
        Self::Named(std::any::type_name::<T>)
    }
}

/// From the top: a serial number, the class in 8 bits, the work in 8 or 0 for none, and the floor in 16.
#[derive(Clone, Copy, Default)]
pub(crate) struct Doing(u64);

impl Doing {
    pub fn serial(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn work(self) -> Option<Work> {
        WORKS.get(usize::from((self.0 >> 16) as u8).wrapping_sub(1)).copied()
    }

    pub fn class(self) -> Option<usize> {
        matches!(self.work(), Some(Work::Mail | Work::Feed))
            .then_some((self.0 >> 24) as u8 as usize)
    }

    /// That of the operator that is running, or 0.
    pub fn floor(self) -> u16 {
        self.0 as u16
    }

    fn new(work: Work, class: usize, floor: u16) -> Self {
        Self((class as u64) << 24 | (work as u64) << 16 | u64::from(floor))
    }

    fn at(self, floor: u16) -> Self {
        Self(self.0 & !u64::from(u16::MAX) | u64::from(floor))
    }

    /// The same work as a new piece, whose age starts again.
    fn after(self, last: Self) -> Self {
        Self(u64::from(last.serial().wrapping_add(1)) << 32 | self.0 & u64::from(u32::MAX))
    }
}

/// What was running before, to go back to.
#[derive(Clone, Copy)]
pub(crate) struct Outer(Doing, Option<Function>);

#[derive(Default)]
pub(crate) struct Activity {
    doing: AtomicU64,
    /// Of the running mail's function, or 0 if `name` stands for it.
    address: AtomicUsize,
    name: AtomicCell<Option<fn() -> &'static str>>,
}

/// The owner's side.
impl Activity {
    #[inline]
    pub fn begin(&self, work: Work, class: usize, function: Option<Function>) -> Outer {
        let outer = self.own();
        self.replace(Outer(Doing::new(work, class, 0), function));
        outer
    }

    /// The owner is about to wait, which is no work.
    pub fn rest(&self) -> Outer {
        let outer = self.own();
        self.replace(Outer(Doing(0), None));
        outer
    }

    /// Goes on with other work, or with what was running before.
    #[inline]
    pub fn replace(&self, Outer(doing, function): Outer) {
        let last = self.doing();
        if let Some(function) = function {
            // Ordering: the fence pairs with the one in `read`, so a reader that sees any of the
            // new function also sees that the last work is over.
            self.doing.store(Doing(0).after(last).0, Ordering::Relaxed);
            fence(Ordering::Release);
            match function {
                Function::At(address) => self.address.store(address, Ordering::Relaxed),
                Function::Named(name) => {
                    self.address.store(0, Ordering::Relaxed);
                    self.name.store(Some(name));
                }
            }
        }
        self.set(doing.after(last));
    }

    /// An operator is called. A keyed timer is always new work, and anything else is unless it is part
    /// of a mail's, a signal's, a timer's or another operator's. Returns what to give
    /// [`leave_operator`](Self::leave_operator).
    #[inline]
    pub fn enter_operator(&self, floor: u16, work: Work) -> Doing {
        let outer = self.doing();
        let new = Doing::new(work, 0, floor).after(outer);
        self.set(match (work, outer.work()) {
            // A mail stays one, so that a yield in the timer keeps its function.
            (Work::Timer, Some(Work::Mail)) => outer.at(floor).after(outer),
            (Work::Timer, _) => new,
            // The library chose the length of the slice, so each value that goes on counts alone.
            (_, Some(Work::Feed)) => outer.at(floor).after(outer),
            (_, None | Some(Work::Callback)) if outer.floor() == 0 => new,
            _ => outer.at(floor),
        });
        outer
    }

    #[inline]
    pub fn leave_operator(&self, outer: Doing) {
        let inner = self.doing();
        let goes_on = outer.floor() != 0 && inner.serial() == outer.serial();
        self.set(if goes_on { outer } else { outer.after(inner) });
    }

    /// Says what the running mail calls, if its handler could not.
    pub fn name_mail(&self, function: Function) {
        self.replace(Outer(self.doing(), Some(function)));
    }

    /// A loop of the library's calls the host once more, so the age of the running work starts again.
    #[inline]
    pub fn begin_piece(&self) {
        let doing = self.doing();
        self.set(doing.after(doing));
    }

    #[inline]
    fn set(&self, doing: Doing) {
        // Ordering: pairs with the first load in `read`, and publishes the function.
        self.doing.store(doing.0, Ordering::Release);
    }

    #[inline]
    fn doing(&self) -> Doing {
        // Ordering: the owner's own write, or in `read` ordered by the fence.
        Doing(self.doing.load(Ordering::Relaxed))
    }

    #[inline]
    fn own(&self) -> Outer {
        let doing = self.doing();
        Outer(doing, self.function(doing))
    }
}

/// Any thread's side.
impl Activity {
    /// What is running, or nothing if that has just changed.
    pub fn read(&self) -> Option<(Doing, Option<Function>)> {
        // Ordering: pairs with `set`.
        let doing = Doing(self.doing.load(Ordering::Acquire));
        let function = self.function(doing);
        // Ordering: pairs with the fence in `replace`.
        fence(Ordering::Acquire);
        (doing.work().is_some() && self.doing().serial() == doing.serial())
            .then_some((doing, function))
    }

    fn function(&self, doing: Doing) -> Option<Function> {
        doing.work().filter(|&work| work == Work::Mail)?;
        // Ordering: the owner's own write, or checked by `read`.
        match self.address.load(Ordering::Relaxed) {
            0 => self.name.load().map(Function::Named),
            address => Some(Function::At(address)),
        }
    }
}

/// An [`Activity`] on its own, for a model.
#[cfg(corepost_loom)]
#[derive(Default)]
pub struct ModelActivity(Activity);

#[cfg(corepost_loom)]
impl ModelActivity {
    /// Runs `body` as a mail of this class and function.
    pub fn run_mail(&self, class: usize, address: usize, body: impl FnOnce()) {
        let outer = self.0.begin(Work::Mail, class, Some(Function::At(address)));
        body();
        self.0.replace(outer);
    }

    /// The class and function that a watchdog would report.
    pub fn read(&self) -> Option<(Option<usize>, Option<usize>)> {
        self.0.read().map(|(doing, function)| match function {
            Some(Function::At(address)) => (doing.class(), Some(address)),
            _ => (doing.class(), None),
        })
    }
}
