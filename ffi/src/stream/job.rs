//! A submitted job, and its checkpoints.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use corepost::stream::checkpoint::Checkpoints;
use corepost::stream::{ChainId, Job};
use corepost::{Error, ErrorKind};

use super::checkpoint::corepost_checkpoint;
use super::job_builder::no_subtask;
use super::steering::corepost_stream;
use super::transfer::corepost_write_fn;
use crate::arguments::{duration, free_if, hand_out, optional_output, refuse_borrowed, required};
use crate::status::{corepost_status, create, free, guard, outcome};
use crate::task::corepost_task;

/// Chains that start, fail and are checkpointed together. One task's failure cancels the rest.
pub struct corepost_job(pub(crate) Job, corepost_coordinator);

/// Takes a job's checkpoints, and passes on the host's word about them. It is borrowed from a job or by
/// a listener, unless it is a clone or came from corepost_job_builder_take_chains().
pub struct corepost_coordinator(pub(crate) Checkpoints, pub(crate) Lending);

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Lending {
    Borrowed,
    Owned,
}

impl From<Job> for corepost_job {
    fn from(job: Job) -> Self {
        let coordinator = corepost_coordinator(job.checkpoints().clone(), Lending::Borrowed);
        Self(job, coordinator)
    }
}

/// Ends the input of every source and inlet, after which the job finishes as usual. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_stop(job: Option<&corepost_job>) -> corepost_status {
    guard(|| required(job, "job").map(|job| job.0.stop()))
}

/// Ends the job at a checkpoint, from which it can start again as if it had never stopped. Each task halts
/// once it has saved its state. When the job's store or listener has confirmed the checkpoint, every
/// operator gets `checkpoint_complete` and `close`, but no last watermark and no `finish`. It returns once
/// the tasks have ended, or at the timeout if they are still closing. `checkpoint` gets the id, and may be
/// NULL. Any thread but the job's own, and no signal handler.
///
/// Errors: the checkpoint's, DECLINED or TIMED_OUT, after which the job carries on; WRONG_STATE if there is
/// no store or listener; those of corepost_job_join().
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_suspend(
    job: Option<&corepost_job>,
    timeout_ns: u64,
    checkpoint: Option<&mut MaybeUninit<u64>>,
) -> corepost_status {
    guard(|| {
        let id = required(job, "job")?.0.suspend(duration(timeout_ns))?;
        optional_output(checkpoint, id);
        Ok(())
    })
}

/// Cancels every task. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_cancel(job: Option<&corepost_job>) -> corepost_status {
    guard(|| required(job, "job").map(|job| job.0.cancel()))
}

/// Waits until every task has ended. Any thread but the job's own.
///
/// Errors: the job's first failure, with its message; CANCELLED; TIMED_OUT.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_join(
    job: Option<&corepost_job>,
    timeout_ns: u64,
) -> corepost_status {
    guard(|| required(job, "job")?.0.join(duration(timeout_ns)))
}

/// Makes a handle to the task whose failure ended the job. Any thread.
///
/// Errors: NOT_FOUND if none has failed.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_failed_task(
    job: Option<&corepost_job>,
    task: Option<&mut MaybeUninit<*mut corepost_task>>,
) -> corepost_status {
    let none = || Error::new(ErrorKind::NotFound, "no task of the job has failed");
    create(task, || Ok(required(job, "job")?.0.failed_task().ok_or_else(none)?.clone().into()))
}

/// Calls `visit` for each task, in the order of their chains and subtasks. `task` is borrowed. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_each_task(
    job: Option<&corepost_job>,
    visit: Option<extern "C" fn(user: *mut c_void, task: &corepost_task)>,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let (tasks, visit) = (required(job, "job")?.0.tasks().to_vec(), required(visit, "visit")?);
        tasks.iter().for_each(|task| visit(user, &corepost_task::borrowed(task)));
        Ok(())
    })
}

/// Makes a handle to one subtask of one chain, for its counters. Any thread.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_stream(
    job: Option<&corepost_job>,
    chain: usize,
    subtask: usize,
    stream: Option<&mut MaybeUninit<*mut corepost_stream>>,
) -> corepost_status {
    create(stream, || {
        let handle = required(job, "job")?.0.subtask(ChainId(chain), subtask);
        handle.cloned().map(corepost_stream).ok_or_else(|| no_subtask(chain, subtask))
    })
}

