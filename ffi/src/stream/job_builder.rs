//! Describing a job, and submitting it as a whole or not at all.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::mem::{self, MaybeUninit};

use corepost::internal::stream::{JobBuilderExt, SideOutputExt};
use corepost::stream::{ChainId, Edge, JobBuilder, JobOptions, Raw, SideOutput};
use corepost::{Error, ErrorKind, Result};

use super::checkpoint::corepost_checkpoint;
use super::handle::{ChainContents, ChainPhase, corepost_chain, with_chain};
use super::job::{Lending, corepost_coordinator, corepost_job};
use super::job_options::corepost_job_options;
use super::keys::COREPOST_MAX_KEY_GROUPS;
use crate::arguments::{
    Versioned, free_if, hand_out, invalid, items, optional_output, required, required_name,
    wrong_state,
};
use crate::callback::{UserData, corepost_release_fn};
use crate::status::{COREPOST_OK, corepost_status, create, guard, outcome, report};
use crate::task::{Hooks, corepost_executor, corepost_task_options, task_options};

/// How the records of one chain are shared among the subtasks of the next.
pub type corepost_edge = u32;
/// To the subtask of the same number. Both chains have the same parallelism.
pub const COREPOST_EDGE_FORWARD: corepost_edge = 0;
/// To each subtask in turn.
pub const COREPOST_EDGE_REBALANCE: corepost_edge = 1;
/// To every subtask.
pub const COREPOST_EDGE_BROADCAST: corepost_edge = 2;
/// To the subtask that owns the key group of the meta's `key_hash`.
pub const COREPOST_EDGE_BY_KEY: corepost_edge = 3;
/// To the meta's `subtask`.
pub const COREPOST_EDGE_CHOSEN: corepost_edge = 4;
/// To every subtask, with no say in its watermark or idleness, unless all its inputs are such. It suits
/// rules, which seldom come and have no event time.
pub const COREPOST_EDGE_BROADCAST_UNTIMED: corepost_edge = 5;

/// Gets each periodic, triggered and final checkpoint on a thread of its own, stores it, and confirms
/// or aborts it. Both handles are borrowed for the call: to answer later, clone the coordinator. If
/// `status` is not COREPOST_OK, none was taken: `checkpoint` is NULL, corepost_last_error() says why,
/// and the job carries on. Returning anything but COREPOST_OK fails the job.
pub type corepost_checkpoint_listener_fn = Option<
    extern "C" fn(
        user: *mut c_void,
        coordinator: &corepost_coordinator,
        status: corepost_status,
        checkpoint: Option<&corepost_checkpoint>,
    ) -> corepost_status,
>;

/// An acyclic graph of chains, each with a parallelism. It has one caller at a time.
pub struct corepost_job_builder(RefCell<Blueprint>);

pub(crate) struct Blueprint {
    pub builder: JobBuilder,
    parallelisms: Vec<usize>,
    threads: BTreeMap<(usize, usize), Hooks>,
}

pub(crate) fn edit(builder: Option<&corepost_job_builder>) -> Result<RefMut<'_, Blueprint>> {
    let busy = |_| wrong_state("the job builder is in use");
    required(builder, "builder")?.0.try_borrow_mut().map_err(busy)
}

/// Makes a job with no chains yet. `options` may be NULL. Any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_new(
    options: *const corepost_job_options,
    builder: Option<&mut MaybeUninit<*mut corepost_job_builder>>,
) -> corepost_status {
    create(builder, || {
        // SAFETY: the caller lends the struct, and what it points to.
        let options = unsafe { corepost_job_options::read(options)?.to_rust() };
        let builder = JobBuilder::new(&options)?;
        let blueprint = Blueprint { builder, parallelisms: Vec::new(), threads: BTreeMap::new() };
        Ok(corepost_job_builder(blueprint.into()))
    })
}

/// Frees a job that was not submitted, with its chains. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_free(
    builder: *mut corepost_job_builder,
) -> corepost_status {
    // Release functions run while the builder is still lent, and so cannot get back in.
    let empty = |builder: &_| {
        let mut blueprint = edit(Some(builder))?;
        blueprint.threads.clear();
        JobBuilder::new(&JobOptions::default()).map(|blank| blueprint.builder = blank)
    };
    // SAFETY: the caller gives the handle up.
    guard(|| unsafe { free_if(builder, empty) })
}

