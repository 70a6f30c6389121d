//! The README's table and chart: the main cases, each against its closest rival.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::figures::Comparison;
use crate::report::closest;

const HEADLINES: [(&str, &str); 14] = [
    ("post-1", "Posts from Rust, 1 producer"),
    ("post-4", "Posts from Rust, 4 producers"),
    ("c-post-1", "Posts from C, 1 producer"),
    ("c-post-4", "Posts from C, 4 producers"),
    ("contend", "Posts from two cores at once"),
    ("one-core", "Posts with everything on one core"),
    ("feed", "A feed from Rust"),
    ("c-feed", "A feed from C"),
    ("feed-batch", "A feed from Rust, 64 values a push"),
    ("c-feed-batch", "A feed from C, 64 values a push"),
    ("feed-bytes", "A feed of 16 to 256 byte records"),
    ("round-trip", "A round trip, spinning"),
    ("chain", "A chain of five stages in Rust"),
    ("exchange", "Records by key to two tasks"),
];

fn headlines(comparisons: &[Comparison]) -> Vec<(&'static str, &Comparison)> {
    let cases: Vec<_> = comparisons.chunk_by(|a, b| a.case == b.case).map(closest).collect();
    let find = |(case, work)| Some((work, *cases.iter().find(|c| c.case == case)?));
    HEADLINES.into_iter().filter_map(find).collect()
}

pub fn table(comparisons: &[Comparison]) -> String {
    let row = |(work, c): (&str, &Comparison)| {
        let (ours, ratio) = (c.unit.show(c.all.ours, c.all.rounds), c.all.ratio.median);
        format!("| {work} | {ours} | {} | {ratio:.2} |\n", c.rival)
    };
    let rows: String = headlines(comparisons).into_iter().map(row).collect();
    format!("| Work | corepost | Closest rival | Ratio |\n| --- | ---: | --- | ---: |\n{rows}")
}

/// A bar for each ratio, from 1, on a scale of doublings, with a line between its quartiles.
pub fn chart(comparisons: &[Comparison], path: &Path) -> Result<()> {
    let bars = headlines(comparisons);
    let ends = bars.iter().flat_map(|(_, c)| [c.all.ratio.low, c.all.ratio.high]);
    let reach = ends.map(|ratio| ratio.log2().abs().ceil()).fold(1.0, f64::max);

    let canvas = SVGBackend::new(path, (760, 100 + 26 * bars.len() as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption("Speed against the closest rival", ("sans-serif", 20))
        .margin(16)
        .margin_left(380)
        .x_label_area_size(28)
        .build_cartesian_2d(-reach..reach, 0.0..bars.len().max(1) as f64)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_labels(2 * reach as usize + 1)
        .x_label_formatter(&|doublings| doublings.exp2().to_string())
        .draw()?;
    let label = TextStyle::from(("sans-serif", 15)).pos(Pos::new(HPos::Right, VPos::Center));
    for (row, (work, c)) in bars.iter().rev().enumerate() {
        let (y, ratio) = (row as f64 + 0.5, c.all.ratio);
        let colour = if ratio.median < 1.0 { RGBColor(230, 159, 0) } else { RGBColor(0, 114, 178) };
        let corners = [(0.0, y - 0.35), (ratio.median.log2(), y + 0.35)];
        chart.draw_series([Rectangle::new(corners, colour.filled())])?;
        let quartiles = [(ratio.low.log2(), y), (ratio.high.log2(), y)];
        chart.draw_series([PathElement::new(quartiles, BLACK)])?;
        let (x, y) = chart.backend_coord(&(-reach, y));
        canvas.draw_text(&format!("{work} ({})", c.rival), &label, (x - 8, y))?;
    }
    Ok(canvas.present()?)
}
