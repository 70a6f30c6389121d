//! The same for the stream layer.

use std::borrow::Borrow;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

pub use crate::os::copy::COPIED_INLINE;
pub use crate::stream::arrow::Value as ColumnValue;
pub use crate::stream::chain::{DueTimers, OwnMeter};
pub use crate::stream::chain::{operator_ref::OperatorState, stage::Push};
pub use crate::stream::channel::{Writer, lend_bytes};
use crate::stream::checkpoint::{
    Checkpoint, Checkpoints, PendingCheckpoint, Sharing, Snapshot, SnapshotWriter,
};
pub use crate::stream::codec::{Coding, decode_length, encode_length, format_name, take_bytes};
pub use crate::stream::connect::{Committer, Form, Log, Recipient, Transactions};
pub use crate::stream::key_bytes::padded;
pub use crate::stream::memory::{out_of_memory, try_copy, try_copy_text, try_extend};
pub use crate::stream::operators::Watermarker;
pub use crate::stream::operators::columns::{ColumnTime, Split};
pub use crate::stream::record::{Run, UNKNOWN_SIZE};
pub use crate::stream::state::{Keying, live_keys};
pub use crate::stream::time::progress::EventClock;
use crate::stream::{
    Aggregate, ArrowBatch, ChainId, Codec, ColumnWindow, CurrentKey, Data, Inlet, IntervalJoin,
    JobBuilder, Key, ListState, MapState, Meta, Operator, Output, Raw, Record, SideOutput,
    StreamTask, ValueState, Watermarks, Window, WindowOperator, Windows,
};
use crate::{Error, Outcome, Result};

/// The count and the period of a rule's watermarks, and its largest leap.
pub fn limits_of(rule: Watermarks) -> (u64, Duration, Duration) {
    (rule.records, rule.period, rule.max_leap)
}

/// What keyed state can hold.
pub trait Value: Clone + Send + Sync + 'static {}

impl<V: Clone + Send + Sync + 'static> Value for V {}

