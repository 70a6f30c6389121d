//! Running one model to its end, and checking that it looked where it was meant to.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::{Arc, Once};
use std::time::Instant;

thread_local! {
    static REACHED: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
    static EXPECTED: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
    static EXECUTIONS: Cell<u64> = const { Cell::new(0) };
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// Notes that this execution has led to `outcome`; see [`Model::reaching`].
pub fn reached(outcome: impl ToString) {
    let outcome = outcome.to_string();
    assert!(EXPECTED.with_borrow(|all| all.contains(&outcome)), "{outcome:?} is not expected");
    REACHED.with_borrow_mut(|outcomes| outcomes.insert(outcome));
}

/// How a model is searched, and what the search must find.
///
/// Any panic fails it, even one that the library catches. To panic on purpose, call
/// `std::panic::resume_unwind`.
#[must_use]
pub struct Model {
    searches: Vec<Search>,
    fences: bool,
    finds_deadlocks: bool,
    lends: bool,
    stretch: Option<usize>,
    outcomes: BTreeSet<String>,
}

struct Search {
    /// Whether there is a heavy barrier.
    barrier: bool,
    bound: Option<usize>,
}

impl Model {
    fn new(bound: Option<usize>) -> Self {
        let searches = vec![Search { barrier: false, bound }];
        let outcomes = BTreeSet::new();
        Self {
            searches,
            fences: true,
            finds_deadlocks: false,
            lends: false,
            stretch: None,
            outcomes,
        }
    }

    /// Tries every interleaving.
    pub fn exhaustive() -> Self {
        Self::new(None)
    }

    /// Tries the interleavings with at most `preemptions` switches from a thread that could go on.
    pub fn bounded(preemptions: usize) -> Self {
        Self::new(Some(preemptions))
    }

    /// Searches each stretch of so many `steps` of the model's [`race`](crate::race) by itself, and
    /// runs all else in one order. That misses what needs two unusual steps far apart.
    pub fn in_stretches(self, steps: usize) -> Self {
        Self { stretch: Some(steps), ..self }
    }

    /// Leaves out the library's full fences, which in loom can hide a missing ordering. For models in
    /// which nobody sleeps and nothing races with a close.
    pub fn without_fences(self) -> Self {
        Self { fences: false, ..self }
    }

    /// Has waits look for a circle of threads, as they always do outside the models.
    pub fn finding_deadlocks(self) -> Self {
        Self { finds_deadlocks: true, ..self }
    }

    /// Searches a second time with `membarrier`, so that posts and pushes skip their fences.
    pub fn with_and_without_barrier(mut self) -> Self {
        self.searches.push(Search { barrier: true, ..self.searches[0] });
        self
    }

    /// The same, with a bound on the second search, which has more steps.
    pub fn and_with_barrier_bounded(mut self, preemptions: usize) -> Self {
        self.searches.push(Search { barrier: true, bound: Some(preemptions) });
        self
    }

    /// Searches only with `membarrier`.
    pub fn with_barrier(mut self) -> Self {
        self.searches[0].barrier = true;
        self
    }

    /// The same, and a ring lends its tail at a thread's first post.
    pub fn lending(self) -> Self {
        self.with_barrier().claiming_plainly()
    }

    /// Has a post try the last claimant's short way first, as it does outside the models. With no
    /// `membarrier`, nothing is lent.
    pub fn claiming_plainly(self) -> Self {
        Self { lends: true, ..self }
    }

    /// The outcomes that must each be [`reached`] by some execution. No other may be.
    pub fn reaching(self, outcomes: impl IntoIterator<Item: ToString>) -> Self {
        Self { outcomes: outcomes.into_iter().map(|outcome| outcome.to_string()).collect(), ..self }
    }

    /// Runs `body` once for each interleaving.
    pub fn check(self, body: impl Fn() + Send + Sync + 'static) {
        self.check_each([()], move |()| body());
    }

    /// Searches `body` once for each of `cases`. Together they must reach the outcomes.
    pub fn check_each<C: Copy + Send + Sync + 'static>(
        self,
        cases: impl IntoIterator<Item = C>,
        body: impl Fn(C) + Send + Sync + 'static,
    ) {
        assert!(!self.outcomes.is_empty(), "a model names the outcomes that it exists for");
        notice_panics();
        EXPECTED.set(self.outcomes.clone());
        corepost::model::set_fences(self.fences);
        corepost::model::set_finds_deadlocks(self.finds_deadlocks);
        corepost::model::set_lends_tails(self.lends);
        let (body, cases) = (Arc::new(body), Vec::from_iter(cases));
        for &Search { barrier, bound } in &self.searches {
            corepost::model::set_barrier(barrier);
            let start = Instant::now();
            let search = |case| {
                let (body, mut builder) = (Arc::clone(&body), builder(bound));
                builder.expect_explicit_explore = self.stretch.is_some();
                builder.check(move || {
                    EXECUTIONS.set(EXECUTIONS.get() + 1);
                    corepost::model::begin_execution();
                    body(case);
                    assert!(!PANICKED.take(), "the library caught a panic of the model's");
                });
            };
            for &case in &cases {
                match self.stretch {
                    Some(steps) => crate::stretches::for_each(steps, || search(case)),
                    None => search(case),
                }
            }
            println!(
                "{:<76} {:>9} {:>8} executions {:>5.1} s{}{}",
                std::thread::current().name().unwrap_or_default(),
                bound.map_or("no bound".into(), |bound| format!("bound {bound}")),
                EXECUTIONS.take(),
                start.elapsed().as_secs_f64(),
                if barrier { ", with membarrier" } else { "" },
                self.stretch.map_or(String::new(), |steps| format!(", in stretches of {steps}")),
            );
        }
        assert_eq!(REACHED.take(), self.outcomes, "the outcomes reached are not those expected");
    }
}

/// Overrides each `LOOM_*` variable that could end a search early as a pass.
fn builder(bound: Option<usize>) -> loom::model::Builder {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = bound;
    builder.max_duration = None;
    builder.max_permutations = None;
    builder.checkpoint_file = None;
    // Going past this is a failure.
    builder.max_branches = 20_000;
    builder
}

/// Whether this execution has failed, after which loom's types must not be used.
pub(crate) fn has_failed() -> bool {
    PANICKED.get()
}

/// The library catches panics in mail, and so would swallow what loom finds there.
fn notice_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICKED.set(true);
            report(panic);
        }));
    });
    PANICKED.set(false);
}