/// Gives `write` the job's graph in Graphviz's language, as UTF-8 with no NUL. It waits for no task.
///
/// A chain shows how busy its busiest subtask has been, and an edge the records that have been read from it
/// each second, both since the last call or else the job's start. An edge also shows how full its fullest
/// channel is now. Any thread.
///
/// Errors: that of `write`.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_graphviz(
    job: Option<&corepost_job>,
    write: corepost_write_fn,
    user: *mut c_void,
) -> corepost_status {
    guard(|| {
        let (write, text) = (required(write, "write")?, required(job, "job")?.0.graphviz());
        outcome(write(user, text.as_ptr().cast(), text.len()))
    })
}

/// The job's coordinator, valid as long as the handle is. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_coordinator(
    job: Option<&corepost_job>,
) -> Option<&corepost_coordinator> {
    job.map(|job| &job.1)
}

/// Makes another handle to the same job. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_clone(
    job: Option<&corepost_job>,
    clone: Option<&mut MaybeUninit<*mut corepost_job>>,
) -> corepost_status {
    create(clone, || Ok(required(job, "job")?.0.clone().into()))
}

/// Frees the handle. The job carries on. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_free(job: Option<Box<corepost_job>>) -> corepost_status {
    free(job)
}

/// Takes a checkpoint and waits for it. Store it, and then confirm it. Any thread but the job's tasks'.
///
/// Errors: TIMED_OUT; DECLINED, with a reason such as a task that has ended. The job carries on.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_coordinator_take(
    coordinator: Option<&corepost_coordinator>,
    timeout_ns: u64,
    checkpoint: Option<&mut MaybeUninit<*mut corepost_checkpoint>>,
) -> corepost_status {
    create(checkpoint, || {
        Ok(required(coordinator, "coordinator")?.0.take(duration(timeout_ns))?.into())
    })
}

/// The same, but each task halts once it has saved its state. To confirm the checkpoint then ends the job as
/// corepost_job_suspend() does. If it fails or is aborted, the job carries on. No other checkpoint starts
/// until this one has its answer. Any thread but the job's tasks'.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_coordinator_take_and_halt(
    coordinator: Option<&corepost_coordinator>,
    timeout_ns: u64,
    checkpoint: Option<&mut MaybeUninit<*mut corepost_checkpoint>>,
) -> corepost_status {
    guard(|| {
        let checkpoints = &required(coordinator, "coordinator")?.0;
        hand_out(checkpoint, || Ok(checkpoints.take_and_halt(duration(timeout_ns))?.into()))
    })
}

/// Asks for a checkpoint that goes to the job's listener or store. Requests coalesce. Any thread.
///
/// Errors: WRONG_STATE if there is neither; DECLINED once the job is ending.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_coordinator_trigger(
    coordinator: Option<&corepost_coordinator>,
) -> corepost_status {
    guard(|| required(coordinator, "coordinator")?.0.trigger())
}

/// Says that a checkpoint is stored, on which operators get `checkpoint_complete`. A task that has
/// gone gets none; only a job with a listener or a store keeps its tasks for the last notice. Any thread.
///
/// Errors: DECLINED if that id is unknown, has had its answer, or is older than one that was confirmed.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_coordinator_confirm(
    coordinator: Option<&corepost_coordinator>,
    checkpoint: u64,
) -> corepost_status {
    guard(|| required(coordinator, "coordinator")?.0.confirm(checkpoint))
}

/// Says that a checkpoint will not be stored. Any thread.
///
/// Errors: as for corepost_coordinator_confirm().
#[unsafe(no_mangle)]
pub extern "C" fn corepost_coordinator_abort(
    coordinator: Option<&corepost_coordinator>,
    checkpoint: u64,
) -> corepost_status {
    guard(|| required(coordinator, "coordinator")?.0.abort(checkpoint))
}

/// Makes a coordinator that is the caller's, and may outlive the job. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_coordinator_clone(
    coordinator: Option<&corepost_coordinator>,
    clone: Option<&mut MaybeUninit<*mut corepost_coordinator>>,
) -> corepost_status {
    guard(|| {
        let checkpoints = &required(coordinator, "coordinator")?.0;
        hand_out(clone, || Ok(corepost_coordinator(checkpoints.clone(), Lending::Owned)))
    })
}

/// Frees a coordinator that is the caller's. Any thread.
///
/// Errors: WRONG_STATE for a borrowed one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_coordinator_free(
    coordinator: *mut corepost_coordinator,
) -> corepost_status {
    // SAFETY: the caller gives the handle up, and only a borrowed one is not from a box.
    guard(|| unsafe { free_if(coordinator, |it| refuse_borrowed(it.1 == Lending::Borrowed)) })
}
