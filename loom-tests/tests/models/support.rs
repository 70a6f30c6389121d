//! What many models begin with.

use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Context, Idle, Mailbox, MailboxOptions, Sender};
use corepost_loom_tests::{Ledger, Letter, Thread, spawn};

pub fn options<const N: usize>(capacities: [usize; N]) -> MailboxOptions {
    MailboxOptions::default().capacities(capacities).idle(Idle::Sleep)
}

/// A mailbox with a class of each capacity, whose owner sleeps when idle, and a ledger for it.
pub fn open<const N: usize>(capacities: [usize; N]) -> (Mailbox<()>, Ledger) {
    (Mailbox::new(&options(capacities)).unwrap(), Ledger::default())
}

/// Looks once, runs a mail if there is one, and gives its room back.
pub fn take(mailbox: &mut Mailbox<()>) -> bool {
    mailbox.try_yield(&mut (), 0).unwrap()
}

pub fn take_all(mailbox: &mut Mailbox<()>) {
    while take(mailbox) {}
}

/// Runs `count` mails, sleeping until each comes.
pub fn receive(mailbox: &mut Mailbox<()>, count: usize) {
    (0..count).for_each(|_| mailbox.yield_now(&mut (), 0).unwrap());
}

/// Runs `body` on a new thread, with a sender of its own.
pub fn producer<R: 'static>(
    mailbox: &Mailbox<()>,
    ledger: &Ledger,
    body: impl FnOnce(&Sender<()>, &Ledger) -> R + 'static,
) -> Thread<(Sender<()>, Ledger), R> {
    spawn((mailbox.sender(), ledger.clone()), |(sender, ledger)| body(sender, ledger))
}

/// Lends the mailbox to a new thread. The result waits for that, and gives the mailbox back.
pub fn owner<F>(mailbox: Mailbox<()>, body: F) -> impl FnOnce() -> Mailbox<()>
where
    F: FnOnce(&mut Mailbox<()>) + 'static,
{
    let mailbox = mailbox.disown();
    let thread = spawn((), |()| {
        let mut mailbox = mailbox.adopt();
        body(&mut mailbox);
        mailbox.disown()
    });
    || thread.join().adopt()
}

/// Posts a letter for each of `names` as one batch. The error is how many were not accepted.
pub fn post_batch(sender: &Sender<()>, ledger: &Ledger, names: &str) -> Result<(), usize> {
    let as_mail = |letter: Letter| move |_: &mut (), _: &mut Context<()>| letter.open();
    let mails: Vec<_> = names.chars().map(|name| as_mail(ledger.letter(name))).collect();
    let mut mails = mails.into_iter();
    let outcome = sender.post_batch(&mut mails, Duration::ZERO);
    outcome.map_err(|refused| refused.value.len() + mails.len())
}

/// How a post ended, as an outcome.
pub fn verdict(post: Result<(), ErrorKind>) -> String {
    post.map_or_else(|kind| kind.to_string(), |()| "accepted".into())
}
