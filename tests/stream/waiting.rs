//! Operators that await futures, and futures that await operators.

use corepost::mailbox::{Mailbox, MailboxOptions, Sender, Unowned};
use corepost::stream::*;
use corepost::task::{MailboxTask, Task, TaskOptions};
use corepost::{ErrorKind, Result};

use crate::support::*;

/// Asks another task about each record, and emits the answers.
struct Lookup {
    table: Sender<u64>,
    in_flight: usize,
}

impl Operator for Lookup {
    type In = u64;
    type Out = u64;

    fn process(&mut self, record: u64, out: &mut Output<u64>) -> Result<()> {
        let table = self.table.clone();
        let answer = async move { table.call_async(move |factor, _| *factor * record).await };
        self.in_flight += 1;
        let emit = |lookup: &mut Self, out: &mut Output<u64>, answer: Result<u64>| {
            lookup.in_flight -= 1;
            out.emit(answer?)
        };
        out.when(answer, emit).map(drop)
    }

    fn is_settled(&self) -> bool {
        self.in_flight == 0
    }
}

#[test]
fn an_operator_emits_what_it_awaited_and_the_end_of_input_waits_for_that() {
    let (log, table) =
        (Log::new(), Unowned::new(&MailboxOptions::default().capacities([2])).unwrap());
    let lookup = Lookup { table: table.sender(), in_flight: 0 };
    let table = Task::spawn(TaskOptions::named("table"), MailboxTask::new(table, 10)).unwrap();
    spawn(Chain::iter(0..50_u64).then(lookup).sink(log.adder()).build().unwrap())
        .join(PATIENCE)
        .unwrap();
    assert_eq!(sorted(log.take()), Vec::from_iter((0..500).step_by(10)));
    table.stop();
    table.join(PATIENCE).unwrap();
}

#[test]
fn a_future_posts_to_an_operator_and_calls_it() {
    let (log, (_inlet, chain), options) = (Log::new(), inlet("in"), MailboxOptions::default());
    let chain = chain.operator("a", Probe::new("a", &log)).operator("b", Probe::new("b", &log));
    let mut task = chain.mailbox(options.clone().capacities([1])).build().unwrap();
    let (to_a, task) = (task.operator::<Probe>("a").unwrap(), spawn(task));
    log.until("a.open");
    let work = async move {
        for n in 1..=2 {
            to_a.post_async(move |_, out| out.emit(n)).await?;
        }
        to_a.call_async(|_, out| out.emit(3)).await??;
        assert_eq!(log.line(), "b.1 b.2 b.3");
        task.stop();
        task.join(PATIENCE)?;
        assert_error(to_a.call_async(|_, _| ()).await, ErrorKind::Closed, "");
        Ok(())
    };
    let mut asker = Mailbox::<()>::new(&options).unwrap();
    asker.when(work, |_, cx, outcome: Result<()>| outcome.map(|()| cx.finish())).unwrap();
    asker.run(&mut ()).unwrap();
}
