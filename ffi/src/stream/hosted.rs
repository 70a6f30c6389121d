//! A chain that the host drives on a thread of its own, by steps and by direct calls.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use corepost::Result;
use corepost::internal::handles::raw_waitable;
use corepost::mailbox::Budget;
use corepost::stream::{HostedTask, Raw};

use super::handle::{ChainContents, ChainPhase, corepost_chain, with_chain};
use super::pending::{Held, corepost_pending_checkpoint};
use super::record::{
    corepost_meta, corepost_object, meta_or_none, record_of_bytes, record_of_object,
};
use crate::arguments::{duration, items, required, wrong_state};
use crate::mailbox::{corepost_bytes, corepost_descriptor, corepost_progress, report_step};
use crate::status::{corepost_status, create, guard, guard_counted};

#[inline(always)]
fn started<T>(
    chain: Option<&corepost_chain>,
    body: impl FnOnce(&mut HostedTask) -> Result<T>,
) -> Result<T> {
    with_chain(chain, |inner| match &mut inner.phase {
        ChainPhase::Started(task) => body(task),
        _ => Err(wrong_state("the chain is not started")),
    })
}

/// Replaces a started chain with what `end` makes of it.
fn leave(
    chain: Option<&corepost_chain>,
    end: impl FnOnce(HostedTask, &mut ChainContents) -> Result<ChainPhase>,
) -> Result<()> {
    started(chain, |_| Ok(()))?;
    with_chain(chain, |inner| {
        if let ChainPhase::Started(task) = std::mem::take(&mut inner.phase) {
            inner.phase = end(task, inner)?;
        }
        Ok(())
    })
}

/// Has a chain that is in no job behave as in Flink's BATCH mode. The watermark INT64_MAX fires each
/// operator's pending processing-time timers too, after those in event time. One that is registered from
/// then on is ignored, so that a timer which renews itself comes to an end. Keyed state takes any key, as
/// the host may share key groups out by their size. One caller, before it starts.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_set_batch_mode(chain: Option<&corepost_chain>) -> corepost_status {
    guard(|| with_chain(chain, |inner| inner.task()?.set_batch_mode()))
}

/// Whether any operator has a `snapshot` callback. A chain with none saves no lists. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_has_snapshot_callback(
    chain: Option<&corepost_chain>,
    has_one: Option<&mut MaybeUninit<bool>>,
) -> corepost_status {
    guard(|| {
        required(has_one, "the output")?.write(with_chain(chain, |inner| Ok(inner.has_saver))?);
        Ok(())
    })
}

/// Opens the operators on this thread, which becomes the chain's owner and drives it with the functions
/// that follow. None of those waits: one that answers WOULD_BLOCK has done no harm, so step and make
/// it again. When an operator fails, all are closed, and each later call gives that error. One caller.
///
/// Errors: an operator's, after which the chain can only be freed.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_start(chain: Option<&corepost_chain>) -> corepost_status {
    guard(|| {
        with_chain(chain, |inner| {
            inner.take_task()?.start().map(|task| inner.phase = ChainPhase::Started(task))
        })
    })
}

/// For a host whose thread may block: lets operators wait, inside steps and direct calls, as they do on a
/// task's own thread. An async operator needs that if one input can bring it more records than it has
/// room for. A call that cannot begin still answers WOULD_BLOCK. It is off at first. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_allow_waiting(
    chain: Option<&corepost_chain>,
    allowed: bool,
) -> corepost_status {
    guard(|| {
        started(chain, |task| {
            task.allow_waiting(allowed);
            Ok(())
        })
    })
}

/// Runs mail, timers and input, as corepost_mailbox_step() does. COREPOST_PROGRESS_DRAINED means that
/// the chain has finished and its operators are closed. Owner.
///
/// Errors: the chain's first failure; CANCELLED if its mailbox is closed.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_step(
    chain: Option<&corepost_chain>,
    count: u64,
    time_ns: u64,
    progress: Option<&mut MaybeUninit<corepost_progress>>,
    next_timer_ns: Option<&mut MaybeUninit<u64>>,
) -> corepost_status {
    let budget = Budget::count(count).within(duration(time_ns));
    guard(|| {
        started(chain, |task| task.step(budget))
            .map(|step| report_step(step, progress, next_timer_ns))
    })
}

/// As corepost_mailbox_descriptor(). Step after a direct call too, which may have set a timer. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_descriptor(
    chain: Option<&corepost_chain>,
    descriptor: Option<&mut MaybeUninit<corepost_descriptor>>,
) -> corepost_status {
    guard(|| {
        required(descriptor, "the output")?
            .write(started(chain, |task| Ok(raw_waitable(task.descriptor()?)))?);
        Ok(())
    })
}

