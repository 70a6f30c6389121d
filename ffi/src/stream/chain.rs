//! Making a chain, reaching it, and giving it to a thread.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use corepost::mailbox::MailboxOptions;
use corepost::stream::{Chain, Inlet, Pull, Raw, Subtask};
use corepost::{Error, ErrorKind, Result};

use super::checkpoint::corepost_checkpoint;
use super::handle::{ChainPhase, corepost_chain, with_chain};
use super::inlet::{corepost_inlet, corepost_inlet_options};
use super::operator::{COperator, corepost_operator};
use super::steering::corepost_stream;
use crate::arguments::{self, Versioned, free_if, hand_out, required, required_name};
use crate::context::corepost_context;
use crate::mailbox::{corepost_mailbox_options, corepost_sender};
use crate::status::{corepost_status, create, guard};
use crate::task::{corepost_executor, corepost_task, corepost_task_options, deploy};

/// # Safety
/// The pointer is null, or valid for the size that it starts with.
pub(super) unsafe fn mailbox_options(
    options: *const corepost_mailbox_options,
) -> Result<MailboxOptions> {
    // SAFETY: the caller's promise.
    let options = unsafe { corepost_mailbox_options::read(options)? }.to_rust()?;
    options.validate().map(|()| options)
}

/// Starts a chain with a source, which needs a name, and takes its state over. `options` are those of
/// the chain's mailbox, and may be NULL. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_from_source(
    options: *const corepost_mailbox_options,
    source: *const corepost_operator,
    chain: Option<&mut MaybeUninit<*mut corepost_chain>>,
) -> corepost_status {
    // SAFETY: the caller lends both structs and the name.
    create(chain, || unsafe {
        let (options, source) =
            (mailbox_options(options)?, corepost_operator::read_required(source, "source")?);
        let name = required_name(source.name, "the source's name")?;
        required(source.process, "process")?;
        let (release, context) = (source.release, corepost_context::for_source(source));
        context.node().state.accept(release);
        let head = Chain::source(name, COperator::<Pull>::new(Arc::clone(&context)));
        Ok(corepost_chain::new(head, options, Some(name), Some(context)))
    })
}

/// Starts a chain with an inlet that any thread pushes into. Checkpoints keep its position under
/// `name`. Both sets of options may be NULL. Any thread.
///
/// Errors: OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_from_inlet(
    options: *const corepost_mailbox_options,
    name: *const c_char,
    inlet_options: *const corepost_inlet_options,
    inlet: Option<&mut MaybeUninit<*mut corepost_inlet>>,
    chain: Option<&mut MaybeUninit<*mut corepost_chain>>,
) -> corepost_status {
    guard(|| {
        let (inlet, chain) = (required(inlet, "the output")?, required(chain, "the output")?);
        // SAFETY: the caller lends the struct and the name.
        let (options, name) = unsafe { (mailbox_options(options)?, arguments::name(name)?) };
        // SAFETY: and this struct.
        let limits = unsafe { corepost_inlet_options::read(inlet_options)? };
        let name = required(name, "name")?;
        let (pusher, head): (Inlet<Raw>, _) = Chain::inlet(name, &limits.to_rust())?;
        hand_out(Some(inlet), || Ok(corepost_inlet(pusher)))?;
        hand_out(Some(chain), || Ok(corepost_chain::new(head, options, Some(name), None)))
    })
}

/// Starts a chain with the records that other chains of a job send, or that the host hands to
/// corepost_chain_push(). `options` may be NULL. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_from_input(
    options: *const corepost_mailbox_options,
    chain: Option<&mut MaybeUninit<*mut corepost_chain>>,
) -> corepost_status {
    create(chain, || {
        // SAFETY: the caller lends the struct.
        let options = unsafe { mailbox_options(options)? };
        Ok(corepost_chain::new(Chain::input::<Raw>(), options, None, None))
    })
}

