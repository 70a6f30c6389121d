//! The waves of a group, whose members are stepped by hand.

use corepost::mailbox::{Budget, Context, Mailbox, Step};
use corepost::model::ModelGroup;
use corepost_loom_tests::{Ledger, Model, reached, spawn};
use loom::thread;

use crate::{open, owner, verdict};

/// Only this thread may post to its members.
fn group() -> ModelGroup {
    let insider = thread::current().id();
    ModelGroup::new(move || thread::current().id() == insider)
}

fn step(mailbox: &mut Mailbox<()>, budget: u64) -> Step {
    mailbox.step(&mut (), Budget::count(budget)).unwrap()
}

/// A mail that must run while the group would still take its answer.
fn in_time(group: &ModelGroup, ledger: &Ledger) -> impl FnOnce(&mut (), &mut Context<()>) + use<> {
    let (group, letter) = (group.clone(), ledger.letter('a'));
    move |_, _| {
        assert!(!group.is_over());
        letter.open();
    }
}

/// The receiver may find itself empty before the post, and ask for the wave after it.
#[test]
fn no_wave_is_confirmed_over_a_members_mail() {
    Model::exhaustive().reaching(["a"]).check(|| {
        let ((mut first, ledger), (mut second, _), group) = (open([1]), open([1]), group());
        let (to_second, mail) = (second.sender(), in_time(&group, &ledger));
        group.wind_down(&[first.control(), second.control()]);
        // Each begins one wave, for having joined. The first is then about to work.
        let _ = (step(&mut second, u64::MAX), step(&mut first, u64::MAX));
        first.withdraw();
        let _ = step(&mut second, u64::MAX);
        let second = owner(second, |second| second.run_dry(false));
        assert!(to_second.try_post(mail).is_ok());
        first.run_dry(true);
        let mut both = [first, second()];
        assert!(!group.is_busy(both[0].control()) && group.is_busy(both[1].control()));
        (0..2).for_each(|_| both.iter_mut().for_each(|member| _ = step(member, u64::MAX)));
        assert!(group.is_over());
        reached(ledger.ran());
    });
}

#[test]
fn an_outsiders_post_is_refused_or_waited_for() {
    Model::exhaustive().reaching(["accepted: a", "closed: "]).check(|| {
        let ((mut mailbox, ledger), group) = (open([1]), group());
        let (sender, mail) = (mailbox.sender(), in_time(&group, &ledger));
        let outsider = spawn(sender, |sender| sender.try_post(mail).map_err(|it| it.kind));
        group.wind_down(&[mailbox.control()]);
        let _ = step(&mut mailbox, 1);
        let post = outsider.join();
        let _ = step(&mut mailbox, u64::MAX);
        assert!(group.is_over());
        reached(format!("{}: {}", verdict(post), ledger.ran()));
    });
}

#[test]
fn a_group_that_is_over_has_seen_each_promise_answered() {
    Model::exhaustive().without_fences().reaching([false, true]).check(|| {
        let ((mut mailbox, _), group) = (open([1]), group());
        let (promise, reply) = mailbox.sender().promise().unwrap();
        group.wind_down(&[mailbox.control()]);
        let answerer = spawn((), move |()| promise.answer(Ok(())));
        let _ = step(&mut mailbox, 1);
        assert!(!group.is_over() || reply.is_ready());
        reached(group.is_over());
        answerer.join();
    });
}

#[test]
fn a_mailbox_that_closes_as_it_joins_is_not_waited_for() {
    Model::exhaustive().reaching([true]).check(|| {
        let ((mailbox, _), group) = (open([1]), group());
        let control = mailbox.control().clone();
        let owner = owner(mailbox, |mailbox| mailbox.close().unwrap());
        group.wind_down(&[&control]);
        let _mailbox = owner();
        reached(group.is_over());
    });
}
