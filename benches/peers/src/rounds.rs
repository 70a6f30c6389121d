//! The method: contenders take short turns, and each is compared with corepost round by round.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::cores::Cores;
use crate::external::{Process, Program};
use crate::work::round_trip;

/// What a contender needs to know to take one turn.
#[derive(Clone)]
pub struct Round {
    pub length: Duration,
    pub cores: Cores,
    /// The folder of the contenders that are programs of their own.
    pub programs: PathBuf,
}

impl Round {
    pub fn lasting(&self, length: Duration) -> Self {
        Self { length, ..self.clone() }
    }
}

/// What a case's figures mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// So many of these a second: more is better.
    Rate(&'static str),
    /// Less is better.
    Nanoseconds,
    /// Successes among so many trials a round, added up over the rounds.
    Count(&'static str, u64),
}

type Turn = Box<dyn FnMut(&Round) -> Result<f64>>;

pub struct Contender {
    name: &'static str,
    turn: Turn,
    program: Option<Program>,
    target: Option<f64>,
}

impl Contender {
    pub fn new(name: &'static str, turn: impl FnMut(&Round) -> Result<f64> + 'static) -> Self {
        Self { name, turn: Box::new(turn), program: None, target: None }
    }

    /// The variant `name` of a program, whose turn is to be asked something.
    pub fn external(
        program: Program,
        name: &'static str,
        mut turn: impl FnMut(&mut Process, &Round) -> Result<f64> + 'static,
    ) -> Self {
        let mut process = Process::new(program, name);
        Self { program: Some(program), ..Self::new(name, move |round| turn(&mut process, round)) }
    }

    /// How to get this contender, if it is not installed.
    fn missing(&self, round: &Round) -> Option<&'static str> {
        let program = self.program?;
        (!round.programs.join(program.file).exists()).then_some(program.how_to_get)
    }

    fn take_turn(&mut self, round: &Round) -> Result<f64> {
        (self.turn)(round).with_context(|| format!("{} failed", self.name))
    }

    /// One turn that is not counted and, for a JVM, more until it has compiled the work.
    fn warm_up(&mut self, round: &Round) -> Result<()> {
        self.take_turn(round)?;
        let warm = Instant::now() + self.program.map_or(Duration::ZERO, |program| program.warm_up);
        while Instant::now() < warm {
            self.take_turn(round)?;
        }
        Ok(())
    }
}

pub struct Case {
    pub name: &'static str,
    unit: Unit,
    /// corepost first, then its rivals.
    contenders: Vec<Contender>,
    adjust: fn(&Round) -> Round,
}

/// corepost against one rival in one case.
pub struct Comparison {
    pub case: &'static str,
    pub rival: &'static str,
    pub unit: Unit,
    pub ours: f64,
    pub theirs: f64,
    /// The per-round ratios; above 1 favours corepost.
    pub ratio: Spread,
    pub target: Option<f64>,
    pub floor: Spread,
    pub rounds: usize,
}

/// A contender that is not installed.
pub struct Skipped {
    pub case: &'static str,
    pub name: &'static str,
    pub how_to_get: &'static str,
}

/// A median with its quartiles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = values.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let quartile = |n: usize| {
            let rank = (sorted.len() - 1) * n;
            f64::midpoint(sorted[rank / 4], sorted[rank.div_ceil(4)])
        };
        Self { low: quartile(1), median: quartile(2), high: quartile(3) }
    }
}

impl Unit {
    /// Our figure, theirs and the ratio, from the figures of each round.
    fn compare(self, ours: &[f64], theirs: &[f64]) -> (f64, f64, Spread) {
        let median = |values: &[f64]| Spread::of(values.iter().copied()).median;
        let ratios = |a: &[f64], b: &[f64]| Spread::of(a.iter().zip(b).map(|(a, b)| a / b));
        match self {
            Self::Rate(_) => (median(ours), median(theirs), ratios(ours, theirs)),
            Self::Nanoseconds => (median(ours), median(theirs), ratios(theirs, ours)),
            Self::Count(..) => {
                let (ours, theirs): (f64, f64) = (ours.iter().sum(), theirs.iter().sum());
                (ours, theirs, Spread::of([ours / theirs.max(1.0)]))
            }
        }
    }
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

    /// Drops the rivals that have none of these names.
    pub fn keep_rivals(&mut self, names: &[String]) {
        let rivals = self.contenders.split_off(1);
        self.contenders.extend(rivals.into_iter().filter(|r| names.iter().any(|n| n == r.name)));
    }

    pub fn run(
        mut self,
        round: &Round,
        rounds: usize,
        skipped: &mut Vec<Skipped>,
    ) -> Result<Vec<Comparison>> {
        let (case, unit) = (self.name, self.unit);
        skipped.extend(self.contenders.iter().filter_map(|contender| {
            Some(Skipped { case, name: contender.name, how_to_get: contender.missing(round)? })
        }));
        if self.contenders[0].missing(round).is_some() {
            return Ok(Vec::new());
        }
        self.contenders.retain(|contender| contender.missing(round).is_none());

        let (floor, figures) = self.interleave(round, rounds).context(case)?;
        let rivals = self.contenders.iter().zip(&figures).skip(1);
        let comparisons = rivals.map(|(&Contender { name: rival, target, .. }, theirs)| {
            let (ours, theirs, ratio) = unit.compare(&figures[0], theirs);
            Comparison { case, rival, unit, ours, theirs, ratio, target, floor, rounds }
        });
        Ok(comparisons.collect())
    }

    /// The floor, and each contender's figure in each round. The order changes every round.
    fn interleave(&mut self, round: &Round, rounds: usize) -> Result<(Spread, Vec<Vec<f64>>)> {
        let (turn, glance) = ((self.adjust)(round), round.lasting(Duration::from_millis(5)));
        self.contenders.iter_mut().try_for_each(|contender| contender.warm_up(&turn))?;
        let mut order: Vec<usize> = (0..self.contenders.len()).collect();
        let (mut floors, mut figures) = (Vec::new(), vec![Vec::new(); order.len()]);
        for _ in 0..rounds {
            floors.push(round_trip::floor(&glance)?);
            fastrand::shuffle(&mut order);
            for &index in &order {
                figures[index].push(self.contenders[index].take_turn(&turn)?);
            }
        }
        Ok((Spread::of(floors), figures))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_is_the_median_of_each_round_s_ratio_not_the_ratio_of_medians() {
        let (ours, theirs, ratio) = Unit::Rate("mails").compare(&[2., 30., 8.], &[1., 10., 16.]);
        assert_eq!((ours, theirs), (8., 10.));
        assert_eq!(ratio, Spread { low: 1.25, median: 2., high: 2.5 });
    }

    #[test]
    fn a_shorter_time_favours_corepost() {
        assert_eq!(Unit::Nanoseconds.compare(&[100.], &[300.]).2.median, 3.);
    }

    #[test]
    fn counts_are_added_up() {
        let (ours, theirs, ratio) = Unit::Count("freezes", 10).compare(&[10., 10.], &[1., 4.]);
        assert_eq!((ours, theirs, ratio.median), (20., 5., 4.));
    }
}