expose! {
    impl[T: ?Sized + Data] OutputExt<T> for Output<'_, T> {
        fn with_meta[R](self: &mut Self, meta: Meta, body: impl FnOnce(&mut Self) -> R) -> R;
        fn may_be_bypassed(self: &Self) -> bool;
        fn record_failure_at(self: &mut Self, error: Error, floor: u16) -> Error;
        fn forgo_counted_emit(self: &mut Self);
        fn count_emits(self: &mut Self, records: u64);
        fn is_behind_after(self: &Self, floor: u16) -> bool;
        fn next_stage(self: &mut Self) -> &mut (dyn Push<T> + 'static);
        fn push_to(self: &mut Self, stage: &mut dyn Push<T>, record: crate::stream::Item<'_, T>) -> Result<()>;
        fn own_counter(self: &mut Self, name: &str) -> Result<&Arc<OwnMeter>>;
        fn own_gauge(self: &mut Self, name: &str) -> Result<&Arc<OwnMeter>>;
        fn interruption(self: &Self) -> *const bool;
        fn count_record_out(self: &mut Self);
        fn set_meta(self: &mut Self, meta: Meta);
        fn operator_state(self: &mut Self) -> &mut OperatorState;
        fn as_later[R](self: &mut Self, state: &mut OperatorState, next: &mut dyn Push<T>,
            body: impl FnOnce(&mut Output<T>) -> R) -> R;
    }
    impl ArrowBatchExt for ArrowBatch {
        fn in_place(self: &Self, name: &str) -> Option<&[[u8; 8]]>;
        fn read['a, T: Default](self: &'a Self, name: &str, kind: &str,
            convert: impl Fn(ColumnValue<'a>) -> Option<T>) -> Result<Vec<T>>;
    }
    impl SideOutputExt for SideOutput<Raw> {
        fn named(name: String) -> Self;
        fn emit_by_name(name: &[u8], record: Record<'_>, out: &mut Output<Raw>) -> Result<()>;
        fn emit_at(floor: u16, name: &[u8], record: Record<'_>, out: &mut Output<Raw>) -> Result<bool>;
    }
    impl InletExt for Inlet<Raw> {
        fn push_plainly(self: &Self, record: Record<'_>, meta: Meta, position: Option<u64>) -> bool;
    }
    impl JobBuilderExt for JobBuilder {
        fn try_chain(self: &mut Self, name: &str, subtasks: Vec<StreamTask>)
            -> Result<ChainId, (Error, Vec<StreamTask>)>;
        fn take_tasks_for(self: &mut Self, has_keeper: bool)
            -> Result<(Vec<StreamTask>, Checkpoints)>;
    }

    impl CheckpointExt for Checkpoint {
        fn parallelisms(self: &Self) -> impl ExactSizeIterator<Item = (&str, usize)>;
    }
    impl CheckpointsExt for Checkpoints {
        fn take_by_stepping[T](self: &Self, halts: bool,
            receive: impl FnOnce(PendingCheckpoint) -> Result<T>) -> Result<T>;
    }
    impl SnapshotExt for Snapshot {
        fn check_list(self: &Self, name: &str, format: &str) -> Result<()>;
        fn list_items(self: &Self, name: &str) -> (&str, &[Vec<u8>]);
    }
    impl SnapshotWriterExt for SnapshotWriter {
        fn list_item(self: &mut Self, name: &str, sharing: Sharing, format: &str, item: Vec<u8>)
            -> Result<()>;
    }

    impl[K: Key, V: Value] ValueStateExt<K, V> for ValueState<K, V> {
        fn get_at_once(self: &mut Self, key: &K, aging: Option<(i64, bool)>) -> Option<&mut V>;
        fn with_coding(name: &str, coding: Coding<V>) -> Self;
        fn renew_or_insert(self: &mut Self, key: &CurrentKey<K>,
            make: impl FnOnce() -> Result<V>) -> Result<&mut V>;
    }
    impl[K: Key, V: Value] ListStateExt<K, V> for ListState<K, V> {
        fn clear(self: &mut Self, key: &CurrentKey<K>) -> Result<()>;
        fn with_coding(name: &str, coding: Coding<V>) -> Self;
    }
    impl[K: Key, F: Codec + Ord, V: Value] MapStateExt<K, F, V> for MapState<K, F, V> {
        fn with_coding(name: &str, fields: Coding<F>, values: Coding<V>) -> Self;
        fn get_or_try_insert_with(self: &mut Self, key: &CurrentKey<K>, field: F,
            make: impl FnOnce() -> Result<V>) -> Result<&mut V>;
    }

    impl WatermarksExt for Watermarks {
        fn check(self: &Self) -> Result<()>;
    }
    impl WindowsExt for Windows {
        fn check(self: Self) -> Result<()>;
    }
    impl[K: Key, T: ?Sized + Data, A: Aggregate<T>, R: Outcome,
        F: FnMut(&K, Window, &A::Accumulator, &mut Output<Raw>) -> R + Send + 'static]
    WindowOperatorExt<K, T, A, R, F> for WindowOperator<K, T, A, Raw, F> {
        fn with_coding(windows: Windows, key_format: String, coding: Coding<A::Accumulator>,
            aggregate: A, emit: F) -> Self;
        fn usual_accumulator(self: &mut Self, of_session: bool, key: &K, time: i64)
            -> Option<&mut A::Accumulator>;
        fn accumulator_in_any_slice(self: &mut Self, key: &K, time: i64)
            -> Option<(&mut A::Accumulator, &mut A)>;
        fn add_rows['k, 'a, W, Q: Borrow<K>](self: &mut Self, batch: &ArrowBatch, column: &str,
            keys: (&'k [W], impl Fn(&'k W) -> Q + Copy), record: impl FnMut(usize) -> T::Item<'a>,
            out: &mut Output<Raw>) -> Result<Vec<u32>>;
    }
    impl[W: Operator] ColumnWindowExt<W> for ColumnWindow<W, Raw> {
        fn around(windows: W, add: impl FnMut(&mut W, &ArrowBatch, &mut Output<W::Out>)
            -> Result<Vec<u32>> + Send + 'static) -> Self;
    }
    impl[K: Key, V: Value, R: Outcome, F: FnMut(&V, &V, &mut Output<Raw>) -> R + Send + 'static]
    IntervalJoinExt<K, V, R, F> for IntervalJoin<K, V, V, Raw, F> {
        fn with_coding(between: RangeInclusive<i64>, key_format: String,
            codings: (Coding<V>, Coding<V>), emit: F) -> Self;
        fn check(self: &Self) -> Result<()>;
    }
}
