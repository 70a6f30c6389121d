//! A group stop against what its members are sending each other. One that ends too soon leaves mail
//! unrun, and one that never ends is a deadlock.

use std::time::Duration;

use corepost::mailbox::{Context, Sender, Unowned};
use corepost::task::{MailboxTask, Task, TaskOptions};
use corepost_loom_tests::{Ledger, Model, reached, set_up, spawn};

use crate::{options, verdict};

/// Tasks that are asleep, and a sender to each.
fn sleeping<const N: usize>() -> ([Task; N], [Sender<()>; N]) {
    let mailboxes = [(); N].map(|()| Unowned::<()>::new(&options([1])).unwrap());
    let senders = mailboxes.each_ref().map(Unowned::sender);
    let start = |mailbox| Task::spawn(TaskOptions::default(), MailboxTask::new(mailbox, ()));
    (set_up(|| mailboxes.map(|mailbox| start(mailbox).unwrap())), senders)
}

fn wind_down_and_stop_searching(tasks: &[Task]) {
    corepost::model::wind_down(tasks).unwrap();
    loom::stop_exploring();
}

fn stop(tasks: &[Task]) {
    tasks.iter().for_each(Task::stop);
    tasks.iter().for_each(|task| task.join(Duration::MAX).unwrap());
}

#[test]
fn a_question_and_its_answer_get_through() {
    Model::bounded(0).reaching(["a ran"]).check(|| {
        let ((tasks, [first, second]), ledger) = (sleeping(), Ledger::default());
        let letter = ledger.letter('a');
        let ask = move |_: &mut (), cx: &mut Context<()>| {
            let reply = second.ask(|_, _| letter, Duration::ZERO).unwrap();
            cx.when(reply, |_, _, letter| letter.unwrap().open()).map(drop)
        };
        first.try_post(ask).unwrap();
        wind_down_and_stop_searching(&tasks);
        reached(ledger.fates());
        stop(&tasks);
    });
}

#[test]
fn an_outsiders_post_is_refused_or_may_be_passed_on() {
    Model::bounded(2).reaching(["accepted: [a]", "closed: []"]).check(|| {
        let ((tasks, [sender]), ledger) = (sleeping(), Ledger::default());
        let letter = ledger.letter('a');
        let pass_on = move |_: &mut (), cx: &mut Context<()>| {
            let sender = cx.sender();
            cx.spawn(|_| async move { sender.post_async(|_, _| letter.open()).await.unwrap() })
                .map(drop)
        };
        let outsider = spawn(sender, |it| verdict(it.try_post(pass_on).map_err(|it| it.kind)));
        wind_down_and_stop_searching(&tasks);
        let ran = ledger.ran();
        reached(format!("{}: [{ran}]", outsider.join()));
        stop(&tasks);
    });
}

#[test]
fn the_group_waits_for_a_promise_that_another_thread_answers() {
    Model::bounded(1).reaching([1]).check(|| {
        let (tasks, [sender]) = sleeping();
        let (promise, mut reply) = sender.promise().unwrap();
        let answerer = spawn((), move |()| promise.answer(Ok(1)));
        wind_down_and_stop_searching(&tasks);
        assert!(reply.is_ready());
        reached(reply.wait(Duration::ZERO).unwrap());
        answerer.join();
        stop(&tasks);
    });
}

#[test]
fn a_mailbox_that_is_attached_at_any_moment_winds_down_with_the_group() {
    Model::bounded(2).reaching(["a ran"]).check(|| {
        let (mailbox, ledger) = (Unowned::<()>::new(&options([1])).unwrap(), Ledger::default());
        let letter = ledger.letter('a');
        let pass_on = move |_: &mut (), cx: &mut Context<()>| {
            let sender = cx.sender();
            cx.spawn(|_| async move { sender.post_async(|_, _| letter.open()).await.unwrap() })
                .map(drop)
        };
        mailbox.sender().try_post(pass_on).unwrap();
        let body = corepost::task::from_fn(move |env| {
            env.attach(mailbox.control().clone());
            mailbox.adopt().run(&mut ()).map(drop)
        });
        let tasks = [Task::spawn(TaskOptions::default(), body).unwrap()];
        wind_down_and_stop_searching(&tasks);
        reached(ledger.fates());
        stop(&tasks);
    });
}
