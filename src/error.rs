//! The one error type, and the boundary that turns a panic into it.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// The result of anything in corepost that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, in a form that a program can match on. Each kind is one status code in C.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[repr(usize)] // If an `Error` had padding, a `Result` would be copied in odd pieces, which stalls.
pub enum ErrorKind {
    /// There is no room now.
    #[error("full")]
    Full = 1, // That leaves zero for `Ok`, which is the cheapest to set and test.
    /// The other end takes nothing more.
    #[error("closed")]
    Closed,
    /// The timeout passed first.
    #[error("timed out")]
    TimedOut,
    /// The call would have to wait, under a `step` that never waits.
    #[error("would block")]
    WouldBlock,
    /// The task or job was cancelled.
    #[error("cancelled")]
    Cancelled,
    /// The mail or record is larger than its limit.
    #[error("too large")]
    TooLarge,
    /// An argument or option is out of range.
    #[error("invalid argument")]
    InvalidArgument,
    /// This thread may not make the call.
    #[error("wrong thread")]
    WrongThread,
    /// The call is not allowed at this point.
    #[error("wrong state")]
    WrongState,
    /// The allocator refused.
    #[error("out of memory")]
    OutOfMemory,
    /// The executor has too few free slots.
    #[error("no free slot")]
    NoFreeSlot,
    /// Nothing has that name or id.
    #[error("not found")]
    NotFound,
    /// The operating system refused.
    #[error("system error")]
    System,
    /// User code reported a failure.
    #[error("failed")]
    Failed,
    /// User code panicked.
    #[error("panicked")]
    Panicked,
    /// A stored checkpoint is truncated, corrupt, too new, or from another job.
    #[error("bad checkpoint")]
    BadCheckpoint,
    /// A checkpoint was not taken. The job carries on.
    #[error("checkpoint declined")]
    Declined,
    /// The wait would have closed a circle of threads that wait for each other with no deadline. On
    /// the thread that waited, the error or refusal names their tasks.
    #[error("deadlock")]
    Deadlock,
    /// This operating system has nothing that does it.
    #[error("unsupported")]
    Unsupported,
}

thread_local! {
    /// This thread's last deadlock. A refusal has no room for a cause, so the cause waits here.
    static DEADLOCK: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// An [`ErrorKind`] and, where there is more to say, its cause.
///
/// The text of a failure ends with the operator and the task that it came from.
///
/// Ordinary answers such as full, closed and timed out carry no cause and allocate nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    // One pointer wide, so that `Result<()>` is returned in registers.
    detail: Option<Arc<Detail>>,
}

#[derive(Debug)]
enum Detail {
    Cause(Cause),
    /// An error, and the words for where it happened.
    InOperator(Error, String),
    InTask(Error, String),
}

impl Error {
    /// An error of `kind` whose cause is a message or another error.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<Cause>) -> Self {
        Self { kind, detail: Some(Arc::new(Detail::Cause(cause.into()))) }
    }

    /// The failure of a mail, operator or invokable.
    pub fn failed(cause: impl Into<Cause>) -> Self {
        Self::new(ErrorKind::Failed, cause)
    }

    pub(crate) fn invalid(cause: impl Into<Cause>) -> Self {
        Self::new(ErrorKind::InvalidArgument, cause)
    }

    /// Makes `circle` the cause of this thread's next errors of the kind that it returns.
    pub(crate) fn explain_deadlock(circle: String) -> ErrorKind {
        let _ =
            DEADLOCK.try_with(|last| last.replace(Some(Self::new(ErrorKind::Deadlock, circle))));
        ErrorKind::Deadlock
    }

    #[cold]
    #[inline(never)]
    fn cause_of_deadlock() -> Option<Arc<Detail>> {
        DEADLOCK.try_with(|last| last.borrow().as_ref()?.detail.clone()).ok()?
    }

    /// Another's failure, as whoever waited for it hears it. `Cancelled` and `TimedOut` are wrapped
    /// in `Failed`, as from a wait those two are answers about the wait itself.
    pub(crate) fn for_waiter(self) -> Self {
        match self.kind {
            ErrorKind::Cancelled | ErrorKind::TimedOut => Self::failed(self),
            _ => self,
        }
    }

    /// What `reword` makes of it. The compiler sees that its kind stays, and so that it cannot become `Ok`.
    #[cfg(feature = "stream")]
    #[inline(always)]
    pub(crate) fn reworded(self, reword: impl FnOnce(Self) -> Self) -> Self {
        Self { kind: self.kind, detail: reword(self).detail }
    }

    /// The same error from the operator at `floor`, unless it has just been put down to another.
    pub(crate) fn in_operator(self, name: Option<&str>, floor: u16) -> Self {
        if let Some(Detail::InOperator(..)) = self.detail.as_deref() {
            return self;
        }
        let place = operator_in_words(name, floor);
        Self { kind: self.kind, detail: Some(Arc::new(Detail::InOperator(self, place))) }
    }

    pub(crate) fn in_task(self, name: &str) -> Self {
        let place = format!("task {:?}", abridged(name));
        Self { kind: self.kind, detail: Some(Arc::new(Detail::InTask(self, place))) }
    }

    /// Whether its text says more than its kind does.
    pub(crate) fn has_detail(&self) -> bool {
        self.detail.is_some()
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The message or error that this one was made from.
    pub fn cause(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        match self.detail.as_deref()? {
            Detail::Cause(cause) => Some(&**cause),
            Detail::InOperator(error, _) | Detail::InTask(error, _) => error.cause(),
        }
    }

    /// Runs `body` and turns a panic into [`ErrorKind::Panicked`].
    #[inline(always)]
    pub fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(Self::from_panic(panic)))
    }

    #[cold]
    fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        // From code that has no way to return it, such as the `clone` of a C host's value.
        if let Some(error) = panic.downcast_ref::<Self>() {
            return error.clone();
        }
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        let error = Self::new(ErrorKind::Panicked, text.unwrap_or("no message"));
        // The payload's destructor is user code too, and may panic in its turn.
        if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
            std::mem::forget(second);
        }
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail.as_deref() {
            Some(Detail::Cause(cause)) => write!(f, "{}: {cause}", self.kind),
            Some(Detail::InOperator(error, place) | Detail::InTask(error, place)) => {
                write!(f, "{error}, in {place}")
            }
            None => self.kind.fmt(f),
        }
    }
}

