//! Windows whose keys, accumulators and results are a C host's.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{Coding, WindowOperatorExt, WindowsExt};
use corepost::stream::{Output, Raw, TimeDomain, Window, Windows};

use super::aggregate::{HostAggregate, KeepBytes, Shown, Small};
use super::gather::{self, Accumulators, Gather, HostWindows};
use super::key::{HostKey, corepost_key, corepost_key_of_fn, key_format};
use super::value::{HostType, HostValue, Stored, corepost_type};
use crate::arguments::{self, Versioned, duration, invalid, required};
use crate::callback::corepost_release_fn;
use crate::context::corepost_context;
use crate::mailbox::corepost_bytes;
use crate::status::{corepost_status, guard, outcome};
use crate::stream::{
    corepost_chain, corepost_operator, corepost_process_fn, corepost_record, domain_of, with_chain,
};

/// One key's window that is over. Only the library makes these, and may append fields.
#[repr(C)]
pub struct corepost_window {
    /// Its first millisecond.
    pub start: i64,
    /// The first after it.
    pub end: i64,
    /// Its key.
    pub key: *const corepost_key,
    /// What `add` has made of its records, or NULL if the records are kept.
    pub accumulator: *const c_void,
    /// The records, if they are kept. In a tumbling window they are in the order of their arrival.
    pub records: *const corepost_bytes,
    /// How many there are.
    pub record_count: usize,
}

/// An operator that gathers the records of each key by time. Zero it, and set `size`, `name`, `key`,
/// `emit`, and either `length_ns` or `gap_ns`. Each duration is a whole number of milliseconds.
#[derive(Default)]
#[repr(C)]
pub struct corepost_window_options {
    /// The size of this struct.
    pub size: usize,
    /// What checkpoints know it by: UTF-8, copied, and unique in its job.
    pub name: *const c_char,
    /// Passed to every callback.
    pub state: *mut c_void,
    /// Releases `state` with the chain.
    pub release: corepost_release_fn,
    /// Finds a record's key.
    pub key: corepost_key_of_fn,
    /// The name and version of the keys' bytes, or NULL. A checkpoint with another is refused.
    pub key_format: *const c_char,
    /// How long a tumbling or sliding window is.
    pub length_ns: u64,
    /// How often a sliding one starts. With 0 they tumble.
    pub slide_ns: u64,
    /// Has them start this many milliseconds after each multiple of the slide.
    pub offset_ms: i64,
    /// For sessions: each record opens a window this long, and those that overlap or touch merge.
    pub gap_ns: u64,
    /// How long a window is kept after it has fired. Each record that then joins it fires it again.
    pub lateness_ns: u64,
    /// COREPOST_EVENT_TIME or COREPOST_PROCESSING_TIME.
    pub domain: u64,
    /// What a window keeps of its records, which is copied. With NULL it keeps their bytes.
    pub accumulator: *const corepost_type,
    /// Adds a record to an accumulator.
    pub add: Option<
        extern "C" fn(
            state: *mut c_void,
            accumulator: *mut c_void,
            record: &corepost_record,
        ) -> corepost_status,
    >,
    /// Adds all that a `later` accumulator has had. Tumbling windows do without it.
    pub merge: Option<
        extern "C" fn(
            state: *mut c_void,
            accumulator: *mut c_void,
            later: *const c_void,
        ) -> corepost_status,
    >,
    /// Emits a window's results, which get the timestamp `end - 1`. The context serves only to emit.
    pub emit: Option<
        extern "C" fn(
            context: &corepost_context,
            state: *mut c_void,
            window: &corepost_window,
        ) -> corepost_status,
    >,
    /// Takes each record that is too late for all its windows. With NULL it is dropped, as in Flink.
    pub on_late: corepost_process_fn,
    /// Whether an accumulator has grown so long that later records should go into a new one, or NULL.
    /// A checkpoint never copies a full one. Tumbling windows then need `merge` too.
    pub is_full: Option<extern "C" fn(state: *mut c_void, accumulator: *const c_void) -> bool>,
    /// Takes each record in place of `key` and `add`. This is for the C++ header alone.
    pub process: corepost_process_fn,
}

// SAFETY: sizes, 64-bit integers and nullable pointers only.
unsafe impl Versioned for corepost_window_options {}

impl corepost_window_options {
    fn windows(&self) -> Result<Windows> {
        let windows = match (self.length_ns, self.slide_ns, self.gap_ns) {
            (0, 0, gap @ 1..) if self.offset_ms == 0 => Windows::sessions(duration(gap)),
            (length @ 1.., 0, 0) => Windows::tumbling(duration(length)),
            (length @ 1.., slide, 0) => Windows::sliding(duration(length), duration(slide)),
            _ => return Err(invalid("windows have either a length, slide and offset, or a gap")),
        };
        let windows = windows.offset(self.offset_ms).allowed_lateness(duration(self.lateness_ns));
        let windows = match domain_of(self.domain.try_into().unwrap_or(u32::MAX))? {
            TimeDomain::Processing => windows.in_processing_time(),
            _ => windows,
        };
        windows.check().map(|()| windows)
    }

