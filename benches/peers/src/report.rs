//! The results as tab-separated values and as Markdown.

use crate::figures::{Comparison, Distance, NEAR, Outcome, Spread, Unit};
use crate::rounds::{Round, Skipped};

const HEADER: &str = "\
    | Case | Rival's best form | corepost | Rival | Ratio (quartiles) | Target | Near cores | Distant cores |\n\
    | --- | --- | ---: | ---: | ---: | --- | ---: | ---: |\n";

/// One row for each comparison that has the outcome that `pick` asks for.
pub fn tsv(comparisons: &[Comparison], pick: fn(&Comparison) -> Option<&Outcome>) -> String {
    let line = |c: &Comparison| {
        let Outcome { ours, theirs, ratio, rounds, .. } = pick(c)?;
        let unit = match c.unit {
            Unit::Rate(things) => format!("{things}/s"),
            Unit::Nanoseconds => "ns".to_owned(),
            Unit::Count(things, each) => format!("of-{}-{things}", each * *rounds as u64),
        };
        let (case, rival, ratio) = (c.case, c.rival, ratio.median);
        Some(format!("{case}\t{rival}\t{ours:.0}\t{theirs:.0}\t{unit}\t{ratio:.3}\n"))
    };
    let lines: String = comparisons.iter().filter_map(line).collect();
    format!("case\trival\tcorepost_value\trival_value\tunit\tratio\n{lines}")
}

fn ratio(c: &Comparison) -> f64 {
    c.all.ratio.median
}

/// The rival that leaves the lowest ratio, among those of a case that have its first target. The
/// others, such as a loop that carries nothing, are there for scale.
pub fn closest(case: &[Comparison]) -> &Comparison {
    let rivals = case.iter().take_while(|c| c.target == case[0].target);
    rivals.min_by(|a, b| ratio(a).total_cmp(&ratio(b))).expect("the case has a rival")
}

fn with_quartiles(Spread { low, median, high }: Spread) -> String {
    format!("{median:.2} ({low:.2} to {high:.2})")
}

fn row(c: &Comparison) -> String {
    let show = |outcome: &Outcome| {
        [outcome.ours, outcome.theirs].map(|figure| c.unit.show(figure, outcome.rounds))
    };
    let target = c.target.map_or(String::new(), |target| {
        format!("{target:.2}, {}", if ratio(c) >= target { "met" } else { "**missed**" })
    });
    let apart = |outcome: &Option<Outcome>| {
        outcome.as_ref().map_or(String::new(), |outcome| {
            let (ratio, rounds) = (outcome.ratio.median, outcome.rounds);
            format!("{ratio:.2} ({}; {rounds} rounds)", show(outcome).join(" to "))
        })
    };
    let (figures, spread) = (show(&c.all).join(" | "), with_quartiles(c.all.ratio));
    let (near, distant) = (apart(&c.near), apart(&c.distant));
    format!(
        "| `{}` | {} | {figures} | {spread} | {target} | {near} | {distant} |\n",
        c.case, c.all.form
    )
}

/// Every comparison; then, for each target of each case, the rival that leaves the lowest ratio.
pub fn markdown(comparisons: &[Comparison]) -> String {
    let targets = comparisons.chunk_by(|a, b| a.case == b.case && a.target == b.target);
    let reached: String = targets.map(closest).filter(|c| c.target.is_some()).map(row).collect();
    let all: String = comparisons.iter().map(row).collect();
    format!(
        "### Every rival\n\n{HEADER}{all}\n### The ratio reached for each target\n\n{HEADER}{reached}"
    )
}

/// The manual's table: a row for each case, with each ratio once.
pub fn for_the_manual(comparisons: &[Comparison]) -> String {
    let row = |case: &[Comparison]| {
        let best = closest(case);
        let others = case.iter().filter(|c| c.rival != best.rival);
        let others: Vec<_> = others.map(|c| format!("{} {:.2}", c.all.form, ratio(c))).collect();
        let mut ratios = with_quartiles(best.all.ratio);
        if let (Some(near), Some(distant)) = (&best.near, &best.distant) {
            ratios +=
                &format!("; near {:.2}, distant {:.2}", near.ratio.median, distant.ratio.median);
        }
        let (ours, others) = (best.unit.show(best.all.ours, best.all.rounds), others.join("; "));
        format!("| `{}` | {ours} | {} | {ratios} | {others} |\n", best.case, best.all.form)
    };
    let rows: String = comparisons.chunk_by(|a, b| a.case == b.case).map(row).collect();
    format!(
        "| Case | corepost | Closest rival | Ratio (quartiles) | Ratios to the others |\n\
         | --- | ---: | --- | --- | --- |\n{rows}"
    )
}

/// The processor, and how far apart its cores were each time that was measured.
pub fn machine(round: &Round, rounds: usize, turn: &str, distances: &[f64]) -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map_or("unknown", |(_, value)| value.trim())
    };
    let share = |distance| {
        let found = distances.iter().copied().filter(|&nanos| Distance::of(nanos) == distance);
        match found.clone().count() {
            0 => "never".to_owned(),
            count => format!(
                "{:.0}% of the time, with a median of {:.0} ns",
                100.0 * count as f64 / distances.len() as f64,
                Spread::of(found).median
            ),
        }
    };
    format!(
        "| Conditions | |\n| --- | --- |\n\
         | Processor | {}, family {}, model {} |\n\
         | Cores | {} |\n\
         | Near cores: a cache line's round trip within {NEAR} ns | {} |\n\
         | Distant cores | {} |\n\
         | Rounds | {rounds}, with turns of {turn} |\n",
        field("model name"),
        field("cpu family"),
        field("model"),
        1 + round.cores.producers.len(),
        share(Distance::Near),
        share(Distance::Distant),
    )
}

pub fn skipped(skipped: &[Skipped]) -> String {
    let line = |s: &Skipped| format!("- Skipped {} in `{}`: {}.\n", s.name, s.case, s.how_to_get);
    let mut lines: Vec<_> = skipped.iter().map(line).collect();
    lines.dedup();
    lines.concat()
}