/// Adds a chain, given as one copy for each of its `parallelism` subtasks. The copies are taken over:
/// make senders first. Its tasks are named "name/0" and so on. Chains are numbered from 0 in the order
/// in which they are added; `index` may be NULL. One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_add_chain(
    builder: Option<&corepost_job_builder>,
    name: *const c_char,
    subtasks: *const *mut corepost_chain,
    parallelism: usize,
    index: Option<&mut MaybeUninit<usize>>,
) -> corepost_status {
    guard(|| {
        if parallelism > COREPOST_MAX_KEY_GROUPS as usize {
            return Err(invalid(format!("a parallelism is at most {COREPOST_MAX_KEY_GROUPS}")));
        }
        // SAFETY: the caller lends the string, the array and its chains.
        let (name, handles) =
            unsafe { (required_name(name, "name")?, items(subtasks, parallelism, "subtasks")?) };
        // SAFETY: as above.
        let chains = || handles.iter().map(|chain| unsafe { chain.as_ref() });
        let (mut blueprint, mut tasks) = (edit(builder)?, Vec::new());
        tasks.try_reserve_exact(parallelism).map_err(|_| ErrorKind::OutOfMemory)?;
        let taken = chains().try_for_each(|chain| {
            with_chain(chain, ChainContents::take_task).map(|task| tasks.push(task))
        });
        let added = match taken {
            Ok(()) => blueprint.builder.try_chain(name, tasks),
            Err(error) => Err((error, tasks)),
        };
        let id = added.or_else(|(error, tasks)| {
            for (chain, task) in chains().zip(tasks) {
                with_chain(chain, |it| Ok(mem::replace(&mut it.phase, ChainPhase::Built(task))))?;
            }
            Err(error)
        })?;
        blueprint.parallelisms.push(parallelism);
        drop(blueprint);
        // SAFETY: each has given up its task, so they are distinct, and the caller is done with them.
        handles.iter().for_each(|&chain| drop(unsafe { Box::from_raw(chain) }));
        optional_output(index, id.0);
        Ok(())
    })
}

/// Adds an edge, as the next output of chain `from` and the next input of chain `to`. One caller.
///
/// Errors: NOT_FOUND; INVALID_ARGUMENT, naming the chains, if they do not fit or would make a cycle.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_builder_connect(
    builder: Option<&corepost_job_builder>,
    from: usize,
    to: usize,
    edge: corepost_edge,
) -> corepost_status {
    guard(|| edit(builder)?.builder.connect(ChainId(from), ChainId(to), edge_of(edge)?))
}

/// The same for the records that any operator of `from` emits to the side output `name`. Such an edge
/// has no number among the outputs, but `from` must end in outputs all the same. It cannot be by key.
/// One caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_connect_side(
    builder: Option<&corepost_job_builder>,
    from: usize,
    name: *const c_char,
    to: usize,
    edge: corepost_edge,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the name.
        let name = unsafe { required_name(name, "name")? };
        let side = SideOutput::<Raw>::named(name.into());
        edit(builder)?.builder.connect_side(ChainId(from), &side, ChainId(to), edge_of(edge)?)
    })
}

fn edge_of(edge: corepost_edge) -> Result<Edge> {
    match edge {
        COREPOST_EDGE_FORWARD => Ok(Edge::Forward),
        COREPOST_EDGE_REBALANCE => Ok(Edge::Rebalance),
        COREPOST_EDGE_BROADCAST => Ok(Edge::Broadcast),
        COREPOST_EDGE_BY_KEY => Ok(Edge::ByKey),
        COREPOST_EDGE_CHOSEN => Ok(Edge::Chosen),
        COREPOST_EDGE_BROADCAST_UNTIMED => Ok(Edge::BroadcastUntimed),
        other => Err(invalid(format!("{other} is no kind of edge"))),
    }
}

/// Sets the options of one subtask's thread, all but its name. Their `user` is released once the task
/// has ended and the submit has returned, or with the builder. One caller.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_set_task_options(
    builder: Option<&corepost_job_builder>,
    chain: usize,
    subtask: usize,
    options: *const corepost_task_options,
) -> corepost_status {
    guard(|| {
        // SAFETY: the caller lends the struct.
        let (_, hooks) = unsafe { task_options(options)? };
        let mut blueprint = edit(builder)?;
        if blueprint.parallelisms.get(chain).is_none_or(|&parallelism| subtask >= parallelism) {
            return Err(no_subtask(chain, subtask));
        }
        hooks.accept();
        blueprint.threads.insert((chain, subtask), hooks);
        Ok(())
    })
}

pub(crate) fn no_subtask(chain: usize, subtask: usize) -> Error {
    Error::new(ErrorKind::NotFound, format!("the job has no subtask {subtask} of chain {chain}"))
}

