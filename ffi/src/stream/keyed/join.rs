//! The interval join, over a C host's records.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::IntervalJoinExt;
use corepost::stream::{Boxed, Chain, Either, IntervalJoin, Output, Raw, Record, WithKey};

use super::key::{HostKey, KeyOf, corepost_key, corepost_key_of_fn, key_format};
use super::value::{HostType, HostValue, corepost_type};
use crate::arguments::{self, Versioned, invalid, required};
use crate::callback::corepost_release_fn;
use crate::context::corepost_context;
use crate::status::{corepost_status, guard, outcome};
use crate::stream::{corepost_chain, corepost_record, with_chain};

/// Fills a new value with what a join keeps of a record.
pub type corepost_keep_fn = Option<
    extern "C" fn(
        state: *mut c_void,
        value: *mut c_void,
        record: &corepost_record,
    ) -> corepost_status,
>;

/// Takes a join's first value and its second.
pub type corepost_pair_fn = Option<
    extern "C" fn(
        context: &corepost_context,
        state: *mut c_void,
        first: *const c_void,
        second: *const c_void,
    ) -> corepost_status,
>;

/// Flink's interval join. A *first* record comes from the chain's first input, and a *second* one from
/// any other. They pair up if they have one key, and the second's timestamp, less the first's, is from
/// `lower_ms` to `upper_ms`. Zero it, and set `size`, `name`, the keys, the types and `emit`.
#[derive(Default)]
#[repr(C)]
pub struct corepost_join_options {
    /// The size of this struct.
    pub size: usize,
    /// What checkpoints know it by: UTF-8, copied, and unique in its job.
    pub name: *const c_char,
    /// Passed to every callback.
    pub state: *mut c_void,
    /// Releases `state` with the chain.
    pub release: corepost_release_fn,
    /// The lower bound, which is included.
    pub lower_ms: i64,
    /// The upper bound, which is too.
    pub upper_ms: i64,
    /// The name and version of the keys' bytes, or NULL. A checkpoint with another is refused.
    pub key_format: *const c_char,
    /// Finds the key of a first record.
    pub first_key: corepost_key_of_fn,
    /// The type of value that is kept of it, which is copied.
    pub first_type: *const corepost_type,
    /// Fills that value. With NULL the record's bytes are the value, which needs a plain type.
    pub keep_first: corepost_keep_fn,
    /// Finds the key of a second record.
    pub second_key: corepost_key_of_fn,
    /// As `first_type`.
    pub second_type: *const corepost_type,
    /// As `keep_first`.
    pub keep_second: corepost_keep_fn,
    /// Emits the results for a pair, which get the later timestamp. The context serves only to emit.
    pub emit: corepost_pair_fn,
    /// Takes the value of each record whose timestamp is below the watermark, with NULL for the other.
    /// If this is NULL the record is dropped, as in Flink.
    pub on_late: corepost_pair_fn,
}

// SAFETY: sizes, 64-bit integers and nullable pointers only.
unsafe impl Versioned for corepost_join_options {}

struct Side {
    key_of: KeyOf,
    of: Arc<HostType>,
    keep: corepost_keep_fn,
}

impl Side {
    /// # Safety
    /// As for [`HostType::read`].
    unsafe fn new(
        key_of: corepost_key_of_fn,
        of: *const corepost_type,
        keep: corepost_keep_fn,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let of = unsafe { HostType::read(of, "a join's type") }?;
        if !of.is_plain() {
            required(keep, "the keep function of a type that has copy")?;
        }
        Ok(Self { key_of: required(key_of, "a join's key")?, of, keep })
    }

    #[inline(always)]
    fn value_of(
        &self,
        record: Record<'_>,
        lent: &corepost_record,
        state: *mut c_void,
    ) -> Result<HostValue> {
        match (self.keep, record) {
            (Some(keep), _) => {
                let mut value = self.of.create()?;
                outcome(keep(state, value.get_mut(), lent)).map(|()| value)
            }
            // SAFETY: the type is plain, and these are as many bytes.
            (None, Record::Bytes(bytes)) if bytes.len() == self.of.value_size() => unsafe {
                self.of.copy(lent.data)
            },
            _ => Err(invalid("a record of a join is not as many bytes as its type's value_size")),
        }
    }
}

/// A record with its key, as the join takes it.
/// cbindgen:ignore
type Input = WithKey<HostKey, Either<HostValue, HostValue>>;

/// Appends an interval join, which counts as two operators, and takes its state over. A record with no
/// timestamp fails the task. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_interval_join(
    chain: Option<&corepost_chain>,
    options: *const corepost_join_options,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the struct, and all that it points to.
        let (options, name, key_format, first, second) = unsafe {
            let it = corepost_join_options::read_required(options, "options")?;
            let first = Side::new(it.first_key, it.first_type, it.keep_first)?;
            let second = Side::new(it.second_key, it.second_type, it.keep_second)?;
            let (name, key_format) = (arguments::name(it.name)?, key_format(it.key_format)?);
            (it, required(name, "name")?, key_format, first, second)
        };
        let emit = required(options.emit, "emit")?;
        let (between, codings) =
            (options.lower_ms..=options.upper_ms, (first.of.coding(), second.of.coding()));
        let prepare = |context: &Arc<corepost_context>| {
            let (keyer, emitter, late) = (context.clone(), context.clone(), context.clone());
            let pair = move |first: &HostValue, second: &HostValue, out: &mut Output<Raw>| {
                let call = |_: &_| emit(&emitter, emitter.state(), first.get(), second.get());
                outcome(emitter.enter(out, call))
            };
            let mut join = IntervalJoin::with_coding(between, key_format, codings, pair);
            if let Some(on_late) = options.on_late {
                join = join.on_late(move |record: Either<HostValue, HostValue>, out| {
                    let (first, second) = match &record {
                        Either::First(value) => (value.get(), std::ptr::null()),
                        Either::Second(value) => (std::ptr::null(), value.get()),
                    };
                    outcome(late.enter(out, |_| on_late(&late, late.state(), first, second)))
                });
            }
            join.check()?;
            Ok(move |chain: Chain<Boxed<Raw>>| {
                let keyed = chain.process::<Input, _>(
                    #[inline(always)]
                    move |record, out| {
                        let current = keyer.current_with(out.meta());
                        let (lent, is_first) = (&current.lend(record), out.meta().input == 0);
                        let side = if is_first { &first } else { &second };
                        let key = corepost_key::of(lent, side.key_of, keyer.state())?;
                        // SAFETY: a key function lends the bytes until its next call.
                        let key = unsafe { HostKey::copy_of(&key) }?;
                        let value = side.value_of(record, lent, keyer.state())?;
                        let value =
                            if is_first { Either::First(value) } else { Either::Second(value) };
                        out.emit((key, value))
                    },
                );
                keyed.operator(name, join)
            })
        };
        with_chain(chain, |inner| inner.add_own(name, 2, options.state, options.release, prepare))
    })
}
