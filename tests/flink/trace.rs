//! Reads a trace and compares each of its results with a player's.

use std::fmt::Debug;
use std::path::PathBuf;
use std::str::FromStr;

use corepost::Error;

/// The part of corepost that one family of traces is played on. Each case gets a new one.
pub trait Player: Default {
    /// Performs what stands before a line's arrow, and returns the words that belong after it.
    fn play(&mut self, words: &[&str]) -> Vec<String>;

    /// Whether `actual` is right where Flink gave `recorded`.
    fn accepts(&self, recorded: &str, actual: &str) -> bool {
        recorded == actual
    }
}

/// A line that is not blank or a comment, and its number in the file.
type Line<'a> = (usize, &'a str);

/// Replays every case of `family` that is not a quirk of Flink, and fails with each that differs.
pub fn replay<P: Player>(family: &str) {
    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flink/traces");
    let folder = std::env::var_os("FLINK_TRACES").unwrap_or(committed.into());
    let path = PathBuf::from(folder).join(format!("{family}.trace"));
    let file = path.display();
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{file}: {error}"));
    let lines: Vec<Line> = (1..)
        .zip(text.trim_start_matches('\u{FEFF}').lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .collect();

    let cases = lines.chunk_by(|_, (_, next)| !next.starts_with("case "));
    let (quirks, cases): (Vec<_>, Vec<_>) =
        cases.partition(|case| case[0].1.starts_with("case quirk-"));
    let results = cases.concat().iter().filter(|(_, line)| line.contains(" -> ")).count();
    assert!(results > 0, "{file} holds nothing to compare");

    let faults: Vec<_> = cases
        .iter()
        .filter_map(|case| Some((case[0].1, first_difference::<P>(case)?)))
        .map(|(name, difference)| format!("{file}:{difference} ({name})"))
        .collect();
    assert!(faults.is_empty(), "{} cases differ:\n{}", faults.len(), faults.join("\n"));
    let (cases, quirks) = (cases.len(), quirks.len());
    println!("{family}: {results} results match in {cases} cases; {quirks} quirks left out");
}

fn first_difference<P: Player>(case: &[Line]) -> Option<String> {
    let mut player = P::default();
    case.iter().filter(|(_, line)| !line.starts_with("case ")).find_map(|(number, line)| {
        let (operation, recorded) = line.split_once(" -> ").unwrap_or((line, "-"));
        let words: Vec<_> = operation.split(' ').collect();
        let actual = match Error::catch(|| Ok(player.play(&words))) {
            Ok(words) if words.is_empty() => "-".to_owned(),
            Ok(words) => words.join(" "),
            Err(panic) => panic.to_string(),
        };
        let differs = !player.accepts(recorded, &actual);
        differs
            .then(|| format!("{number}: {operation}\n  Flink:    {recorded}\n  corepost: {actual}"))
    })
}

/// Parses a word of a trace.
pub fn number<T: FromStr<Err: Debug>>(word: &str) -> T {
    word.parse().unwrap_or_else(|error| panic!("{word:?}: {error:?}"))
}
