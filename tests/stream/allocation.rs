//! Nothing is allocated for a record, in a chain or in a channel, and a refusal is an error.

use allocation_counter::measure;
use corepost::ErrorKind;
use corepost::mailbox::Budget;
use corepost::stream::*;

use crate::support::*;

#[test]
fn a_record_passes_down_a_chain_without_allocation() {
    let chain =
        Chain::iter(0_u64..).map(|n| n + 1).filter(|n| n % 2 == 0).flat_map(|n| [n; 2]).boxed();
    let bytes = chain.key_by(|&n| n as i32).process::<[u8], _>(|n, out| out.emit(&n.to_le_bytes()));
    let mut task = bytes.sink(|bytes| assert_eq!(bytes.len(), 8)).build().unwrap().start().unwrap();
    let allocated = measure(|| {
        while task.handle().counters().records_in < 10_000 {
            let _ = task.step(Budget::count(1)).unwrap();
        }
    });
    assert_eq!(allocated.count_total, 0);
}

#[test]
fn an_inlet_and_mail_to_an_operator_allocate_nothing_once_warm() {
    struct Sum(usize);
    impl Operator for Sum {
        type In = str;
        type Out = ();
        fn process(&mut self, text: &str, _: &mut Output<()>) -> corepost::Result<()> {
            self.0 += text.len();
            Ok(())
        }
    }
    let (inlet, chain) = Chain::inlet::<str>("in", &InletOptions::default()).unwrap();
    let mut task = chain.operator("sum", Sum(0)).build().unwrap();
    let sum = task.operator::<Sum>("sum").unwrap();
    let mut task = task.start().unwrap();
    let mut round = |n| {
        inlet.push_with("text", Meta::NONE.at(n), Some(1), PATIENCE).unwrap();
        let _ = settle(&mut task);
        sum.post(move |sum, _| assert_eq!(sum.0 as i64, 4 * n)).unwrap();
    };
    // It is warm once each place of its ring has been used.
    let lap = 4 * InletOptions::default().capacity as i64;
    (1..lap).for_each(&mut round);
    assert_eq!(measure(|| (lap..2 * lap).for_each(round)).count_total, 0);
}

#[test]
fn large_records_leave_no_large_buffers() {
    let (inlet, chain) = Chain::inlet::<[u8]>("in", &InletOptions::default()).unwrap();
    let echo = AsyncOperator::<[u8], [u8]>::new(&AsyncOptions::default(), |b, it| it.complete(b));
    let mut task = chain.then(echo.unwrap()).build().unwrap().start().unwrap();
    let large = vec![0; 1 << 20];
    let kept = measure(|| {
        for _ in 0..8 {
            inlet.push(&large).unwrap();
            let _ = settle(&mut task);
        }
    });
    assert!(kept.bytes_current < 1 << 16, "{kept:?}");
}

#[test]
fn writing_to_a_channel_allocates_nothing_once_warm() {
    const WARM: u64 = 2000;
    let (allocated, mut options) = (Log::new(), narrow());
    options.channels.overdraft = 0;
    options.channels.flush_delay = std::time::Duration::MAX;
    let mut report = allocated.adder();
    let from = Chain::iter([()]).process::<Raw, _>(move |(), out| {
        let mut send =
            |n: u64| out.emit_with(Record::Bytes(&n.to_le_bytes()), Meta::NONE.keyed(1)).unwrap();
        (0..WARM).for_each(&mut send);
        report(measure(|| (WARM..10 * WARM).for_each(send)).count_total);
    });
    let to = Chain::input::<Raw>().build().unwrap();
    let job = pair(&options, vec![from.build_with_outputs().unwrap()], Edge::ByKey, vec![to]);
    submit(job).join(PATIENCE).unwrap();
    assert_eq!(allocated.take(), [0]);
}

/// Records that each need as many bytes as they say.
struct Needy {
    _unsized: [()],
}

impl Data for Needy {
    type Item<'a> = usize;
    type Batch = Vec<u8>;

    fn reserve(batch: &mut Vec<u8>, bytes: &usize) -> bool {
        batch.try_reserve(*bytes).is_ok()
    }

    fn store(batch: &mut Vec<u8>, bytes: usize) -> usize {
        batch.resize(batch.len() + bytes, 0);
        bytes
    }

    fn take(batch: &mut Vec<u8>) -> Option<usize> {
        batch.pop().map(|_| 1)
    }

    fn clear(batch: &mut Vec<u8>) {
        batch.clear();
    }
}

#[test]
fn a_record_that_there_is_no_memory_for_is_an_error() {
    let (inlet, _chain) = Chain::inlet::<Needy>("in", &InletOptions::default()).unwrap();
    let refused = inlet.push(usize::MAX).unwrap_err();
    assert_eq!((refused.kind, refused.value), (ErrorKind::OutOfMemory, usize::MAX));
    inlet.push(1).unwrap();

    let from = Chain::pull::<Needy, _>(|out| out.emit(usize::MAX)).build_with_outputs().unwrap();
    let to = Chain::input::<Needy>().build().unwrap();
    let job = submit(pair(&narrow(), vec![from], Edge::Forward, vec![to]));
    assert_error(job.join(PATIENCE), ErrorKind::OutOfMemory, "");

    let lookup =
        AsyncOperator::<usize, Needy>::new(&AsyncOptions::default(), |n, it| it.complete(n));
    let task = Chain::iter([usize::MAX]).then(lookup.unwrap()).build().unwrap();
    assert_error(task.run(), ErrorKind::OutOfMemory, "");
}
