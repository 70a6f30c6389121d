//! Lock-freedom on real threads: a producer is stopped by a signal, and the others carry on.

#![cfg(all(target_os = "linux", not(corepost_portable)))]

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock, mpsc};
use std::time::Duration;
use std::{mem, ptr, thread};

use corepost::mailbox::{Budget, Context, Idle, Mailbox, MailboxOptions, Sender, Unowned};

const FREEZES: usize = 400;
const CAPACITY: usize = 128;
/// Long enough to be reached only by a hang.
const PATIENCE: Duration = Duration::from_secs(60);

/// An event that a signal handler may raise and wait for.
struct Latch(LazyLock<(PipeReader, PipeWriter)>);

impl Latch {
    const fn new() -> Self {
        Self(LazyLock::new(|| std::io::pipe().unwrap()))
    }

    fn open(&self) {
        (&self.0.1).write_all(&[0]).unwrap();
    }

    fn pass(&self) {
        (&self.0.0).read_exact(&mut [0]).unwrap();
    }
}

static FROZEN: Latch = Latch::new();
static THAW: Latch = Latch::new();
static THAWS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn freeze(_: libc::c_int) {
    FROZEN.open();
    THAW.pass();
    THAWS.fetch_add(1, Relaxed);
}

/// Interrupts the thread that made it. A timer interrupts at a random instruction even on one core,
/// where another thread's signal would find it only at the end of a time slice.
struct Alarm(libc::timer_t);

impl Alarm {
    fn new(signal: libc::c_int, handler: extern "C" fn(libc::c_int)) -> Self {
        // SAFETY: zeroes are a valid event, the pointers are live, and the handler makes only calls
        // that are allowed in one.
        unsafe {
            libc::signal(signal, handler as *const () as libc::sighandler_t);
            let (mut event, mut timer) = (mem::zeroed::<libc::sigevent>(), ptr::null_mut());
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = libc::gettid();
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            Self(timer)
        }
    }

    fn set(&self, nanoseconds: i32) {
        // SAFETY: zeroes are a valid time, and the timer is live.
        unsafe {
            let mut time = mem::zeroed::<libc::itimerspec>();
            time.it_value.tv_nsec = nanoseconds.into();
            assert_eq!(libc::timer_settime(self.0, 0, &time, ptr::null_mut()), 0);
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the timer is live.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// Posts singly and in batches, and pushes to a feed, until it has been frozen and thawed, once for each of `turns`.
fn be_frozen(sender: &Sender<usize>, turns: mpsc::Receiver<()>) {
    let (alarm, mut random) = (Alarm::new(libc::SIGUSR1, freeze), fastrand::Rng::with_seed(1));
    let mail = |_: &mut usize, _: &mut Context<usize>| ();
    let mut feed = sender.feed(CAPACITY, |_, _, _: &[u64]| ()).unwrap();
    for () in turns {
        let thaws = THAWS.load(Relaxed);
        alarm.set(random.i32(1_000..40_000));
        while THAWS.load(Relaxed) == thaws {
            sender.post(mail).unwrap();
            sender.post_batch([mail; 3], PATIENCE).unwrap();
            feed.push(0).and(feed.push(0)).unwrap();
        }
    }
}

/// Returns how many of the freezes caught the producer between a claim and its publication.
fn post_past_freezes(options: &MailboxOptions) -> usize {
    // Three laps, as the ring has twice as many slots as its capacity.
    let mails = 3 * 2 * options.classes[0].capacity;
    let mailbox = Unowned::<usize>::new(options).unwrap();
    let (sender, victim, (turn, turns)) = (mailbox.sender(), mailbox.sender(), mpsc::channel());
    let owner = thread::spawn(|| mailbox.adopt().run(&mut 0).unwrap());
    let victim = thread::spawn(move || be_frozen(&victim, turns));
    let add = |count: &mut usize, _: &mut Context<usize>, values: &[u8]| *count += values.len();
    let (mut feed, mut with_a_claim) = (sender.feed(CAPACITY, add).unwrap(), 0);
    // Few freezes fall inside a claim when the victim is mostly waiting, so go on until one has.
    for freeze in 0..20 * FREEZES {
        if freeze >= FREEZES && with_a_claim > 0 {
            break;
        }
        turn.send(()).unwrap();
        FROZEN.pass();
        for _ in 0..mails {
            sender.post_timeout(|count, _| *count += 1, PATIENCE).unwrap();
        }
        feed.push_slice(&vec![0; mails], PATIENCE).unwrap();
        sender.flush(PATIENCE).unwrap();
        let count = sender.call(|count, _| mem::take(count), PATIENCE).unwrap();
        assert_eq!(count, 2 * mails);
        with_a_claim += usize::from(sender.control().stats().classes()[0].depth > 0);
        THAW.open();
    }
    drop(turn);
    victim.join().unwrap();
    sender.control().quiesce();
    owner.join().unwrap();
    with_a_claim
}

#[test]
fn mail_goes_laps_past_a_frozen_producer() {
    for latch in [&FROZEN, &THAW] {
        LazyLock::force(&latch.0);
    }
    // In the smallest class, the victim is also frozen while it waits in line for room.
    let settings = [(Idle::Spin, CAPACITY), (Idle::Sleep, CAPACITY), (Idle::default(), 8)];
    for ((idle, capacity), forbid) in settings.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let mut options = MailboxOptions::default().capacities([capacity]).idle(idle);
        options.forbid_membarrier = forbid;
        let with_a_claim = post_past_freezes(&options);
        println!(
            "{idle:?}, capacity {capacity}, membarrier forbidden: {forbid}: \
             {with_a_claim} freezes with a slot claimed"
        );
        assert!(with_a_claim > 0, "no freeze left a hole, so this has shown nothing");
    }
}

/// A lone producer claims with no locked instruction, and its own signal handler must not undo that.
#[test]
fn a_post_from_a_signal_handler_shares_no_slot_with_the_one_that_it_interrupts() {
    static SENDER: OnceLock<Sender<usize>> = OnceLock::new();
    static INTERRUPTS: AtomicUsize = AtomicUsize::new(0);
    fn post() {
        assert!(SENDER.get().unwrap().try_post(|count, _| *count += 1).is_ok());
    }
    extern "C" fn interrupt(_: libc::c_int) {
        post();
        INTERRUPTS.fetch_add(1, Relaxed);
    }
    let mut mailbox = Mailbox::<usize>::new(&MailboxOptions::default()).unwrap();
    SENDER.get_or_init(|| mailbox.sender());
    let (alarm, mut random) = (Alarm::new(libc::SIGUSR2, interrupt), fastrand::Rng::with_seed(1));
    let (mut posted, mut count) = (0, 0);
    for interrupts in 0..5 * FREEZES {
        alarm.set(random.i32(1_000..40_000));
        while INTERRUPTS.load(Relaxed) == interrupts {
            (0..200).for_each(|_| post());
            posted += 200;
            // With an action the owner never rests, which would end the loan.
            let _ = mailbox.step_with(&mut count, Budget::count(210), |_, _| ()).unwrap();
        }
    }
    mailbox.drain(&mut count).unwrap();
    assert_eq!(count, posted + 5 * FREEZES);
}
