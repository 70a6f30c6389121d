//! Mail and feed values at a suspension or the end of input, and mail that keeps a task waiting.

use std::thread;
use std::time::Duration;

use corepost::mailbox::{Context, Feed, Timer, URGENT};
use corepost::stream::checkpoint::{Checkpoint, SnapshotWriter};
use corepost::stream::*;
use corepost::{ErrorKind, Result};

use crate::support::*;

/// Saves what its mail has deposited, from a timer if it `delays`, and has work in flight while it is `owed`.
#[derive(Default)]
struct Bank {
    balance: u64,
    delays: bool,
    owed: u64,
}

impl Operator for Bank {
    type In = u64;
    type Out = u64;

    fn process(&mut self, record: u64, out: &mut Output<u64>) -> Result<()> {
        out.emit(record)
    }

    fn is_settled(&self) -> bool {
        self.owed == 0
    }

    fn snapshot(&mut self, mut writer: SnapshotWriter, out: &mut Output<u64>) -> Result<()> {
        writer.append(&self.balance.to_le_bytes())?;
        let mut writer = Some(writer);
        let mut finish = move |_: &mut Self, _: &mut Output<u64>| writer.take().unwrap().finish();
        if self.delays {
            return out.schedule(Timer::after(Duration::from_millis(1)), finish).map(drop);
        }
        finish(self, out);
        Ok(())
    }
}

fn deposit(bank: &mut Bank, out: &mut Output<u64>) -> Result<()> {
    bank.balance += 1;
    out.emit(1)
}

fn feed(to: &OperatorSender<Bank>) -> Feed<u8> {
    let floor = to.mailbox().floor();
    let handle = move |scope: &mut Scope<'_>, cx: &mut Context<Operators>, values: &[u8]| {
        scope.enter(cx, floor, |bank, out| values.iter().try_for_each(|_| deposit(bank, out)))
    };
    to.mailbox().feed(4096, handle).unwrap()
}

fn balance(checkpoint: &Checkpoint) -> u64 {
    u64::from_le_bytes(checkpoint.snapshots("bank").unwrap()[0].state[..].try_into().unwrap())
}

struct Rig {
    inlet: Inlet<u64>,
    mail: OperatorSender<Bank>,
    rows: Log<u64>,
    job: Job,
    taken: Log<Checkpoint>,
}

/// Its first checkpoints, as many as `failures`, are aborted.
fn start(bank: Bank, failures: u64) -> Rig {
    let (rows, taken, (inlet, chain)) = (Log::new(), Log::new(), inlet("in"));
    let mut task = chain.operator("bank", bank).sink(rows.adder()).build().unwrap();
    let (mail, mut add) = (task.operator("bank").unwrap(), taken.adder());
    let mut job = JobBuilder::new(&JobOptions::default()).unwrap();
    job.chain("in", vec![task]).unwrap();
    job.on_checkpoint(move |job, checkpoint| match checkpoint? {
        it if it.id() <= failures => job.abort(it.id()),
        it => (add(it.clone()), job.confirm(it.id())).1,
    });
    Rig { inlet, mail, rows, job: submit(job), taken }
}

/// Has two threads post and push until the job has ended, and returns how much they had accepted.
fn flood(rig: &Rig, end: impl FnOnce()) -> u64 {
    let until_over = |mut attempt: Box<dyn FnMut() -> bool + '_>| {
        let mut accepted = 0;
        while rig.job.join(Duration::ZERO).is_err_and(|it| it.kind() == ErrorKind::TimedOut) {
            accepted += (0..100).take_while(|_| attempt()).count() as u64;
            thread::yield_now();
        }
        accepted
    };
    let mut values = feed(&rig.mail);
    thread::scope(|scope| {
        let poster = scope.spawn(|| until_over(Box::new(|| rig.mail.post(deposit).is_ok())));
        let pusher = scope.spawn(|| until_over(Box::new(|| values.push(0).is_ok())));
        rig.rows.next(2000);
        end();
        poster.join().unwrap() + pusher.join().unwrap()
    })
}

#[test]
fn a_suspension_saves_exactly_what_was_accepted_even_after_one_that_failed() {
    for round in 0..10 {
        let rig = start(Bank { delays: round % 2 == 1, ..Bank::default() }, 1);
        let accepted = flood(&rig, || {
            assert_error(rig.job.suspend(PATIENCE), ErrorKind::Declined, "aborted");
            rig.mail.call(|_, _| (), PATIENCE).unwrap();
            rig.job.suspend(PATIENCE).unwrap();
        });
        assert_eq!(balance(&rig.taken.take()[0]), accepted);
    }
}

#[test]
fn the_end_of_input_emits_exactly_what_was_accepted() {
    for _ in 0..10 {
        let rig = start(Bank::default(), 0);
        let accepted = flood(&rig, || rig.inlet.end());
        assert_eq!(2000 + rig.rows.take().len() as u64, accepted);
        assert_eq!(balance(&rig.taken.take()[0]), accepted);
    }
}