/// Has the job start from a copy of `checkpoint` or, with NULL, afresh. The submit checks that it fits.
/// One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_builder_restore(
    builder: Option<&corepost_job_builder>,
    checkpoint: Option<&corepost_checkpoint>,
) -> corepost_status {
    guard(|| {
        edit(builder)?.builder.restore(checkpoint.map(|it| it.checkpoint.try_clone()).transpose()?);
        Ok(())
    })
}

/// Sets the job's checkpoint listener. The job then ends only once a final checkpoint, taken after every
/// operator has finished, is confirmed. `user` is released before a join returns. One caller.
#[unsafe(no_mangle)]
pub extern "C" fn corepost_job_builder_on_checkpoint(
    builder: Option<&corepost_job_builder>,
    listener: corepost_checkpoint_listener_fn,
    user: *mut c_void,
    release: corepost_release_fn,
) -> corepost_status {
    guard(|| {
        let (listener, mut blueprint) = (required(listener, "listener")?, edit(builder)?);
        let user = UserData::owned(user, release);
        blueprint.builder.on_checkpoint(move |checkpoints, taken| {
            let taken = taken.map(corepost_checkpoint::borrowed).map_err(report);
            let status = *taken.as_ref().err().unwrap_or(&COREPOST_OK);
            let coordinator = corepost_coordinator(checkpoints.clone(), Lending::Borrowed);
            outcome(listener(user.get(), &coordinator, status, taken.as_ref().ok()))
        });
        Ok(())
    })
}

/// Starts every task of the job, whose builder is taken over. The tasks take free slots in the order of
/// their chains and subtasks. Waits for the threads' pins and start hooks. If it fails, no operator has
/// been called. One caller.
///
/// Errors: INVALID_ARGUMENT, naming a chain that is unconnected; BAD_CHECKPOINT; OUT_OF_MEMORY; those of
/// corepost_task_spawn().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_submit(
    builder: *mut corepost_job_builder,
    executor: Option<&corepost_executor>,
    job: Option<&mut MaybeUninit<*mut corepost_job>>,
) -> corepost_status {
    // SAFETY: the caller lends the builder, and gives it up if all goes well. `blueprint` goes first.
    create(job, || unsafe {
        let executor = &required(executor, "executor")?.executor;
        let mut blueprint = edit(builder.as_ref())?;
        let threads = blueprint.threads.clone();
        blueprint.builder.configure_tasks(move |chain, subtask, options| {
            match threads.get(&(chain.0, subtask)) {
                Some(hooks) => hooks.apply(options),
                None => options,
            }
        });
        let job = blueprint.builder.submit(executor)?;
        drop(blueprint);
        drop(Box::from_raw(builder));
        Ok(job.into())
    })
}

/// Instead of submitting the job, connects its subtasks and hands them back, in the order of their chains
/// and subtasks, for the host to run or step on threads of its own. If one fails, it is for the host to
/// close the others. `count` is how many there are. The builder is taken over. Operators cannot be
/// looked up in these chains, so make senders beforehand. `coordinator` may be NULL. One caller.
///
/// Errors: as for corepost_job_builder_submit(); WRONG_STATE if there is a listener, a store or a
/// watchdog, which need the job's own threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_job_builder_take_chains(
    builder: *mut corepost_job_builder,
    chains: *mut *mut corepost_chain,
    count: usize,
    coordinator: Option<&mut MaybeUninit<*mut corepost_coordinator>>,
) -> corepost_status {
    guard(|| {
        let chains = required(std::ptr::NonNull::new(chains), "chains")?;
        // SAFETY: the caller lends the builder.
        let mut blueprint = edit(unsafe { builder.as_ref() })?;
        let (tasks, checkpoints) = match blueprint.parallelisms.iter().sum() {
            all if count == all => blueprint.builder.take_tasks()?,
            all => return Err(invalid(format!("the job has {all} subtasks, not {count}"))),
        };
        drop(blueprint);
        for (index, task) in tasks.into_iter().enumerate() {
            // SAFETY: the caller lends room for `count` handles.
            unsafe { chains.add(index).write(Box::into_raw(Box::new(task.into()))) };
        }
        // SAFETY: the caller gives the builder up, and `blueprint` is gone.
        drop(unsafe { Box::from_raw(builder) });
        if coordinator.is_some() {
            hand_out(coordinator, || Ok(corepost_coordinator(checkpoints, Lending::Owned)))?;
        }
        Ok(())
    })
}
