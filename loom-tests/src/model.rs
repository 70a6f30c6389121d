//! Running one model to its end, and checking that it looked where it was meant to.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::{Arc, Once};
use std::time::Instant;

thread_local! {
    static REACHED: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
    static EXECUTIONS: Cell<u64> = const { Cell::new(0) };
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// Notes that this execution has led to `outcome`; see [`Model::reaching`].
pub fn reached(outcome: impl ToString) {
    REACHED.with_borrow_mut(|outcomes| outcomes.insert(outcome.to_string()));
}

/// How a model is searched, and what the search must find.
///
/// Any panic fails it, even one that the library catches. To panic on purpose, call
/// `std::panic::resume_unwind`.
#[must_use]
pub struct Model {
    bound: Option<usize>,
    fences: bool,
    /// Whether there is a heavy barrier, in each search.
    barriers: &'static [bool],
    outcomes: BTreeSet<String>,
}

impl Model {
    /// Tries every interleaving.
    pub fn exhaustive() -> Self {
        Self { bound: None, fences: true, barriers: &[false], outcomes: BTreeSet::new() }
    }

    /// Tries the interleavings with at most `preemptions` switches from a thread that could go on.
    pub fn bounded(preemptions: usize) -> Self {
        Self { bound: Some(preemptions), ..Self::exhaustive() }
    }

    /// Leaves out the library's fences, which in loom can hide a missing ordering. For models in
    /// which nobody sleeps and nothing races with a close.
    pub fn without_fences(self) -> Self {
        Self { fences: false, ..self }
    }

    /// Searches a second time with `membarrier`, so that posts and pushes skip their fences.
    pub fn with_and_without_barrier(self) -> Self {
        Self { barriers: &[false, true], ..self }
    }

    /// Searches only with `membarrier`.
    pub fn with_barrier(self) -> Self {
        Self { barriers: &[true], ..self }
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
        corepost::model::set_fences(self.fences);
        let (body, start) = (Arc::new(body), Instant::now());
        let searches =
            cases.into_iter().flat_map(|case| self.barriers.iter().map(move |&it| (case, it)));
        for (case, barrier) in searches {
            corepost::model::set_barrier(barrier);
            let body = Arc::clone(&body);
            self.builder().check(move || {
                EXECUTIONS.set(EXECUTIONS.get() + 1);
                body(case);
                assert!(!PANICKED.take(), "the library caught a panic of the model's");
            });
        }
        println!(
            "{:<76} {:>9} {:>8} executions {:>5.1} s",
            std::thread::current().name().unwrap_or_default(),
            self.bound.map_or("no bound".into(), |bound| format!("bound {bound}")),
            EXECUTIONS.take(),
            start.elapsed().as_secs_f64(),
        );
        assert_eq!(REACHED.take(), self.outcomes, "the outcomes reached are not those expected");
    }

    /// Overrides each `LOOM_*` variable that could end a search early as a pass.
    fn builder(&self) -> loom::model::Builder {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = self.bound;
        builder.max_duration = None;
        builder.max_permutations = None;
        builder.checkpoint_file = None;
        // Going past this is a failure.
        builder.max_branches = 20_000;
        builder
    }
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
