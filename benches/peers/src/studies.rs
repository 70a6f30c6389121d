//! The reports that are not ratios. Each returns a table in Markdown.

use std::path::Path;

use anyhow::Result;
use hdrhistogram::Histogram;
use plotters::prelude::*;

use crate::queue::{ArrayQueue, CAPACITY, Corepost, Crossbeam, Crossfire, Disruptor, Queue};
use crate::rounds::Round;
use crate::work::{footprint, open_loop};

/// Takes the round, the number of rounds and the folder for any files.
type Study = fn(&Round, usize, &Path) -> Result<String>;

/// Memory comes first, while the process's heap has no history.
pub const ALL: [(&str, Study); 2] = [("memory", memory), ("open-loop", latency)];

fn memory(round: &Round, _rounds: usize, _out: &Path) -> Result<String> {
    let mails = footprint::MAILS / 1_000_000;
    let mut text = format!(
        "| Capacity of the class | After {mails} M mails, KiB | After {mails}0 M mails, KiB |\n\
         | ---: | ---: | ---: |\n"
    );
    for capacity in [CAPACITY, 10 * CAPACITY] {
        let [early, late] = footprint::in_use(&round.cores, capacity)?.map(|bytes| bytes / 1024);
        text += &format!("| {capacity} | {early} | {late} |\n");
    }
    let bytes = footprint::per_unit_of_capacity();
    Ok(text + &format!("\nEach unit of capacity takes {bytes:.0} bytes.\n"))
}

type Distribution = (&'static str, Histogram<u64>);

fn latency(round: &Round, rounds: usize, out: &Path) -> Result<String> {
    type Turn = fn(&Round) -> Result<Histogram<u64>>;
    fn entry<Q: Queue>() -> (&'static str, Turn) {
        (Q::NAME, open_loop::delays::<Q>)
    }
    let contenders = [
        entry::<Corepost>(),
        entry::<Crossbeam>(),
        entry::<ArrayQueue>(),
        entry::<Crossfire>(),
        entry::<Disruptor>(),
    ];
    let first = |(name, turn): &(_, Turn)| Ok((*name, turn(round)?));
    let mut distributions = contenders.iter().map(first).collect::<Result<Vec<Distribution>>>()?;
    for _ in 1..rounds {
        for ((_, turn), (_, delays)) in contenders.iter().zip(&mut distributions) {
            delays.add(turn(round)?)?;
        }
    }
    plot(&distributions, &out.join("latency.svg"))?;

    let mut text = "| Delay, ns | p50 | p90 | p99 | p99.9 | p99.99 |\n\
                    | --- | ---: | ---: | ---: | ---: | ---: |\n"
        .to_owned();
    for (name, delays) in &distributions {
        let cells =
            [50.0, 90.0, 99.0, 99.9, 99.99].map(|p| delays.value_at_percentile(p).to_string());
        text += &format!("| {name} | {} |\n", cells.join(" | "));
    }
    Ok(text)
}

/// Delay against percentile. The x axis counts nines: 2 is the 99th percentile.
fn plot(distributions: &[Distribution], path: &Path) -> Result<()> {
    let quantile = |nines: f64| 1.0 - 0.1_f64.powf(nines);
    let curve = |delays: &Histogram<u64>| -> Vec<(f64, f64)> {
        let nines = (3..=40).map(|tenths| f64::from(tenths) / 10.0);
        nines.map(|x| (x, delays.value_at_quantile(quantile(x)) as f64 / 1000.0)).collect()
    };
    let curves: Vec<_> =
        distributions.iter().map(|(name, delays)| (*name, curve(delays))).collect();
    let heights = || curves.iter().flat_map(|(_, points)| points).map(|&(_, y)| y);
    let range = heights().fold(f64::MAX, f64::min) / 2.0..heights().fold(0.0, f64::max) * 2.0;

    let canvas = SVGBackend::new(path, (760, 420)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption("From due to run, at a million mails a second", ("sans-serif", 20))
        .margin(24)
        .x_label_area_size(44)
        .y_label_area_size(64)
        .build_cartesian_2d(0.3..4.0, range.log_scale())?;
    chart
        .configure_mesh()
        .label_style(("sans-serif", 15))
        .max_light_lines(0)
        .x_labels(5)
        .x_label_formatter(&|&x| {
            format!("p{:.*}", (x as usize).saturating_sub(2), 100.0 * quantile(x))
        })
        .x_desc("percentile, from p50")
        .y_desc("microseconds")
        .draw()?;
    let colours = [
        BLACK,
        RGBColor(230, 159, 0),
        RGBColor(86, 180, 233),
        RGBColor(0, 158, 115),
        RGBColor(204, 121, 167),
    ];
    for ((name, points), colour) in curves.into_iter().zip(colours) {
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .label_font(("sans-serif", 15))
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .draw()?;
    Ok(canvas.present()?)
}
