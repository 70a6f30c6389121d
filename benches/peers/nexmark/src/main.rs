//! The contenders `corepost` and `plain`, on the requests that ../src/nexmark.rs describes.

mod events;
mod job;
mod plain;
mod queries;
mod rows;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::events::{Replay, read_pool};

fn main() -> Result<()> {
    let mut arguments = std::env::args();
    let program = PathBuf::from(arguments.next().context("there is no argv[0]")?);
    let variant = arguments.next().context("the first argument is `corepost` or `plain`")?;
    let pool = read_pool(&program.with_file_name("nexmark.pool"))?;
    for request in std::io::stdin().lines() {
        let request = request?;
        let [query, parallelism, laps] = request.split(' ').collect::<Vec<_>>()[..] else {
            bail!("`{request}` is not QUERY PARALLELISM LAPS");
        };
        let replay = Replay::new(pool, laps.parse()?);
        let (end, rows) = match variant.as_str() {
            "corepost" => {
                let checkpoints = program.with_file_name("nexmark-checkpoints");
                job::run(query, parallelism.parse()?, &replay, &checkpoints)?
            }
            "plain" => plain::run(query, &replay)?,
            _ => bail!("there is no variant `{variant}`"),
        };
        println!("{} {} {}", (end - replay.start()).as_nanos(), rows.count, rows.checksum);
    }
    Ok(())
}