#[test]
fn a_direct_end_of_input_runs_the_accepted_mail_first_and_refuses_more() {
    let rows = Log::new();
    let chain = Chain::input().operator("bank", Bank::default()).sink(rows.adder());
    let mut task = chain.build().unwrap();
    let mail = task.operator::<Bank>("bank").unwrap();
    let (mut task, mut values) = (task.start().unwrap(), feed(&mail));
    let again = |_: &mut Bank, out: &mut Output<u64>| assert!(out.sender().post(deposit).is_ok());
    assert!(mail.post(again).is_ok() && values.push(0).is_ok());
    task.end_input().unwrap();
    assert_eq!(rows.take(), [1, 1]);
    assert_eq!(mail.post(deposit).unwrap_err().kind, ErrorKind::Closed);
    assert_eq!(values.push(0).unwrap_err().kind, ErrorKind::Closed);
}

#[test]
fn a_batch_of_records_that_is_kept_out_waits_for_its_timeout() {
    use corepost::internal::{Admission, ContextExt, Excluded};
    let mut mailbox = corepost::mailbox::Mailbox::<()>::new(&Default::default()).unwrap();
    let mut feed = mailbox.sender().byte_feed(1024, |_, _, _| ()).unwrap();
    mailbox.admit(Admission { floor: 1, excluded: Excluded::Waits }, 0);
    let pusher = thread::spawn(move || feed.push_all([b"late"], Duration::from_millis(5)));
    assert_eq!(pusher.join().unwrap().unwrap_err().kind, ErrorKind::TimedOut);
}

#[test]
fn work_in_flight_that_mail_completes_still_gets_its_mail() {
    let rig = start(Bank::default(), 0);
    let (asked, job) = (Log::new(), rig.job.clone());
    let mut ask = asked.adder();
    rig.mail.post(move |bank, _| (bank.owed = 1, ask(())).0).unwrap();
    let suspending = thread::spawn(move || job.suspend(PATIENCE));
    asked.next(1);
    eventually(|| {
        rig.mail.mailbox().control().lifecycle() == corepost::mailbox::Lifecycle::Quiesced
    });
    rig.mail.post(|bank, _| (bank.owed, bank.balance) = (0, 7)).unwrap();
    suspending.join().unwrap().unwrap();
    assert_eq!(balance(&rig.taken.take()[0]), 7);
}

type Request = (u64, Completer<u64>);

/// A bank ahead of an async operator, whose requests the test completes.
fn asking(capacity: usize) -> (Inlet<u64>, OperatorSender<Bank>, StreamTask, Log<Request>) {
    let (requests, (inlet, chain), mut options) =
        (Log::new(), inlet("in"), AsyncOptions::default());
    options.capacity = capacity;
    let mut add = requests.adder();
    let ask = AsyncOperator::<u64, u64>::new(&options, move |n, it| add((n, it))).unwrap();
    let mut task = chain.operator("bank", Bank::default()).then(ask).build().unwrap();
    (inlet, task.operator("bank").unwrap(), task, requests)
}

#[test]
fn steady_mail_that_starts_requests_gives_way_to_a_snapshot_and_urgent_mail_does_so_last() {
    for floods_urgently in [false, true] {
        let (_inlet, mail, task, requests) = asking(100);
        let mut task = task.start().unwrap();
        let (urgent, answers) = (mail.with_class(URGENT).unwrap(), Log::new());
        let mut in_flight = std::collections::VecDeque::new();
        let rounds = (0..50).position(|round| {
            let mut answer = answers.adder();
            assert!([&mail, &urgent][usize::from(floods_urgently)].post(deposit).is_ok());
            assert!(urgent.post(move |_, _| answer(())).is_ok());
            // Each request takes three rounds.
            in_flight.push_back(requests.take());
            (round >= 2)
                .then(|| in_flight.pop_front().unwrap())
                .into_iter()
                .flatten()
                .for_each(|it| it.1.finish());
            let _ = settle(&mut task);
            task.snapshot(1).is_ok()
        });
        assert!(floods_urgently || answers.take().len() == rounds.unwrap() + 1);
        assert!(rounds.is_some_and(|rounds| rounds < 10), "{rounds:?}");
    }
}

#[test]
fn steady_mail_does_not_take_all_the_room_from_the_input() {
    let (inlet, mail, task, requests) = asking(1);
    (0..1000).for_each(|_| assert!(mail.post(deposit).is_ok()));
    inlet.push(7).unwrap();
    inlet.end();
    let answering = thread::spawn(move || {
        Vec::from_iter((0..1001).flat_map(|_| requests.next(1)).map(|(n, it)| (it.finish(), n).1))
    });
    task.run().unwrap();
    let place = answering.join().unwrap().iter().position(|&n| n == 7);
    // Two batches of mail may pass.
    assert!(place.is_some_and(|place| place <= 512), "{place:?}");
}