/// Frees the chain, and releases its operators' states. If it was started and has not ended, this
/// cancels it and closes its operators first. One caller, or its owner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_free(chain: *mut corepost_chain) -> corepost_status {
    // Callbacks run while the chain is still lent, and so cannot get back in.
    let empty = |chain: &_| {
        with_chain(Some(chain), |inner| {
            inner.phase = ChainPhase::Gone;
            inner.states.clear();
            Ok(())
        })
    };
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(chain, empty) })
}

/// Makes a sender to the operator that has this name. Its mail gets that operator's context and state.
/// One caller, or its owner.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_sender(
    chain: Option<&corepost_chain>,
    name: *const c_char,
    class_index: u32,
    sender: Option<&mut MaybeUninit<*mut corepost_sender>>,
) -> corepost_status {
    create(sender, || {
        // SAFETY: the caller lends the string.
        let name = unsafe { required_name(name, "name")? };
        with_chain(chain, |inner| {
            let floor = match inner.names.iter().find(|(taken, _)| taken == name) {
                Some((_, floor)) => floor.ok_or_else(|| super::query::takes_no_mail(name)),
                None => Err(format!("no operator is named {name:?}")),
            };
            let floor = floor.map_err(|why| Error::new(ErrorKind::NotFound, why))?;
            Ok(inner.build()?.0.with_class(class_index as usize)?.with_floor(floor).into())
        })
    })
}

/// Makes a handle that steers and watches the chain from any thread. One caller, or its owner.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_stream(
    chain: Option<&corepost_chain>,
    stream: Option<&mut MaybeUninit<*mut corepost_stream>>,
) -> corepost_status {
    create(stream, || with_chain(chain, |inner| Ok(corepost_stream(inner.build()?.1.clone()))))
}

/// Tells a chain that is in no job which of a host's parallel copies it is. By default it is the only
/// one, with 128 key groups. One caller, before it starts.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_set_subtask(
    chain: Option<&corepost_chain>,
    index: usize,
    parallelism: usize,
    max_parallelism: u32,
) -> corepost_status {
    guard(|| {
        let subtask = Subtask::new(index, parallelism, max_parallelism)?;
        with_chain(chain, |inner| inner.task()?.set_subtask(subtask))
    })
}

/// Has a chain that is in no job start from a copy of `checkpoint`, all of which goes to this chain.
/// One caller, before it starts and after corepost_chain_set_subtask().
///
/// Errors: BAD_CHECKPOINT if it does not fit the chain or its max parallelism.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_restore(
    chain: Option<&corepost_chain>,
    checkpoint: Option<&corepost_checkpoint>,
) -> corepost_status {
    guard(|| {
        let checkpoint = &required(checkpoint, "checkpoint")?.checkpoint;
        with_chain(chain, |inner| inner.task()?.restore(checkpoint.try_clone()?))
    })
}

/// Starts a task that runs the chain, which is taken over: make senders first. Stopping the task ends
/// the chain's input. `executor` and `options` may be NULL. Waits for the thread's pin and start hook.
/// One caller.
///
/// Errors: as for corepost_task_spawn().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_spawn(
    chain: *mut corepost_chain,
    executor: Option<&corepost_executor>,
    options: *const corepost_task_options,
    task: Option<&mut MaybeUninit<*mut corepost_task>>,
) -> corepost_status {
    // SAFETY: the caller lends the options, and gives the chain up if all goes well.
    create(task, || unsafe {
        let (deployment, stream) = with_chain(chain.as_ref(), |inner| {
            inner.task()?;
            Ok((deploy(executor, options)?, inner.take_task()?))
        })?;
        drop(Box::from_raw(chain));
        Ok(deployment.start(stream).into())
    })
}

/// Runs the chain to its end on this thread, waiting as it needs to. Free it afterwards. One caller.
///
/// Errors: its first failure; CANCELLED if its mailbox is closed.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_chain_run(chain: Option<&corepost_chain>) -> corepost_status {
    guard(|| with_chain(chain, |inner| inner.take_task()?.run()))
}
