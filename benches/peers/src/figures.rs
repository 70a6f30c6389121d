//! From the figures of single turns to a comparison.

/// Cores are near if a cache line goes from one to the other and back within this many nanoseconds.
pub const NEAR: f64 = 200.0;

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

/// How far apart the cores are. The host of a virtual machine may change that at any time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distance {
    Near,
    Distant,
}

impl Distance {
    pub fn of(nanos: f64) -> Self {
        if nanos <= NEAR { Self::Near } else { Self::Distant }
    }

    /// The distance during a turn, if it was the same before and after.
    pub fn steady(before: f64, after: f64) -> Option<Self> {
        Some(Self::of(before)).filter(|&before| before == Self::of(after))
    }
}

/// The result of one turn.
#[derive(Clone, Copy)]
pub struct Sample {
    pub figure: f64,
    pub distance: Option<Distance>,
}

/// The turns of one form of a contender, one for each round.
#[derive(Clone)]
pub struct Series {
    pub form: String,
    pub samples: Vec<Sample>,
}

impl Series {
    pub fn spread(&self) -> Spread {
        Spread::of(self.samples.iter().map(|sample| sample.figure))
    }
}

/// corepost against one rival in one case.
pub struct Comparison {
    pub case: &'static str,
    pub rival: &'static str,
    pub unit: Unit,
    pub target: Option<f64>,
    pub all: Outcome,
    pub near: Option<Outcome>,
    pub distant: Option<Outcome>,
}

/// How corepost and a rival's best form did in some rounds.
pub struct Outcome {
    pub form: String,
    pub ours: f64,
    pub theirs: f64,
    /// The rounds' ratios; above 1 favours corepost.
    pub ratio: Spread,
    pub rounds: usize,
}

/// A median with its quartiles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    /// There must be at least one value.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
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
    /// A figure of so many rounds, with its unit, for people to read.
    pub fn show(self, figure: f64, rounds: usize) -> String {
        match self {
            Self::Rate(_) if figure >= 1e7 => format!("{:.0} M/s", figure / 1e6),
            Self::Rate(_) => format!("{:.1} M/s", figure / 1e6),
            Self::Nanoseconds => format!("{figure:.0} ns"),
            Self::Count(things, each) => format!("{figure} of {} {things}", each * rounds as u64),
        }
    }

    /// The form with the best median. There must be one.
    pub fn best<'a>(self, forms: impl Iterator<Item = &'a Series>) -> &'a Series {
        let sign = if self == Self::Nanoseconds { -1.0 } else { 1.0 };
        let merit = |form: &Series| sign * form.spread().median;
        forms.max_by(|a, b| merit(a).total_cmp(&merit(b))).expect("there is a form")
    }

    /// The outcome against the form that leaves corepost the lowest ratio. If a distance is given,
    /// only the rounds count in which both took their turns at that distance.
    pub fn against_best(
        self,
        ours: &Series,
        forms: &[&Series],
        distance: Option<Distance>,
    ) -> Option<Outcome> {
        let counts = |sample: &Sample| distance.is_none() || sample.distance == distance;
        let against = |rival: &&Series| {
            let rounds = ours.samples.iter().zip(&rival.samples);
            let counted = rounds.filter(|(ours, theirs)| counts(ours) && counts(theirs));
            let (ours, theirs): (Vec<_>, Vec<_>) =
                counted.map(|(ours, theirs)| (ours.figure, theirs.figure)).unzip();
            (!ours.is_empty()).then(|| self.outcome(&ours, &theirs, &rival.form))
        };
        forms.iter().filter_map(against).min_by(|a, b| a.ratio.median.total_cmp(&b.ratio.median))
    }

    fn outcome(self, ours: &[f64], theirs: &[f64], form: &str) -> Outcome {
        let median = |values: &[f64]| Spread::of(values.iter().copied()).median;
        let ratios = |a: &[f64], b: &[f64]| Spread::of(a.iter().zip(b).map(|(a, b)| a / b));
        let rounds = ours.len();
        let (ours, theirs, ratio) = match self {
            Self::Rate(_) => (median(ours), median(theirs), ratios(ours, theirs)),
            Self::Nanoseconds => (median(ours), median(theirs), ratios(theirs, ours)),
            Self::Count(..) => {
                let (ours, theirs): (f64, f64) = (ours.iter().sum(), theirs.iter().sum());
                (ours, theirs, Spread::of([ours / theirs.max(1.0)]))
            }
        };
        Outcome { form: form.to_owned(), ours, theirs, ratio, rounds }
    }
}

#[cfg(test)]
mod tests {
    use super::Distance::{Distant, Near};
    use super::*;

    const RATE: Unit = Unit::Rate("mails");

    fn series(form: &str, turns: [(f64, Distance); 3]) -> Series {
        let sample = |(figure, distance)| Sample { figure, distance: Some(distance) };
        Series { form: form.to_owned(), samples: turns.map(sample).into() }
    }

    #[test]
    fn the_ratio_is_the_median_of_each_round_s_ratio_not_the_ratio_of_medians() {
        let outcome = RATE.outcome(&[2., 30., 8.], &[1., 10., 16.], "");
        assert_eq!((outcome.ours, outcome.theirs), (8., 10.));
        assert_eq!(outcome.ratio, Spread { low: 1.25, median: 2., high: 2.5 });
    }

    #[test]
    fn a_shorter_time_favours_corepost() {
        assert_eq!(Unit::Nanoseconds.outcome(&[100.], &[300.], "").ratio.median, 3.);
    }

    #[test]
    fn counts_are_added_up() {
        let outcome = Unit::Count("freezes", 10).outcome(&[10., 10.], &[1., 4.], "");
        assert_eq!((outcome.ours, outcome.theirs, outcome.ratio.median), (20., 5., 4.));
    }

    #[test]
    fn a_rival_s_best_form_counts_at_each_distance() {
        let ours = series("corepost", [(8., Near), (8., Near), (4., Distant)]);
        let plain = series("plain", [(8., Near), (8., Near), (1., Distant)]);
        let pausing = series("pausing", [(4., Near), (4., Near), (2., Distant)]);
        let best = |distance| {
            let outcome = RATE.against_best(&ours, &[&plain, &pausing], distance).unwrap();
            (outcome.form, outcome.ratio.median, outcome.rounds)
        };
        assert_eq!(best(None), ("plain".into(), 1., 3));
        assert_eq!(best(Some(Near)), ("plain".into(), 1., 2));
        assert_eq!(best(Some(Distant)), ("pausing".into(), 2., 1));
    }

    #[test]
    fn corepost_s_best_form_has_the_best_median_not_the_best_turn() {
        let steady = series("steady", [(5., Near); 3]);
        let lucky = series("lucky", [(1., Near), (2., Near), (9., Near)]);
        assert_eq!(RATE.best([&steady, &lucky].into_iter()).form, "steady");
        assert_eq!(Unit::Nanoseconds.best([&steady, &lucky].into_iter()).form, "lucky");
    }

    #[test]
    fn turns_at_different_distances_count_for_neither() {
        let ours = series("corepost", [(8., Near); 3]);
        let rival = series("rival", [(1., Distant); 3]);
        assert!(RATE.against_best(&ours, &[&rival], Some(Near)).is_none());
        assert!(RATE.against_best(&ours, &[&rival], Some(Distant)).is_none());
        assert_eq!(Distance::steady(NEAR / 2., NEAR * 2.), None);
    }
}
