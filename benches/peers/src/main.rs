//! corepost measured beside its rivals. `make compare` builds the contenders and runs this;
//! benches/README.md describes the method.

// The rivals of feeds are built, and unused, where there are no feeds.
#![cfg_attr(not(feature = "feeds"), allow(dead_code, unused_imports))]

mod cases;
mod cores;
mod external;
mod figures;
mod headlines;
mod nexmark;
mod queue;
mod report;
mod rounds;
mod serve;
mod studies;
mod work;

use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Parser, Subcommand};

use crate::cores::Cores;
use crate::external::Programs;
use crate::rounds::{Case, Played, Round};

/// Measures corepost beside its rivals, and writes compare.md, compare.tsv and more.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    /// The cases to run [default: all]
    cases: Vec<String>,
    /// Turns that each contender takes
    #[arg(long, default_value = "21")]
    rounds: NonZero<usize>,
    /// The length of a turn, in milliseconds
    #[arg(long, default_value = "40")]
    millis: NonZero<u64>,
    /// Run only this rival; may be repeated [default: all]
    #[arg(long = "rival")]
    rivals: Vec<String>,
    /// Add the rival `base`, the earlier corepost that `make compare BASE=COMMIT` builds
    #[arg(long)]
    base: bool,
    /// Where the results go; the C++ and Java contenders are in its folder `peers`
    #[arg(long, default_value = "build")]
    out: PathBuf,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Take turns for another harness
    Serve(serve::Arguments),
    /// Measure the NEXMark queries, and write nexmark.md and nexmark.tsv
    Nexmark(nexmark::Arguments),
}

impl Arguments {
    fn wants(&self, case: &str) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|chosen| chosen == case)
    }

    /// The chosen cases, each with the chosen rivals.
    fn chosen(&self) -> Result<Vec<Case>> {
        let mut cases = cases::all();
        if self.base {
            cases = cases.into_iter().map(cases::with_base).collect();
        }
        choose(cases, &studies::ALL.map(|study| study.0), &self.cases, &self.rivals)
    }
}

/// Those of the cases that are `chosen`, each with the chosen `rivals`. To choose none is to choose all.
fn choose(
    mut cases: Vec<Case>,
    studies: &[&str],
    chosen: &[String],
    rivals: &[String],
) -> Result<Vec<Case>> {
    check_names("case", chosen, cases.iter().map(|case| case.name).chain(studies.iter().copied()))?;
    check_names("rival", rivals, cases.iter().flat_map(Case::rivals).chain(["none"]))?;
    cases.retain(|case| chosen.is_empty() || chosen.iter().any(|name| name == case.name));
    if !rivals.is_empty() {
        cases.iter_mut().for_each(|case| case.keep_rivals(rivals));
    }
    Ok(cases)
}

fn check_names<'a>(
    kind: &str,
    chosen: &[String],
    known: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let mut known: Vec<_> = known.collect();
    known.sort_unstable();
    known.dedup();
    if let Some(unknown) = chosen.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no {kind} `{unknown}`; the {kind}s are: {}", known.join(" "));
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.command {
        Some(Command::Serve(arguments)) => serve::serve(arguments),
        Some(Command::Nexmark(arguments)) => nexmark::compare(&arguments),
        None => compare(&arguments),
    }
}

/// A round on every core, with the programs in `out`, which it creates.
fn first_round(length: Duration, out: &Path) -> Result<Round> {
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let programs = Arc::new(Programs::in_folder(out.join("peers")));
    Ok(Round { length, cores: Cores::available()?, pauses: 0, warms_up: false, programs })
}

fn compare(arguments: &Arguments) -> Result<()> {
    let (chosen, rounds, out) = (arguments.chosen()?, arguments.rounds.get(), &arguments.out);
    crossfire::detect_backoff_cfg();
    let round = first_round(Duration::from_millis(arguments.millis.get()), out)?;

    let mut studied = String::new();
    for (name, study) in studies::ALL.into_iter().filter(|(name, _)| arguments.wants(name)) {
        studied += &format!("### `{name}`\n\n{}\n", study(&round, rounds, out)?);
    }

    let Played { cases, skipped, distances } = rounds::play(chosen, &round, rounds)?;
    let comparisons: Vec<_> = cases.iter().flat_map(Case::comparisons).collect();
    let machine = report::machine(&round, rounds, &format!("{} ms", arguments.millis), &distances);
    let (tables, skipped) = (report::markdown(&comparisons), report::skipped(&skipped));
    let page = format!("{studied}{tables}\n{machine}\n{skipped}");
    print!("{page}");
    fs::write(out.join("compare.md"), page)?;
    let results = report::for_the_manual(&comparisons);
    fs::write(out.join("results.md"), format!("{machine}\n{results}\n{studied}"))?;
    headlines::update(&comparisons, out)?;
    fs::write(out.join("compare.tsv"), report::tsv(&comparisons, |c| Some(&c.all)))?;
    fs::write(out.join("compare-near.tsv"), report::tsv(&comparisons, |c| c.near.as_ref()))?;
    fs::write(out.join("compare-distant.tsv"), report::tsv(&comparisons, |c| c.distant.as_ref()))?;
    println!("Wrote compare.md and compare.tsv in {}", out.display());
    Ok(())
}