impl From<ErrorKind> for Error {
    #[inline]
    fn from(kind: ErrorKind) -> Self {
        Self { kind, detail: (kind == ErrorKind::Deadlock).then(Self::cause_of_deadlock).flatten() }
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(ErrorKind::System, cause)
    }
}

/// Something that was not accepted, handed back with the reason.
#[derive(thiserror::Error)]
#[error("refused: {}", Error::from(*.kind))]
pub struct Refused<T> {
    /// Why it was refused.
    pub kind: ErrorKind,
    /// The mail or record, untouched.
    pub value: T,
}

impl<T> Refused<T> {
    /// The same refusal around another value.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Refused<U> {
        Refused { kind: self.kind, value: convert(self.value) }
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Refused");
        fields.field("kind", &self.kind);
        Error::from(self.kind).cause().map(|cause| fields.field("cause", &cause));
        fields.finish_non_exhaustive()
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        refused.kind.into()
    }
}

/// What a callback may return: `()` if it cannot fail, or `Result<()>`.
pub trait Outcome {
    /// The outcome as a result.
    fn into_result(self) -> Result<()>;
}

impl Outcome for () {
    #[inline]
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl Outcome for Result<()> {
    #[inline]
    fn into_result(self) -> Result<()> {
        self
    }
}

/// As much of a name as is worth copying, for a thread, a label or a message.
pub(crate) fn abridged(name: &str) -> &str {
    name.char_indices().nth(256).map_or(name, |(end, _)| &name[..end])
}

pub(crate) fn operator_in_words(name: Option<&str>, floor: u16) -> String {
    name.map_or_else(|| format!("the operator at floor {floor}"), |it| format!("operator {it:?}"))
}

/// [`Error::catch`] for a body that may have no result.
#[inline(always)]
pub(crate) fn catch<R: Outcome>(body: impl FnOnce() -> R) -> Result<()> {
    Error::catch(|| body().into_result())
}

/// Drops user code, whose destructor may panic.
pub(crate) fn dispose<T>(value: T) -> Result<()> {
    catch(|| drop(value))
}

/// Calls `tidy` when the result is dropped, even by a panic.
#[inline(always)]
pub(crate) fn on_drop(tidy: impl FnMut()) -> impl Drop {
    struct OnDrop<F: FnMut()>(F);
    impl<F: FnMut()> Drop for OnDrop<F> {
        #[inline(always)]
        fn drop(&mut self) {
            self.0();
        }
    }
    OnDrop(tidy)
}

pub(crate) fn check_range(what: &str, value: usize, least: usize, most: usize) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} is {value}, but must be from {least} to {most}")))
}

pub(crate) fn check_unique(mut names: Vec<String>) -> Result<()> {
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::invalid(format!("the name {:?} is used twice", pair[0]))),
        None => Ok(()),
    }
}
