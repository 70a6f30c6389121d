//! The method: in each round, every contender of every case takes one short turn.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::cores::Cores;
use crate::external::{Program, Programs};
use crate::figures::{Comparison, Distance, Sample, Series, Unit};
use crate::work::round_trip;

/// How long the distance between the cores is measured for, before and after each turn.
const GLANCE: Duration = Duration::from_millis(1);

/// What a contender needs to know to take one turn.
#[derive(Clone)]
pub struct Round {
    pub length: Duration,
    pub cores: Cores,
    /// How many times a rival's consumer pauses when it has caught up, as corepost's does.
    pub pauses: u32,
    /// Whether the turn does not count.
    pub warms_up: bool,
    pub programs: Arc<Programs>,
}

impl Round {
    pub fn lasting(&self, length: Duration) -> Self {
        Self { length, ..self.clone() }
    }
}

type Turn = Rc<dyn Fn(&Round) -> Result<f64>>;

/// One way of using a contender.
#[derive(Clone)]
struct Form {
    turn: Turn,
    pauses: u32,
    program: Option<Program>,
    series: Series,
}

impl Form {
    fn take_turn(&self, round: &Round) -> Result<f64> {
        (self.turn)(&Round { pauses: self.pauses, ..round.clone() })
            .with_context(|| format!("{} failed", self.series.form))
    }

    /// One turn that is not counted and, for a JVM, more until it has compiled the work.
    /// Returns false if the contender answers that it cannot do this work.
    fn warm_up(&self, round: &Round) -> Result<bool> {
        let round = &Round { warms_up: true, ..round.clone() };
        let able = !self.take_turn(round)?.is_nan();
        let warm = Instant::now() + self.program.map_or(Duration::ZERO, |program| program.warm_up);
        while Instant::now() < warm {
            self.take_turn(round)?;
        }
        Ok(able)
    }
}

/// corepost or a rival. Each of its forms takes its own turns, and the best one counts.
pub struct Contender {
    name: &'static str,
    forms: Vec<Form>,
    target: Option<f64>,
}

impl Contender {
    pub fn new(name: &'static str, turn: impl Fn(&Round) -> Result<f64> + 'static) -> Self {
        let series = Series { form: name.to_owned(), samples: Vec::new() };
        let form = Form { turn: Rc::new(turn), pauses: 0, program: None, series };
        Self { name, forms: vec![form], target: None }
    }

    /// Leaves the contender out if this program has not been built.
    pub fn needing(mut self, program: Program) -> Self {
        self.forms.iter_mut().for_each(|form| form.program = Some(program));
        self
    }

    /// Gives it another name in the tables that people read.
    pub fn shown_as(mut self, name: &str) -> Self {
        self.forms[0].series.form = name.to_owned();
        self
    }

    /// Adds the forms of `other`.
    pub fn or(mut self, other: Self) -> Self {
        self.forms.extend(other.forms);
        self
    }

    /// Adds to each form some whose consumer pauses when it has caught up, for as long as corepost's may.
    pub fn or_pausing(mut self) -> Self {
        for form in self.forms.clone() {
            for pauses in [1, 2, 4] {
                let mut form = Form { pauses, ..form.clone() };
                form.series.form += &format!(", pausing {pauses}");
                self.forms.push(form);
            }
        }
        self
    }
}

pub struct Case {
    pub name: &'static str,
    unit: Unit,
    /// corepost first, then its rivals.
    contenders: Vec<Contender>,
    adjust: fn(&Round) -> Round,
}

/// A contender that is not installed.
pub struct Skipped {
    pub case: &'static str,
    pub name: &'static str,
    pub how_to_get: &'static str,
}

impl Case {
    pub fn new(name: &'static str, unit: Unit, corepost: Contender) -> Self {
        Self { name, unit, contenders: vec![corepost], adjust: Round::clone }
    }

    /// Adds rivals, against each of which the ratio should reach `target`.
    pub fn against(
        mut self,
        target: impl Into<Option<f64>>,
        rivals: impl IntoIterator<Item = Contender>,
    ) -> Self {
        let target = target.into();
        self.contenders.extend(rivals.into_iter().map(|rival| Contender { target, ..rival }));
        self
    }

    /// Changes the length or the cores of every contender's turn.
    pub fn with(self, adjust: fn(&Round) -> Round) -> Self {
        Self { adjust, ..self }
    }

