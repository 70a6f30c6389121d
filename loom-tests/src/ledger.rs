//! Mail that accounts for itself. loom does not see the ledger, so it orders nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use corepost::mailbox::{Context, Handler, Payload, Sender, State};
use corepost::{ErrorKind, Refused, Result};

/// Plain memory: loom fails the model if a read and a write of it are not ordered.
#[derive(Clone, Default)]
pub struct Secret(Arc<Plain>);

#[derive(Default)]
struct Plain(loom::cell::Cell<u32>);

// SAFETY: the threads of a model share one real thread, and loom checks each access.
unsafe impl Sync for Plain {}

impl Secret {
    /// Two handles to one new secret.
    pub fn pair() -> (Self, Self) {
        let secret = Self::default();
        (secret.clone(), secret)
    }

    /// The value, which is 0 at first.
    pub fn get(&self) -> u32 {
        self.0.0.get()
    }

    /// Replaces the value.
    pub fn set(&self, value: u32) {
        self.0.0.set(value);
    }
}

/// What became of each [`Letter`] of one execution.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    /// `None` while the letter is alive.
    fates: BTreeMap<char, Option<&'static str>>,
    ran: String,
}

impl Ledger {
    fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// A new mail, whose contents this thread has just written.
    pub fn letter(&self, name: char) -> Letter {
        assert!(self.book().fates.insert(name, None).is_none(), "{name} is written twice");
        let contents = Secret::default();
        contents.set(name.into());
        Letter { name, contents, fate: "released", ledger: self.clone() }
    }

    /// Posts a new letter, waiting for room.
    pub fn post<S: State + ?Sized>(&self, to: &Sender<S>, name: char) -> Result<(), ErrorKind> {
        to.post_bytes(self.letter(name), &[], Duration::MAX).map_err(Letter::take_back)
    }

    /// Posts a new letter if there is room now.
    pub fn try_post<S: State + ?Sized>(&self, to: &Sender<S>, name: char) -> Result<(), ErrorKind> {
        to.post_bytes(self.letter(name), &[], Duration::ZERO).map_err(Letter::take_back)
    }

    /// The names of the letters that have run, in order.
    pub fn ran(&self) -> String {
        self.book().ran.clone()
    }

    /// Each letter and its end, such as "a ran, b released, c refused". All must have ended.
    pub fn fates(&self) -> String {
        let describe = |(name, fate): (&char, &Option<&str>)| match fate {
            Some(fate) => format!("{name} {fate}"),
            None => panic!("{name} has leaked"),
        };
        self.book().fates.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// A mail that must end exactly once: run, released, or refused and handed back.
pub struct Letter {
    name: char,
    contents: Secret,
    fate: &'static str,
    ledger: Ledger,
}

impl Letter {
    /// Ends the letter as run.
    pub fn open(mut self) {
        self.fate = "ran";
        self.ledger.book().ran.push(self.name);
    }

    /// Ends the letter as refused.
    pub fn take_back(mut refused: Refused<Self>) -> ErrorKind {
        refused.value.fate = "refused";
        refused.kind
    }
}

impl Drop for Letter {
    fn drop(&mut self) {
        if !crate::model::has_failed() {
            assert_eq!(self.contents.get(), self.name.into());
            let earlier = self.ledger.book().fates.insert(self.name, Some(self.fate));
            assert_eq!(earlier, Some(None), "{} has ended twice", self.name);
        }
    }
}

impl<S: State + ?Sized> Handler<S> for Letter {
    fn run(self, _: &mut S::Target<'_>, _: &mut Context<S>, _: Payload<'_>) -> Result<()> {
        self.open();
        Ok(())
    }
}
