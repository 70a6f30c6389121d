//! The models. Each drives the library through its public interface.

#![cfg(corepost_loom)]

mod activity;
mod admission;
mod c_handles;
mod calls;
mod closing;
mod deadlocks;
mod feeds;
mod fences;
mod futures;
mod groups;
mod harness;
mod held;
mod interrupts;
mod quick;
mod requests;
mod ring;
mod storing;
mod stream;
mod task_pieces;
mod tasks;
mod waking;

use std::time::Duration;

use corepost::ErrorKind;
use corepost::mailbox::{Context, Idle, Mailbox, MailboxOptions, Sender};
use corepost_loom_tests::{Ledger, Letter, Thread, spawn};

fn options<const N: usize>(capacities: [usize; N]) -> MailboxOptions {
    MailboxOptions::default().capacities(capacities).idle(Idle::Sleep)
}

/// A mailbox with a class of each capacity, whose owner sleeps when idle, and a ledger for it.
fn open<const N: usize>(capacities: [usize; N]) -> (Mailbox<()>, Ledger) {
    (Mailbox::new(&options(capacities)).unwrap(), Ledger::default())
}

/// Looks once, runs a mail if there is one, and gives its room back.
fn take(mailbox: &mut Mailbox<()>) -> bool {
    mailbox.try_yield(&mut (), 0).unwrap()
}

fn take_all(mailbox: &mut Mailbox<()>) {
    while take(mailbox) {}
}

/// Runs `count` mails, sleeping until each comes.
fn receive(mailbox: &mut Mailbox<()>, count: usize) {
    (0..count).for_each(|_| mailbox.yield_now(&mut (), 0).unwrap());
}

/// Runs `body` on a new thread, with a sender of its own.
fn producer<R: 'static>(
    mailbox: &Mailbox<()>,
    ledger: &Ledger,
    body: impl FnOnce(&Sender<()>, &Ledger) -> R + 'static,
) -> Thread<(Sender<()>, Ledger), R> {
    spawn((mailbox.sender(), ledger.clone()), |(sender, ledger)| body(sender, ledger))
}

/// Lends the mailbox to a new thread. The result waits for that, and gives the mailbox back.
fn owner<F>(mailbox: Mailbox<()>, body: F) -> impl FnOnce() -> Mailbox<()>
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
fn post_batch(sender: &Sender<()>, ledger: &Ledger, names: &str) -> Result<(), usize> {
    let as_mail = |letter: Letter| move |_: &mut (), _: &mut Context<()>| letter.open();
    let mails: Vec<_> = names.chars().map(|name| as_mail(ledger.letter(name))).collect();
    let mut mails = mails.into_iter();
    let outcome = sender.post_batch(&mut mails, Duration::ZERO);
    outcome.map_err(|refused| refused.value.len() + mails.len())
}

/// How a post ended, as an outcome.
fn verdict(post: Result<(), ErrorKind>) -> String {
    post.map_or_else(|kind| kind.to_string(), |()| "accepted".into())
}