    /// Whether accumulators of this type are held as [`Small`].
    pub(super) fn has_small(&self, of: &HostType) -> bool {
        Small::holds(of) && self.is_full.is_none()
    }

    /// How accumulators of this type are stored, and their aggregate.
    pub(super) fn aggregate<V: Stored>(
        &self,
        of: Arc<HostType>,
    ) -> Result<(Coding<V>, HostAggregate<V>)> {
        let (add, merge, is_full) = (required(self.add, "add")?, self.merge, self.is_full);
        let tumbles = self.gap_ns == 0 && [0, self.length_ns].contains(&self.slide_ns);
        if !tumbles || is_full.is_some() {
            required(merge, "merge")?;
        }
        let (coding, state) = (V::coding(&of), self.state);
        Ok((coding, HostAggregate { of, add, merge, is_full, state, values: PhantomData }))
    }

    /// The name of the windows, and what makes them for the context that they emit through.
    ///
    /// # Safety
    /// The strings are null or valid.
    #[allow(clippy::type_complexity, reason = "a closure has no name")]
    pub(super) unsafe fn operator<A: Shown>(
        &self,
        (coding, aggregate): (Coding<A::Accumulator>, A),
    ) -> Result<(&str, impl FnOnce(&Arc<corepost_context>) -> HostWindows<A>)> {
        // SAFETY: the caller's promise.
        let (name, key_format) =
            unsafe { (arguments::name(self.name)?, key_format(self.key_format)?) };
        let (name, windows) = (required(name, "name")?, self.windows()?);
        let emit = required(self.emit, "emit")?;
        Ok((name, move |context: &Arc<corepost_context>| {
            let emitter = Arc::clone(context);
            let fire =
                move |key: &HostKey, Window { start, end }, all: &_, out: &mut Output<Raw>| {
                    A::show(all, |accumulator, records| {
                        let (key, record_count, records) =
                            (&key.lend(), records.len(), records.as_ptr());
                        let window =
                            corepost_window { start, end, key, accumulator, records, record_count };
                        outcome(emitter.call_back(out, || emit(&emitter, emitter.state(), &window)))
                    })
                };
            HostWindows::with_coding(windows, key_format, coding, aggregate, Box::new(fire))
        }))
    }
}

/// # Safety
/// The options' strings are null or valid.
unsafe fn add_window<A: Shown>(
    chain: Option<&corepost_chain>,
    options: &corepost_window_options,
    aggregate: (Coding<A::Accumulator>, A),
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (name, make) = unsafe { options.operator(aggregate) }?;
    let key_of = required(options.key, "key")?;
    let (state, process) = (options.state, options.process.or(Some(gather::process)));
    with_chain(chain, |inner| {
        inner.check_unused(name).and_then(|()| inner.draft(2).map(drop))?;
        let front = inner.add(None, corepost_operator { state, process, ..Default::default() })?;
        inner.add_own(name, 1, state, options.release, |context| {
            let (mut own, late) = (make(context), Arc::clone(context));
            if let Some(on_late) = options.on_late {
                own =
                    own.on_late(move |(_, record), out| {
                        outcome(late.enter(out, |current| {
                            on_late(&late, late.state(), &current.lend(record))
                        }))
                    });
            }
            let windows = Arc::new(RefCell::new(own));
            front.node().windows.set(Some((key_of, options.add)));
            front.link.accumulators.set(Accumulators::of(&*windows, options.gap_ns > 0));
            let second = Gather { windows, front: Some(front), context: Arc::clone(context) };
            Ok(move |chain: corepost::stream::Chain<_>| chain.operator(name, second))
        })
    })
}

/// Appends windows, which count as two operators, and takes their state over. A record in a sliding
/// window costs one `add`, whatever the overlap. In event time, a record with no timestamp fails the
/// task. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_window(
    chain: Option<&corepost_chain>,
    options: *const corepost_window_options,
) -> corepost_status {
    // SAFETY: the caller lends the struct, and all that it points to.
    guard(|| unsafe {
        let options = &corepost_window_options::read_required(options, "options")?;
        if options.accumulator.is_null() && options.add.is_none() {
            return add_window(chain, options, (Coding::named("list<bytes>".into()), KeepBytes));
        }
        let of = HostType::read(options.accumulator, "accumulator")?;
        match options.has_small(&of) {
            true => add_window(chain, options, options.aggregate::<Small>(of)?),
            false => add_window(chain, options, options.aggregate::<HostValue>(of)?),
        }
    })
}
