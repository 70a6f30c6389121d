//! One round: something that runs mail, producers that keep it busy, and an end in their midst.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use corepost::mailbox::{
    Budget, Idle, Mailbox, MailboxOptions, Priority, Sender, State, Step, Unowned,
};
use corepost::stream::{Chain, Edge, InletOptions, JobBuilder, JobOptions, Meta};
use corepost::task::{Executor, MailboxTask, Task, TaskOptions, stop_together};
use corepost::{ErrorKind, Result};
use fastrand::Rng;

use crate::book::{self, Id, Tally, Token};
use crate::producer::{Destination, ON_PURPOSE, Producer, panic_quietly};
use crate::relay::Relay;

const MOST_PRODUCERS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Graceful,
    Cancel,
    /// A mail fails its task, or closes its bare mailbox.
    FromInside,
}

/// What runs a round's mail.
struct Runner {
    destinations: Vec<Destination>,
    survives_panics: bool,
    end: Box<dyn FnOnce(Ending) + Send>,
    join: Box<dyn FnOnce() -> Result<()>>,
}

pub fn play(seed: u64) -> Tally {
    let random = &mut Rng::with_seed(seed);
    let capacity = random.choice([1, 2, 3, 7, 64, 1000, 1024, 4096]).unwrap();
    let options = mailbox_options(random, capacity);
    let runner = random.choice([bare_mailbox, task, peers, job]).unwrap()(random, options);
    let Runner { destinations, survives_panics, end, join } = runner.unwrap();
    let ending = random.choice([Ending::Graceful, Ending::Cancel, Ending::FromInside]).unwrap();

    let each = (500 + capacity * 100).min(book::MAILS / MOST_PRODUCERS) as Id;
    let mut producers: Vec<_> = (0..random.u32(1..=MOST_PRODUCERS as u32))
        .map(|n| Producer::new(random.u64(..), n * each..(n + 1) * each, survives_panics))
        .collect();
    thread::scope(|scope| {
        let (ender, others) = producers.split_first_mut().unwrap();
        for producer in others {
            scope.spawn(|| producer.post_to(&destinations, 1.0));
        }
        ender.post_to(&destinations, random.f64().sqrt());
        end(ending);
        ender.post_to(&destinations, 1.0);
    });
    match join() {
        Err(error) if ending == Ending::Cancel && error.kind() == ErrorKind::Cancelled => {}
        Err(error) if ending == Ending::FromInside && error.to_string().contains(ON_PURPOSE) => {}
        outcome => outcome.unwrap(),
    }
    drop(destinations);
    Tally::settle(producers.into_iter().flat_map(Producer::posts), ending == Ending::Graceful)
}

fn mailbox_options(random: &mut Rng, capacity: usize) -> MailboxOptions {
    let priority = [Priority::default(), Priority::Fair(3), Priority::Strict];
    let mut options = MailboxOptions::default();
    options.forbid_membarrier = random.u8(..3) == 0;
    options
        .capacities(vec![capacity; random.usize(1..=3)])
        .idle(random.choice([Idle::default(), Idle::Sleep]).unwrap())
        .priority(random.choice(priority).unwrap())
}

fn classes<S: State + ?Sized>(sender: &Sender<S>) -> Vec<Destination> {
    (0..).map_while(|class| sender.with_class(class).ok()).map(Destination::new).collect()
}

fn bare_mailbox(random: &mut Rng, options: MailboxOptions) -> Result<Runner> {
    let mailbox = Unowned::<()>::new(&options)?;
    let (sender, budget) = (mailbox.sender(), random.choice([0, 0, 5, 1000]).unwrap());
    let owner = thread::spawn(move || {
        let mailbox = &mut mailbox.adopt();
        loop {
            match if budget == 0 { mailbox.run(&mut ()).map(drop) } else { poll(mailbox, budget) } {
                Err(error) if error.to_string().contains(ON_PURPOSE) => {}
                outcome => return outcome,
            }
        }
    });
    Ok(Runner {
        destinations: classes(&sender),
        survives_panics: true,
        end: Box::new(move |ending| match ending {
            Ending::Graceful => sender.control().quiesce(),
            Ending::Cancel => sender.control().close(),
            Ending::FromInside => sender.post(|_, cx| cx.close()).unwrap(),
        }),
        join: Box::new(|| owner.join().unwrap()),
    })
}

