//! The ways to route records between two chains.

/// How the records of one chain are shared among the subtasks of the next.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Edge {
    /// To the subtask of the same number. Both chains have the same parallelism.
    Forward,
    /// To each subtask in turn.
    Rebalance,
    /// To every subtask.
    Broadcast,
    /// To the subtask that owns the key group of [`Meta::key_hash`](super::Meta::key_hash).
    ByKey,
    /// To [`Meta::subtask`](super::Meta::subtask).
    Chosen,
    /// To every subtask, with no say in its watermark or idleness, unless all its inputs are such. It
    /// suits rules, which seldom come and have no event time.
    BroadcastUntimed,
}
