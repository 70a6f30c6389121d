//! Records a second, of 16 to 256 bytes each, from one producer.

use anyhow::{Result, ensure};

use super::throughput::{STRETCH, race};
use crate::queue::{ByteConsumer, ByteQueue, LONGEST, Wait};
use crate::rounds::Round;

const SHORTEST: usize = 16;

/// The bytes in a ring: room for about a thousand records.
const RING: usize = 128 << 10;

/// Ends the run, being shorter than any other record.
const LAST: &[u8] = &[0];

/// Adds up a checksum of each record.
#[derive(Default)]
struct Checksums(u64);

/// The length and five bytes, which are close enough together that every cache line is read.
#[inline]
fn checksum(record: &[u8]) -> u64 {
    let byte = |quarter: usize| u64::from(record[(record.len() - 1) * quarter / 4]);
    record.len() as u64 + (0..=4).map(byte).sum::<u64>()
}

impl ByteConsumer for Checksums {
    #[inline]
    fn accept(&mut self, record: &[u8]) -> bool {
        let is_last = record.len() < SHORTEST;
        if !is_last {
            self.0 += checksum(record);
        }
        is_last
    }
}

pub fn records<Q: ByteQueue>(round: &Round) -> Result<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let text: Vec<u8> = (0..STRETCH + LONGEST).map(|_| random.u8(..)).collect();
    let records: Vec<&[u8]> =
        (0..STRETCH).map(|start| &text[start..][..random.usize(SHORTEST..=LONGEST)]).collect();

    let (sender, receiver) = Q::open::<Checksums>(RING);
    let (sent, sum, time) = race(
        round,
        vec![sender],
        |sender, _| records.iter().for_each(|record| Q::send(sender, record)),
        |sender, _| Q::send(sender, LAST),
        || {
            let mut sum = Checksums::default();
            Q::serve(receiver, Wait::in_traffic(round), &mut sum);
            sum.0
        },
    );
    let expected = sent[0] / STRETCH as u64 * records.iter().map(|r| checksum(r)).sum::<u64>();
    ensure!(sum == expected, "the records add up to {sum}, not {expected}");
    Ok(sent[0] as f64 / time.as_secs_f64())
}
