//! A running job's graph as Graphviz text.

use std::sync::Mutex;
use std::time::Instant;

use super::Job;
use super::graph::{Connection, Graph};
use crate::error::abridged;
use crate::metrics::{Metrics, Value};
use crate::stream::record::Edge;
use crate::sync::lock_plain;

/// The shape of a job, and where its totals stood when it was last drawn.
pub struct Drawing {
    names: Vec<String>,
    edges: Vec<Connection>,
    last: Mutex<Totals>,
}

struct Totals {
    taken: Instant,
    /// The seconds for which each subtask of each chain has been busy.
    busy: Vec<Vec<f64>>,
    /// The records that have been read from each edge.
    records: Vec<f64>,
}

impl Drawing {
    pub fn new(graph: &Graph) -> Self {
        let edges = graph.edges.clone();
        let busy = graph.chains.iter().map(|chain| vec![0.0; chain.tasks.len()]).collect();
        let last = Totals { taken: Instant::now(), busy, records: vec![0.0; edges.len()] };
        let names = graph.chains.iter().map(|chain| escaped(&chain.name)).collect();
        Self { names, edges, last: last.into() }
    }
}

impl Job {
    /// Its graph in Graphviz's language. It waits for no task.
    ///
    /// A chain shows how busy its busiest subtask has been, and an edge the records that have been read from
    /// it each second, both since the last call or else the job's start. An edge also shows how full its
    /// fullest channel is now. The slow task is the busy one behind a full edge.
    pub fn graphviz(&self) -> String {
        let Drawing { names, edges, last } = &*self.drawing;
        let mut last = lock_plain(last);
        let chains = Vec::from_iter(self.handles.iter().map(|subtasks| {
            Vec::from_iter(subtasks.iter().map(|subtask| subtask.control().metrics()))
        }));
        let before = std::mem::replace(&mut last.taken, Instant::now());
        let seconds = (last.taken - before).as_secs_f64().max(1e-9);
        let rate = |last: &mut f64, now: f64| (now - std::mem::replace(last, now)) / seconds;

        let mut text = String::from("digraph job {\n  rankdir=LR\n");
        text += "  node [shape=box style=\"rounded,filled\" fontname=Helvetica]\n";
        text += "  edge [fontname=Helvetica fontsize=11]\n";
        for (id, (subtasks, name)) in chains.iter().zip(names).enumerate() {
            let totals = values(subtasks, "corepost_task_busy_seconds_total", None);
            let shares = totals.zip(&mut last.busy[id]).map(|(now, last)| rate(last, now));
            let busy = shares.fold(0.0, f64::max).min(1.0);
            let label = format!("{name} × {}\\n{:.0}% busy", subtasks.len(), 100.0 * busy);
            text += &format!("  {id} [label=\"{label}\" fillcolor=\"0 {:.2} 1\"]\n", 0.6 * busy);
        }
        for (it, last) in edges.iter().zip(&mut last.records) {
            let (Connection { from, to, .. }, input) = (it, it.input.to_string());
            let of_edge = |name| values(&chains[*to], name, Some(&input));
            let rate = rounded(rate(last, of_edge("corepost_channel_records_total").sum()));
            let fill = of_edge("corepost_channel_fill_ratio").fold(0.0, f64::max);
            let label = format!("{}\\n{rate}/s\\n{:.0}% full", title(it), 100.0 * fill);
            let style = format!("color=\"0 1 {:.2}\" penwidth={:.1}", 0.8 * fill, 1.0 + 2.0 * fill);
            text += &format!("  {from} -> {to} [label=\"{label}\" {style}]\n");
        }
        text + "}\n"
    }
}

/// Those of the metric `name` that have this label `input`.
fn values(subtasks: &[Metrics], name: &str, input: Option<&str>) -> impl Iterator<Item = f64> {
    let all = subtasks.iter().flat_map(Metrics::iter);
    all.filter(move |it| it.name == name && it.label("input") == input).filter_map(|it| {
        let (Value::Counter(value) | Value::Gauge(value)) = it.value else { return None };
        Some(value)
    })
}

fn title(Connection { edge, side, .. }: &Connection) -> String {
    let rule = match edge {
        Edge::Forward => "forward",
        Edge::Rebalance => "rebalance",
        Edge::Broadcast | Edge::BroadcastUntimed => "broadcast",
        Edge::ByKey => "by key",
        Edge::Chosen => "chosen",
    };
    side.as_ref().map_or(rule.into(), |side| format!("{}\\n{rule}", escaped(side)))
}

fn rounded(rate: f64) -> String {
    match rate {
        999_950.0.. => format!("{:.1}M", rate / 1e6),
        999.5.. => format!("{:.1}k", rate / 1e3),
        10.0.. => format!("{rate:.0}"),
        _ => format!("{:.1}", rate.abs()),
    }
}

/// A name as it must stand in a quoted label, where Graphviz reads backslashes and HTML's entities.
fn escaped(name: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '&' => "&amp;".into(),
        // A drawing in SVG cannot hold the last two.
        _ if letter.is_control() || matches!(letter, '\u{FFFE}' | '\u{FFFF}') => {
            format!("\\{}", letter.escape_default())
        }
        _ => letter.into(),
    };
    abridged(name).chars().map(escape).collect()
}