/// Passes a record down a chain from corepost_chain_from_input(), with no copy. `meta` may be NULL.
/// It reads no clock, so its time does not count as the mailbox's busy time. Owner.
///
/// Errors: an operator's; WOULD_BLOCK while one pauses the input; CLOSED once the input has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_push(
    chain: Option<&corepost_chain>,
    data: *const c_void,
    size: usize,
    meta: Option<&corepost_meta>,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the data.
        let (record, meta) = (unsafe { record_of_bytes(data, size)? }, meta_or_none(meta));
        started(chain, |task| task.push::<Raw>(record, meta))
    })
}

/// The same for `count` records, for the price of one call. `metas` has one for each record, or is NULL.
/// No mail runs in between. `accepted`, which may be NULL, is how many were passed on, and is written
/// on failure too: after WOULD_BLOCK, step and push the rest. Owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_push_many(
    chain: Option<&corepost_chain>,
    records: *const corepost_bytes,
    metas: *const corepost_meta,
    count: usize,
    accepted: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    // SAFETY: the caller lends the records, their bytes and their metas.
    guard_counted(accepted, |done| unsafe {
        let records = items(records, count, "records")?;
        let metas = items(metas, if metas.is_null() { 0 } else { count }, "metas")?;
        records.iter().try_for_each(|it| record_of_bytes(it.data, it.size).map(drop))?;
        let mut rest = records.iter().enumerate().map(|(index, it)| {
            let record = record_of_bytes(it.data, it.size).expect("it has been checked");
            (record, meta_or_none(metas.get(index)))
        });
        let pushed = started(chain, |task| task.push_many::<Raw>(&mut rest));
        *done = count - rest.len();
        pushed
    })
}

/// As corepost_chain_push(), for an object, which is borrowed. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_push_object(
    chain: Option<&corepost_chain>,
    object: Option<&corepost_object>,
    meta: Option<&corepost_meta>,
) -> corepost_status {
    guard(|| started(chain, |task| task.push::<Raw>(record_of_object(object)?, meta_or_none(meta))))
}

/// The same for a watermark, which fires the timers that it makes due. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_push_watermark(
    chain: Option<&corepost_chain>,
    time: i64,
) -> corepost_status {
    guard(|| started(chain, |task| task.watermark(time)))
}

/// The same for the news that the input is idle, or active again. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_push_idle(
    chain: Option<&corepost_chain>,
    idle: bool,
) -> corepost_status {
    guard(|| started(chain, |task| task.set_idle(idle)))
}

/// Takes a checkpoint of the chain now. It is complete at once, unless an operator defers its snapshot.
/// Owner.
///
/// Errors: an operator's; DECLINED for an id that does not rise; WOULD_BLOCK while an operator has work
/// in flight.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_snapshot(
    chain: Option<&corepost_chain>,
    checkpoint: u64,
    pending: Option<&mut MaybeUninit<*mut corepost_pending_checkpoint>>,
) -> corepost_status {
    create(pending, || started(chain, |task| Ok(Held::Owned(task.snapshot(checkpoint)?).into())))
}

/// Tells the operators that a checkpoint is stored. Owner.
///
/// Errors: an operator's; DECLINED for an id that does not rise.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_checkpoint_complete(
    chain: Option<&corepost_chain>,
    checkpoint: u64,
) -> corepost_status {
    guard(|| started(chain, |task| task.checkpoint_complete(checkpoint)))
}

/// Tells them that it never will be. Owner.
///
/// Errors: an operator's; DECLINED for an id that does not rise.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_checkpoint_aborted(
    chain: Option<&corepost_chain>,
    checkpoint: u64,
) -> corepost_status {
    guard(|| started(chain, |task| task.checkpoint_aborted(checkpoint)))
}

/// Sends the last watermark down a chain from corepost_chain_from_input(), and finishes its operators,
/// which then stay for a final checkpoint until corepost_chain_close(). Owner.
///
/// Errors: an operator's; WOULD_BLOCK while one has work in flight.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_end_input(chain: Option<&corepost_chain>) -> corepost_status {
    guard(|| started(chain, HostedTask::end_input))
}

/// Closes the operators and releases their states. If the input has ended, all accepted mail runs
/// first; if not, this is a cancel. Free the chain afterwards. Owner.
///
/// Errors: the chain's first failure; it is closed all the same.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_close(chain: Option<&corepost_chain>) -> corepost_status {
    guard(|| {
        leave(chain, |task, inner| {
            inner.states.clear();
            task.close().map(|()| ChainPhase::Gone)
        })
    })
}

/// Gives up ownership, so that another thread can start, run or spawn the chain from where it is. Owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_disown(chain: Option<&corepost_chain>) -> corepost_status {
    guard(|| leave(chain, |task, _| Ok(ChainPhase::Built(task.disown()))))
}
