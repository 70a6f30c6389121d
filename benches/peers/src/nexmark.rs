//! The NEXMark queries, by the rules in tests/nexmark/QUERIES.md. They are a run of their own, because
//! one of Flink's turns takes seconds.
//!
//! Every contender is a program, which finds the pool of events beside itself in nexmark.pool. For each
//! line `QUERY PARALLELISM LAPS` it runs one job, and answers `NANOSECONDS ROWS CHECKSUM`.

use std::fs;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::external::{CPP_NEXMARK, FLINK_NEXMARK, NEXMARK, Program, Request};
use crate::figures::{Comparison, Series, Spread, Unit};
use crate::rounds::{self, Case, Contender, Played, Round};
use crate::{choose, first_round, headlines, report};

const EVENTS: Unit = Unit::Rate("events");
/// The contender that is corepost from C++.
const CPP: &str = "c++";
const POOL: u64 = 1_000_000;
const LAPS: u64 = 20;
const WARM_UP_LAPS: u64 = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// The cases to run [default: all]
    cases: Vec<String>,
    /// Turns that each contender takes at each parallelism
    #[arg(long, default_value = "5")]
    rounds: NonZero<usize>,
    /// Run only this rival; may be repeated [default: all]
    #[arg(long = "rival")]
    rivals: Vec<String>,
    /// Where the results go; the contenders are in its folder `peers`
    #[arg(long, default_value = "build")]
    out: PathBuf,
}

#[derive(Clone, Copy)]
struct Query {
    name: &'static str,
    /// The ratios to Flink that corepost aims for, from Rust and from C++.
    targets: [f64; 2],
    /// The rows and their checksum, which every turn of every contender must give.
    answer: (u64, u64),
}

const QUERIES: [Query; 7] = [
    Query { name: "q2", targets: [2.5, 2.0], answer: (151135, 1188020831742) },
    Query { name: "q3", targets: [4.0, 3.0], answer: (123940, 74442338900) },
    Query { name: "q4", targets: [7.0, 5.0], answer: (5, 32785461236400) },
    Query { name: "q5", targets: [12.0, 10.0], answer: (1165, 1980501860962641) },
    Query { name: "q7", targets: [15.0, 10.0], answer: (201, 683420604210032) },
    Query { name: "q8", targets: [4.0, 3.0], answer: (169660, 288422202782659760) },
    Query { name: "q11", targets: [25.0, 18.0], answer: (398280, 1354152882348370560) },
];

impl Query {
    fn case(self) -> Case {
        let corepost = self.at_better_parallelism("corepost", NEXMARK, "corepost");
        Case::new(format!("nexmark-{}", self.name).leak(), EVENTS, corepost)
            .against(self.targets[0], [self.at_better_parallelism("flink", FLINK_NEXMARK, "flink")])
            .against(None, [self.contender("plain", NEXMARK, "plain", 1)])
            .against(None, [self.at_better_parallelism(CPP, CPP_NEXMARK, "corepost")])
    }

    /// Those of its case, and the same turns of C++ against Flink's and Rust's.
    fn comparisons(self, played: &Case) -> impl Iterator<Item = Comparison> {
        let case = &*format!("cpp-{}", played.name).leak();
        let of_cpp = move |(name, rival, target)| {
            Some(Comparison { case, rival, target, ..played.comparison(CPP, name)? })
        };
        let rivals = [("flink", "flink", Some(self.targets[1])), ("corepost", "rust", None)];
        played
            .comparisons()
            .filter(|it| it.rival != CPP)
            .chain(rivals.into_iter().filter_map(of_cpp))
    }

    fn at_better_parallelism(
        self,
        name: &'static str,
        program: Program,
        variant: &'static str,
    ) -> Contender {
        let at = |parallelism| {
            self.contender(name, program, variant, parallelism)
                .shown_as(&format!("{name}, parallelism {parallelism}"))
        };
        at(1).or(at(2))
    }

    fn contender(
        self,
        name: &'static str,
        program: Program,
        variant: &'static str,
        parallelism: usize,
    ) -> Contender {
        let request = Request { program, variant, work: self.name };
        Contender::new(name, move |round| self.turn(request, round, parallelism)).needing(program)
    }

    fn turn(self, request: Request, round: &Round, parallelism: usize) -> Result<f64> {
        let laps = if round.warms_up { WARM_UP_LAPS } else { LAPS };
        let line = request.ask_with(round, &format!("{parallelism} {laps}"))?;
        let numbers: Vec<u64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [nanoseconds, rows, checksum] = numbers[..] else {
            bail!("`{line}` is not NANOSECONDS ROWS CHECKSUM");
        };
        let (given, right) = ((rows, checksum), self.answer);
        ensure!(
            round.warms_up || given == right,
            "the rows and checksum are {given:?}, not {right:?}"
        );
        Ok((laps * POOL) as f64 * 1e9 / nanoseconds as f64)
    }
}

/// The speed of each contender at each parallelism.
fn every_form(cases: &[Case]) -> String {
    let row = |case: &Case, series: &Series| {
        let Spread { low, median, high } = series.spread();
        let [low, median, high] = [low, median, high].map(|rate| rate / 1e6);
        format!("| `{}` | {} | {median:.1} ({low:.1} to {high:.1}) |\n", case.name, series.form)
    };
    let rows: String =
        cases.iter().flat_map(|case| case.series().map(|series| row(case, series))).collect();
    format!(
        "### Every form\n\n| Case | Form | Million events/s (quartiles) |\n| --- | --- | ---: |\n{rows}"
    )
}

pub fn compare(Arguments { cases, rounds, rivals, out }: &Arguments) -> Result<()> {
    let cases = Vec::from_iter(cases.iter().map(|it| it.trim_start_matches("cpp-").to_owned()));
    let rivals = Vec::from_iter(rivals.iter().flat_map(|it| [it.clone(), CPP.to_owned()]));
    let chosen = choose(QUERIES.map(Query::case).into(), &[], &cases, &rivals)?;
    let round = first_round(Duration::ZERO, out)?;
    let Played { cases, skipped, distances } = rounds::play(chosen, &round, rounds.get())?;

    let query = |case: &Case| QUERIES.into_iter().find(|it| case.name.ends_with(it.name));
    let comparisons = cases.iter().filter_map(|case| Some(query(case)?.comparisons(case)));
    let comparisons: Vec<_> = comparisons.flatten().collect();
    let machine = report::machine(&round, rounds.get(), &format!("{LAPS} laps"), &distances);
    let (tables, skipped) = (report::markdown(&comparisons), report::skipped(&skipped));
    let page = format!("{}\n{tables}\n{machine}\n{skipped}", every_form(&cases));
    print!("{page}");
    fs::write(out.join("nexmark.md"), page)?;
    fs::write(out.join("nexmark.tsv"), report::tsv(&comparisons, |c| Some(&c.all)))?;
    headlines::update(&comparisons, out)?;
    println!("Wrote nexmark.md and nexmark.tsv in {}", out.display());
    Ok(())
}
