//! Formats that say what their structs hold.
//!
//! The first line of a format is its *name*. Each further one is `STRUCT = FIELDS`, for a struct
//! whose own name would not show a change of its fields.

use super::mismatched;
use crate::Result;

/// What a codec knows a format by.
pub fn format_name(format: &str) -> &str {
    format.split_once('\n').map_or(format, |(name, _)| name)
}

fn structs(format: &str) -> impl Iterator<Item = (&str, &str)> {
    format.split('\n').skip(1).filter_map(|line| line.split_once(" = "))
}

/// The fields of each struct of that name. A template gives one name to several.
fn fields_of<'a>(format: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    structs(format).filter(move |it| it.0 == name).map(|it| it.1)
}

/// Refuses a `stored` format in which a struct has other fields than it has in `own`. Of a struct
/// that only one of them describes, nothing is known.
pub fn check_fields(stored: &str, own: &str) -> Result<()> {
    let migrates = format_name(stored) != format_name(own);
    for (name, _) in structs(stored) {
        let (before, now) = (|| fields_of(stored, name), || fields_of(own, name));
        // A migration may put a struct in more places, or in fewer.
        let agrees = match migrates {
            true => before().all(|fields| now().any(|it| it == fields)),
            false => before().eq(now()),
        };
        if !agrees && now().next().is_some() {
            let [before, now] = [before(), now()].map(|it| Vec::from_iter(it).join(" and "));
            return Err(mismatched(format!(
                "{name:?} is stored as {before}, but is now {now} and so needs a new format"
            )));
        }
    }
    Ok(())
}
