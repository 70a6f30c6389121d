//! The README's table and chart: the main cases, each against its closest rival.

use std::fs;
use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::figures::{Comparison, Spread};
use crate::report::closest;

const HEADLINES: [(&str, &str); 16] = [
    ("c-post-1", "Posts from C, 1 producer"),
    ("c-post-4", "Posts from C, 4 producers"),
    ("c-batch", "Posts from C, 64 a call"),
    ("c-feed", "A feed from C"),
    ("c-feed-batch", "A feed from C, 64 values a push"),
    ("cpp-exchange", "Records by key to two tasks, from C++"),
    ("cpp-nexmark-q2", "NEXMark q2 in C++: a filter"),
    ("cpp-nexmark-q3", "NEXMark q3 in C++: a join"),
    ("cpp-nexmark-q4", "NEXMark q4 in C++: state and timers"),
    ("cpp-nexmark-q5", "NEXMark q5 in C++: sliding windows"),
    ("cpp-nexmark-q7", "NEXMark q7 in C++: tumbling windows"),
    ("cpp-nexmark-q8", "NEXMark q8 in C++: a windowed join"),
    ("cpp-nexmark-q11", "NEXMark q11 in C++: sessions"),
    ("post-1", "Posts from Rust, 1 producer"),
    ("contend", "Posts from Rust, from two cores at once"),
    ("round-trip", "A round trip from Rust, spinning"),
];

struct Headline {
    work: &'static str,
    ours: String,
    rival: String,
    /// The lower quartile, the median and the upper one.
    ratio: [f64; 3],
}

/// Keeps a run's headlines in `out`, and writes the table and the chart from the latest of each.
pub fn update(comparisons: &[Comparison], out: &Path) -> Result<()> {
    let folder = out.join("headlines");
    fs::create_dir_all(&folder)?;
    for c in comparisons.chunk_by(|a, b| a.case == b.case).map(closest) {
        let (ours, Spread { low, median, high }) =
            (c.unit.show(c.all.ours, c.all.rounds), c.all.ratio);
        fs::write(folder.join(c.case), format!("{ours}\t{}\t{low}\t{median}\t{high}", c.rival))?;
    }
    let read = |(case, work)| {
        let line = fs::read_to_string(folder.join(case)).ok()?;
        let [ours, rival, low, median, high] = line.split('\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let ratio = [low.parse().ok()?, median.parse().ok()?, high.parse().ok()?];
        Some(Headline { work, ours: ours.into(), rival: rival.into(), ratio })
    };
    let headlines = Vec::from_iter(HEADLINES.into_iter().filter_map(read));
    fs::write(out.join("headlines.md"), table(&headlines))?;
    chart(&headlines, &out.join("speed.svg"))
}

fn table(headlines: &[Headline]) -> String {
    let row = |Headline { work, ours, rival, ratio: [_, ratio, _] }: &Headline| {
        format!("| {work} | {ours} | {rival} | {ratio:.1} |\n")
    };
    let rows: String = headlines.iter().map(row).collect();
    format!("| Work | corepost | Closest rival | Ratio |\n| --- | ---: | --- | ---: |\n{rows}")
}

/// A bar for each ratio, from 1, on a scale of doublings, with a line between its quartiles.
fn chart(bars: &[Headline], path: &Path) -> Result<()> {
    let ends = bars.iter().flat_map(|bar| bar.ratio.map(f64::log2));
    let (left, right) = ends.fold((-1.0_f64, 1.0_f64), |(left, right), end| {
        (left.min(end.floor()), right.max(end.ceil()))
    });

    let canvas = SVGBackend::new(path, (860, 100 + 26 * bars.len() as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption("Speed against the closest rival", ("sans-serif", 20))
        .margin(16)
        .margin_left(440)
        .x_label_area_size(28)
        .build_cartesian_2d(left..right, 0.0..bars.len().max(1) as f64)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_labels((right - left) as usize + 1)
        .x_label_formatter(&|doublings| doublings.exp2().to_string())
        .draw()?;
    let label = TextStyle::from(("sans-serif", 15)).pos(Pos::new(HPos::Right, VPos::Center));
    for (row, Headline { work, rival, ratio: [low, median, high], .. }) in
        bars.iter().rev().enumerate()
    {
        let y = row as f64 + 0.5;
        let colour = if *median < 1.0 { RGBColor(230, 159, 0) } else { RGBColor(0, 114, 178) };
        let corners = [(0.0, y - 0.35), (median.log2(), y + 0.35)];
        chart.draw_series([Rectangle::new(corners, colour.filled())])?;
        let quartiles = [(low.log2(), y), (high.log2(), y)];
        chart.draw_series([PathElement::new(quartiles, BLACK)])?;
        let (x, y) = chart.backend_coord(&(left, y));
        canvas.draw_text(&format!("{work} ({rival})"), &label, (x - 8, y))?;
    }
    Ok(canvas.present()?)
}
