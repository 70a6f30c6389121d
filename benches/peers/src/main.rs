//! corepost measured beside its rivals. `make compare` builds the contenders and runs this;
//! docs/performance.md describes the method.

mod cases;
mod cores;
mod external;
mod queue;
mod report;
mod rounds;
mod studies;
mod work;

use std::fs;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;

use crate::cores::Cores;
use crate::rounds::Round;

/// Measures corepost beside its rivals, and writes compare.tsv, compare.md and latency.svg.
#[derive(Parser)]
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
    /// Where the results go; the C++ and Java contenders are in its folder `peers`
    #[arg(long, default_value = "build")]
    out: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { cases: chosen, rounds, millis, rivals, out } = Arguments::parse();
    let cases = cases::all();
    let known: Vec<_> =
        cases.iter().map(|case| case.name).chain(studies::ALL.map(|s| s.0)).collect();
    if let Some(unknown) = chosen.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no case `{unknown}`; the cases are: {}", known.join(" "));
    }
    let wanted = |name: &str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    crossfire::detect_backoff_cfg();
    let length = Duration::from_millis(millis.get());
    let round = Round { length, cores: Cores::available()?, programs: out.join("peers") };

    let mut sections = Vec::new();
    for (_, study) in studies::ALL.into_iter().filter(|(name, _)| wanted(name)) {
        let section = study(&round, rounds.get(), &out)?;
        println!("{section}");
        sections.push(section);
    }

    let (mut comparisons, mut skipped) = (Vec::new(), Vec::new());
    print!("{}", report::HEADER);
    for mut case in cases.into_iter().filter(|case| wanted(case.name)) {
        if !rivals.is_empty() {
            case.keep_rivals(&rivals);
        }
        let results = case.run(&round, rounds.get(), &mut skipped)?;
        results.iter().for_each(|comparison| print!("{}", report::row(comparison)));
        comparisons.extend(results);
    }
    let skipped = report::skipped(&skipped);
    print!("\n{skipped}");

    sections.insert(0, report::markdown(&comparisons));
    sections.extend((!skipped.is_empty()).then_some(skipped));
    fs::write(out.join("compare.tsv"), report::tsv(&comparisons))?;
    fs::write(out.join("compare.md"), sections.join("\n"))?;
    println!("Wrote compare.tsv and compare.md in {}", out.display());
    Ok(())
}
