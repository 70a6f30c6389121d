//! A signal stops a busy producer wherever it is. Does another producer's mail still run?

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::throughput::{Tally, last, payload};
use crate::cores::on;
use crate::queue::{CAPACITY, Consumer, Payload, Queue, Wait};
use crate::rounds::Round;

/// Freezes in one round.
pub const FREEZES: u64 = 10;

/// Mails that must run during one freeze: four times the capacity.
const WITNESSES: u64 = 4 * CAPACITY as u64;

/// Marks the last mail of those, which the tally does not see.
const MARK: Payload = [0; 3];

/// A frozen producer goes on by itself after this long, and the freeze counts as not survived.
const PATIENCE: Duration = Duration::from_millis(25);

const NAP: Duration = Duration::from_micros(50);

// Ordering: nothing here is timed, so every access is sequentially consistent.
static VICTIM: AtomicU8 = AtomicU8::new(RUNNING);
const RUNNING: u8 = 0;
const FROZEN: u8 = 1;
const RELEASED: u8 = 2;
const GAVE_UP: u8 = 3;

/// Uses only atomics, `clock_gettime` and `nanosleep`, which a signal handler may.
extern "C" fn freeze(_signal: libc::c_int) {
    let deadline = Instant::now() + PATIENCE;
    VICTIM.store(FROZEN, SeqCst);
    nap_until(|| VICTIM.load(SeqCst) != FROZEN || Instant::now() > deadline);
    if VICTIM.swap(GAVE_UP, SeqCst) == RELEASED {
        VICTIM.store(RUNNING, SeqCst);
    }
}

fn nap_until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(NAP);
    }
}

pub struct Witnessed {
    tally: Tally,
    marks: Arc<AtomicU64>,
}

impl Consumer for Witnessed {
    fn accept(&mut self, payload: Payload) -> bool {
        if payload == MARK {
            self.marks.fetch_add(1, SeqCst);
            return false;
        }
        self.tally.accept(payload)
    }
}

/// How many of [`FREEZES`] freezes the queue survives.
pub fn survived<Q: Queue>(round: &Round) -> Result<f64>
where
    Q::Sender<Witnessed>: Clone,
{
    // SAFETY: `freeze` has a handler's signature and is async-signal-safe.
    let previous = unsafe { libc::signal(libc::SIGUSR1, freeze as *const () as usize) };
    ensure!(previous != libc::SIG_ERR, "cannot handle SIGUSR1");

    let (mut witness, receiver) = Q::open::<Witnessed>(CAPACITY, Wait::Default);
    let mut victim = witness.clone();
    let (marks, over) = (Arc::new(AtomicU64::new(0)), &AtomicBool::new(false));
    let mut consumer = Witnessed { tally: Tally::new(2), marks: marks.clone() };
    let (introduce, introduction) = mpsc::channel();

    let post_until_over = move || {
        // SAFETY: `pthread_self` has no preconditions.
        introduce.send(unsafe { libc::pthread_self() }).expect("the witness is waiting");
        let mut sent = 0;
        while !over.load(SeqCst) {
            Q::send(&mut victim, payload(sent));
            sent += 1;
        }
        Q::send(&mut victim, last(sent));
        sent
    };
    let freeze_and_post = move || {
        let victim = introduction.recv().expect("the victim has started");
        let mut survived = 0;
        for freeze in 0..FREEZES {
            thread::sleep(Duration::from_micros(fastrand::u64(100..400)));
            // SAFETY: the victim's thread lives until `over` is set, below.
            assert_eq!(unsafe { libc::pthread_kill(victim, libc::SIGUSR1) }, 0);
            nap_until(|| VICTIM.load(SeqCst) != RUNNING);
            (0..WITNESSES).for_each(|n| Q::send(&mut witness, payload(freeze * WITNESSES + n)));
            Q::send(&mut witness, MARK);
            nap_until(|| marks.load(SeqCst) > freeze);
            if VICTIM.compare_exchange(FROZEN, RELEASED, SeqCst, SeqCst).is_ok() {
                survived += 1;
                nap_until(|| VICTIM.load(SeqCst) == RUNNING);
            }
            VICTIM.store(RUNNING, SeqCst);
        }
        over.store(true, SeqCst);
        Q::send(&mut witness, last(FREEZES * WITNESSES));
        survived
    };
    let (sent, survived) = thread::scope(|scope| {
        let victim = scope.spawn(|| on(round.cores.producer(1), post_until_over));
        let serve = || Q::serve(receiver, Wait::Default, &mut consumer);
        let ((), survived) = round.cores.pair(serve, freeze_and_post);
        (victim.join().expect("the victim panicked"), survived)
    });
    consumer.tally.check([sent, FREEZES * WITNESSES])?;
    Ok(survived.into())
}
