//! The harness as a contender in another harness, on the requests of external.rs. The variant is a
//! contender's name and the work a case's. The answer is NaN if there is no such case.
//!
//! This is how an earlier corepost takes turns beside today's, and how crossfire gets a process in
//! which it finds only one core.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::cases;
use crate::cores::{Cores, on};
use crate::external::Programs;
use crate::rounds::Round;

#[derive(clap::Args)]
pub struct Arguments {
    contender: String,
    consumer_core: usize,
    #[arg(required = true)]
    producer_cores: Vec<usize>,
}

pub fn serve(Arguments { contender, consumer_core, producer_cores }: Arguments) -> Result<()> {
    let cores = Cores { consumer: consumer_core, producers: producer_cores };
    if cores == cores.only_one() {
        on(cores.consumer, crossfire::detect_backoff_cfg);
    }
    let this_program = PathBuf::from(std::env::args_os().next().context("there is no argv[0]")?);
    let programs = Arc::new(Programs::in_folder(this_program.with_file_name("")));
    let cases = cases::all();
    for request in std::io::stdin().lines() {
        let request = request?;
        let [case, _, millis, pauses] = &request.split(' ').collect::<Vec<_>>()[..] else {
            bail!("`{request}` is not CASE AMOUNT MILLISECONDS PAUSES");
        };
        let (length, pauses) = (Duration::from_millis(millis.parse()?), pauses.parse()?);
        let (cores, programs) = (cores.clone(), programs.clone());
        let round = Round { length, cores, pauses, warms_up: false, programs };
        let case = cases.iter().find(|known| known.name == *case);
        let figure = case.and_then(|case| case.turn_of(&contender, &round));
        println!("{}", figure.unwrap_or(Ok(f64::NAN))?);
    }
    Ok(())
}