    pub fn rivals(&self) -> impl Iterator<Item = &'static str> {
        self.contenders[1..].iter().map(|rival| rival.name)
    }

    /// Drops the rivals that have none of these names.
    pub fn keep_rivals(&mut self, names: &[String]) {
        let rivals = self.contenders.split_off(1);
        self.contenders.extend(rivals.into_iter().filter(|r| names.iter().any(|n| n == r.name)));
    }

    /// One turn for the rival of this name, or else for corepost, in a round that has been adjusted
    /// already. There is none if the contender's program has not been built.
    pub fn turn_of(&self, name: &str, round: &Round) -> Option<Result<f64>> {
        let named = self.contenders.iter().find(|contender| contender.name == name);
        let form = &named.unwrap_or(&self.contenders[0]).forms[0];
        form.program.is_none_or(|program| round.programs.has(program)).then(|| (form.turn)(round))
    }

    /// Warms up each contender and drops those that cannot run. Returns whether corepost can.
    pub fn prepare(&mut self, round: &Round, skipped: &mut Vec<Skipped>) -> Result<bool> {
        let (case, turn) = (self.name, (self.adjust)(round));
        for Contender { name, forms, .. } in &mut self.contenders {
            for form in std::mem::take(forms) {
                if let Some(program) = form.program.filter(|&p| !round.programs.has(p)) {
                    skipped.push(Skipped { case, name, how_to_get: program.how_to_get });
                } else if form.warm_up(&turn).context(case)? {
                    forms.push(form);
                }
            }
        }
        let can_run = !self.contenders[0].forms.is_empty();
        self.contenders.retain(|contender| !contender.forms.is_empty());
        Ok(can_run)
    }

    /// Gives every form a turn, in a new random order. Before and after each it adds the distance
    /// between the cores, in nanoseconds, to `distances`.
    pub fn play(&mut self, round: &Round, distances: &mut Vec<f64>) -> Result<()> {
        let (turn, glance) = ((self.adjust)(round), round.lasting(GLANCE));
        let mut measure = || round_trip::bare(&glance).inspect(|&nanos| distances.push(nanos));
        let mut forms: Vec<_> = self.contenders.iter_mut().flat_map(|c| &mut c.forms).collect();
        fastrand::shuffle(&mut forms);
        let mut before = measure()?;
        for form in forms {
            let figure = form.take_turn(&turn).context(self.name)?;
            let after = measure()?;
            form.series.samples.push(Sample { figure, distance: Distance::steady(before, after) });
            before = after;
        }
        Ok(())
    }

    /// The turns of every form of every contender.
    pub fn series(&self) -> impl Iterator<Item = &Series> {
        self.contenders.iter().flat_map(|contender| &contender.forms).map(|form| &form.series)
    }

    pub fn comparisons(&self) -> impl Iterator<Item = Comparison> {
        let (ours, rivals) = self.contenders.split_first().expect("corepost has run");
        rivals.iter().map(|rival| self.compare(ours, rival))
    }

    /// The comparison of two contenders by name, if both have run.
    pub fn comparison(&self, ours: &str, rival: &str) -> Option<Comparison> {
        let named = |name| self.contenders.iter().find(|contender| contender.name == name);
        Some(self.compare(named(ours)?, named(rival)?))
    }

    fn compare(&self, ours: &Contender, rival: &Contender) -> Comparison {
        let ours = self.unit.best(ours.forms.iter().map(|form| &form.series));
        let forms: Vec<_> = rival.forms.iter().map(|form| &form.series).collect();
        let outcome = |distance| self.unit.against_best(ours, &forms, distance);
        Comparison {
            case: self.name,
            rival: rival.name,
            unit: self.unit,
            target: rival.target,
            all: outcome(None).expect("there was at least one round"),
            near: outcome(Some(Distance::Near)),
            distant: outcome(Some(Distance::Distant)),
        }
    }
}

/// What the rounds leave.
pub struct Played {
    /// Those in which corepost could run.
    pub cases: Vec<Case>,
    pub skipped: Vec<Skipped>,
    /// Between the cores, in nanoseconds.
    pub distances: Vec<f64>,
}

/// Warms every case up, then plays them all, one round after another.
pub fn play(chosen: Vec<Case>, round: &Round, rounds: usize) -> Result<Played> {
    let (mut cases, mut skipped, mut distances) = (Vec::new(), Vec::new(), Vec::new());
    for mut case in chosen {
        if case.prepare(round, &mut skipped)? {
            cases.push(case);
        }
    }
    let start = Instant::now();
    for done in 1..=rounds {
        cases.iter_mut().try_for_each(|case| case.play(round, &mut distances))?;
        eprint!("\rRound {done} of {rounds} done, after {} s.", start.elapsed().as_secs());
    }
    eprintln!();
    Ok(Played { cases, skipped, distances })
}