/// Drives the mailbox as a host's event loop does.
fn poll(mailbox: &mut Mailbox<()>, budget: u64) -> Result<()> {
    mailbox.descriptor()?;
    loop {
        match mailbox.step(&mut (), Budget::count(budget))? {
            Step::More => {}
            Step::Idle { next_timer } => {
                let timeout = next_timer.map_or(-1, |it| it.as_nanos().div_ceil(1_000_000) as i32);
                crate::readable::is_readable(mailbox.descriptor()?, timeout);
            }
            Step::Exited(_) => return Ok(()),
        }
    }
}

fn task(_: &mut Rng, options: MailboxOptions) -> Result<Runner> {
    let mailbox = Unowned::<()>::new(&options)?;
    let sender = mailbox.sender();
    let task = Task::spawn(TaskOptions::named("soak"), MailboxTask::new(mailbox, ()))?;
    let joined = task.clone();
    Ok(Runner {
        destinations: classes(&sender),
        survives_panics: false,
        end: Box::new(move |ending| match ending {
            Ending::Graceful => task.stop(),
            Ending::Cancel => task.cancel(),
            Ending::FromInside => sender.post(|_, _| panic_quietly()).unwrap(),
        }),
        join: Box::new(move || joined.join(Duration::MAX)),
    })
}

/// Tasks that pass mail on to each other, and stop together even if one is cancelled or fails.
fn peers(random: &mut Rng, options: MailboxOptions) -> Result<Runner> {
    let (mut senders, mut tasks) = (Vec::new(), Vec::new());
    for _ in 0..random.usize(2..=3) {
        let mailbox = Unowned::<()>::new(&options)?;
        senders.push(mailbox.sender());
        tasks.push(Task::spawn(TaskOptions::named("peer"), MailboxTask::new(mailbox, ()))?);
    }
    let relay = Relay(senders.iter().cloned().collect());
    let mut destinations = Vec::from_iter(senders.iter().flat_map(classes));
    destinations.extend(vec![relay; destinations.len()].into_iter().map(Destination::new));
    let (victim, (report, outcome)) = (random.usize(..tasks.len()), mpsc::channel());
    Ok(Runner {
        destinations,
        survives_panics: false,
        end: Box::new(move |ending| {
            match ending {
                Ending::Graceful => {}
                Ending::Cancel => tasks[victim].cancel(),
                Ending::FromInside => senders[victim].post(|_, _| panic_quietly()).unwrap(),
            }
            report.send(stop_together(&tasks, Duration::MAX)).unwrap();
        }),
        join: Box::new(move || outcome.recv().unwrap()),
    })
}

/// Records go through an inlet and small channels to parallel sinks, with checkpoints between
/// them, while each sink also gets mail.
fn job(random: &mut Rng, mailbox: MailboxOptions) -> Result<Runner> {
    let mut options = JobOptions::default();
    options.channels.buffers = random.usize(1..=8);
    options.channels.buffer_size = 1 << random.u8(4..15);
    options.checkpoint_every = Duration::from_micros(random.u64(100..5000));
    let (inlet, source) = Chain::inlet::<Token>("tokens", &InletOptions::default())?;
    let sink = |_| Chain::input::<Token>().sink(Token::run).mailbox(mailbox.clone()).build();
    let sinks = (0..random.usize(1..=3)).map(sink).collect::<Result<Vec<_>>>()?;
    let key = |_| Destination::new((inlet.clone(), Meta::default().keyed(random.i32(..))));
    let mut destinations: Vec<_> = (0..3).map(key).collect();
    destinations.extend(sinks.iter().flat_map(|sink| classes(&sink.sender())));
    let sender = sinks[0].sender();

    let mut builder = JobBuilder::new(&options)?;
    let from = builder.chain("source", vec![source.build_with_outputs()?])?;
    let to = builder.chain("sink", sinks)?;
    builder.connect(from, to, Edge::ByKey)?;
    builder.on_checkpoint(|job, taken| taken.map_or(Ok(()), |taken| job.confirm(taken.id())));
    let job = std::sync::Arc::new(builder.submit(&Executor::unpinned(4)?)?);
    let joined = job.clone();
    Ok(Runner {
        destinations,
        survives_panics: false,
        end: Box::new(move |ending| match ending {
            Ending::Graceful => job.stop(),
            Ending::Cancel => job.cancel(),
            Ending::FromInside => sender.post(|_, _| panic_quietly()).unwrap(),
        }),
        join: Box::new(move || joined.join(Duration::MAX)),
    })
}
