//! The cases of feeds, whose rivals allow only one producer.

use super::{ATOMIC_QUEUES, C, LEVEL, MOODYCAMELS, RECORDS, RTE_RING};
use super::{asking, asking_as, or_pausing};
use crate::external::{DPDK, READER_WRITER};
use crate::figures::Unit;
use crate::queue::{CorepostFeed, CrossfireSpsc, DisruptorSpsc, Queue, Rtrb};
use crate::rounds::{Case, Contender};
use crate::work::{bytes, throughput};

const VALUES: Unit = Unit::Rate("values");

macro_rules! rtrb {
    ($($work:tt)+) => {
        contender!(Rtrb<false>, $($work)+).or(contender!(Rtrb<true>, $($work)+).shown_as("rtrb, rewriting"))
    };
}

pub fn all() -> [Case; 5] {
    let rte_ring = |work| {
        let rewriting =
            asking((DPDK, "rte_ring, rewriting"), work, 1).shown_as("rte_ring-spsc, rewriting");
        asking_as("rte_ring-spsc", RTE_RING, work, 1).or(rewriting)
    };
    let reader_writer = |work| {
        let form = |name| asking((READER_WRITER, name), work, 1);
        form("ReaderWriterQueue").or(form("ReaderWriterQueue, rewriting"))
    };
    let [trying, optimist] = ATOMIC_QUEUES;
    let single = [
        rtrb!(throughput::alone()),
        contender!(DisruptorSpsc, throughput::alone()),
        contender!(CrossfireSpsc, throughput::alone()),
    ];
    let c_single = [
        reader_writer("feed"),
        rte_ring("feed"),
        asking_as("atomic_queue-spsc", trying, "feed", 1).or(asking(optimist, "feed", 1)),
    ];
    let batched = [rtrb!(throughput::batched()), contender!(DisruptorSpsc, throughput::batched())];
    let c_batched =
        [reader_writer("feed-batch"), rte_ring("feed-batch"), asking(MOODYCAMELS[1], "batch", 1)];
    [
        Case::new("feed", VALUES, contender!(CorepostFeed, throughput::alone()))
            .against(1.3, or_pausing(single)),
        Case::new("c-feed", VALUES, asking(C, "feed", 1)).against(1.3, or_pausing(c_single)),
        Case::new("feed-batch", VALUES, contender!(CorepostFeed, throughput::batched()))
            .against(LEVEL, or_pausing(batched)),
        Case::new("c-feed-batch", VALUES, asking(C, "feed-batch", 1))
            .against(LEVEL, or_pausing(c_batched)),
        Case::new("feed-bytes", RECORDS, contender!(CorepostFeed, bytes::records()))
            .against(1.3, or_pausing([rtrb!(bytes::records())])),
    ]
}
