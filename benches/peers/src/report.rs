//! The results as tab-separated values and as Markdown.

use crate::rounds::{Comparison, Skipped, Spread, Unit};

pub const HEADER: &str = "| Case | Rival | corepost | Rival's | Unit | Ratio (quartiles) | Target | Floor, ns |\n\
                      | --- | --- | ---: | ---: | --- | ---: | --- | ---: |\n";

pub fn tsv(comparisons: &[Comparison]) -> String {
    let line = |c: &Comparison| {
        let unit = match c.unit {
            Unit::Rate(things) => format!("{things}/s"),
            Unit::Nanoseconds => "ns".to_owned(),
            Unit::Count(things, each) => format!("of-{}-{things}", each * c.rounds as u64),
        };
        let (case, rival, ratio) = (c.case, c.rival, c.ratio.median);
        format!("{case}\t{rival}\t{:.0}\t{:.0}\t{unit}\t{ratio:.3}\n", c.ours, c.theirs)
    };
    let lines: String = comparisons.iter().map(line).collect();
    format!("case\trival\tcorepost_value\trival_value\tunit\tratio\n{lines}")
}

pub fn row(c: &Comparison) -> String {
    let (scale, decimals, unit) = match c.unit {
        Unit::Rate(things) => (1e6, 1, format!("M {things}/s")),
        Unit::Nanoseconds => (1.0, 0, "ns".to_owned()),
        Unit::Count(things, each) => (1.0, 0, format!("of {} {things}", each * c.rounds as u64)),
    };
    let target = c.target.map_or(String::new(), |target| {
        format!("{target:.2}, {}", if c.ratio.median >= target { "met" } else { "**missed**" })
    });
    let spread = |Spread { low, median, high }, decimals: usize| {
        format!("{median:.decimals$} ({low:.decimals$} to {high:.decimals$})")
    };
    format!(
        "| `{}` | {} | {:.decimals$} | {:.decimals$} | {unit} | {} | {target} | {} |\n",
        c.case,
        c.rival,
        c.ours / scale,
        c.theirs / scale,
        spread(c.ratio, 2),
        spread(c.floor, 0),
    )
}

/// For each target of each case, the rival that came closest; then every comparison.
pub fn markdown(comparisons: &[Comparison]) -> String {
    let closest: String = comparisons
        .chunk_by(|a, b| a.case == b.case && a.target == b.target)
        .filter(|group| group[0].target.is_some())
        .filter_map(|group| group.iter().min_by(|a, b| a.ratio.median.total_cmp(&b.ratio.median)))
        .map(row)
        .collect();
    let all: String = comparisons.iter().map(row).collect();
    format!(
        "### The closest rival for each target\n\n{HEADER}{closest}\n### Every rival\n\n{HEADER}{all}"
    )
}

pub fn skipped(skipped: &[Skipped]) -> String {
    let line = |s: &Skipped| format!("- Skipped {} in `{}`: {}.\n", s.name, s.case, s.how_to_get);
    skipped.iter().map(line).collect()
}
