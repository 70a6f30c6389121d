//! The models. Each drives the library through its public interface.

#![cfg(corepost_loom)]

mod harness;
mod quick;

use corepost::mailbox::{Idle, Mailbox, MailboxOptions};
use corepost_loom_tests::Ledger;

/// A mailbox with a class of each capacity, whose owner sleeps when idle, and a ledger for it.
fn open<const N: usize>(capacities: [usize; N]) -> (Mailbox<()>, Ledger) {
    let options = MailboxOptions::default().capacities(capacities).idle(Idle::Sleep);
    (Mailbox::new(&options).unwrap(), Ledger::default())
}

/// Looks once, runs a mail if there is one, and gives its room back.
fn take(mailbox: &mut Mailbox<()>) -> bool {
    mailbox.try_yield(&mut (), 0).unwrap()
}

fn take_all(mailbox: &mut Mailbox<()>) {
    while take(mailbox) {}
}
