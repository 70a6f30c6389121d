//! Handles used and freed from two threads, through the C entry points.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{from_ref, null, null_mut};

use corepost_ffi::*;
use corepost_loom_tests::{Ledger, Letter, Model, Secret, reached, set_up, spawn};

/// The output of a call that must succeed.
fn output<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> corepost_status) -> T {
    let mut value = MaybeUninit::uninit();
    assert_eq!(call(Some(&mut value)), COREPOST_OK);
    // SAFETY: a call that succeeds writes its output.
    unsafe { value.assume_init() }
}

/// A letter as a host's pointer, for `release_letter` to end.
fn lend(letter: Letter) -> *mut c_void {
    Box::into_raw(Box::new(letter)).cast()
}

extern "C" fn release_letter(letter: *mut c_void) {
    // SAFETY: it comes from `lend`, and the library releases a pointer once.
    drop(unsafe { Box::from_raw(letter.cast::<Letter>()) });
}

extern "C" fn release_mail(payload: *mut c_void, _: usize) {
    // SAFETY: the payload is a pointer from `lend`.
    release_letter(unsafe { payload.cast::<*mut c_void>().read() });
}

extern "C" fn never_run(
    _: &corepost_context,
    _: *mut c_void,
    _: *mut c_void,
    _: usize,
) -> corepost_status {
    unreachable!("nobody steps the mailbox")
}

/// A mailbox with room for one mail.
fn new_mailbox(state: *mut c_void, release: corepost_release_fn) -> *mut corepost_mailbox {
    let mut options = MaybeUninit::<corepost_mailbox_options>::zeroed();
    // SAFETY: the struct is valid as zeroes, and has the size that is passed.
    unsafe {
        corepost_mailbox_options_init(options.as_mut_ptr(), size_of_val(&options));
        let options = options.assume_init_mut();
        (options.class_count, options.classes[0].capacity) = (1, 1);
        output(|mailbox| corepost_mailbox_new(options, state, release, mailbox))
    }
}

#[test]
fn a_sender_posts_and_is_freed_while_its_mailbox_is() {
    let outcomes = [COREPOST_OK, COREPOST_CLOSED];
    Model::exhaustive().reaching(outcomes).check(|| {
        let ledger = Ledger::default();
        let mailbox = new_mailbox(lend(ledger.letter('s')), Some(release_letter));
        // SAFETY: the mailbox is alive.
        let sender =
            output(|sender| corepost_mailbox_sender(unsafe { mailbox.as_ref() }, 0, sender));
        let poster = spawn(ledger.clone(), move |ledger| {
            let letter = lend(ledger.letter('a'));
            let (payload, size) = (from_ref(&letter).cast(), size_of_val(&letter));
            // SAFETY: the sender is this thread's, and the payload has that size.
            unsafe {
                let (run, release) = (Some(never_run as _), Some(release_mail as _));
                let status = corepost_sender_post(sender.as_ref(), run, release, payload, size, 0);
                assert_eq!(corepost_sender_free(sender), COREPOST_OK);
                if status != COREPOST_OK {
                    release_letter(letter);
                }
                status
            }
        });
        // SAFETY: the mailbox is this thread's.
        assert_eq!(unsafe { corepost_mailbox_free(mailbox) }, COREPOST_OK);
        reached(poster.join());
        assert_eq!(ledger.fates(), "a released, s released");
    });
}

#[test]
fn a_new_owner_sees_what_the_last_one_did() {
    Model::exhaustive().reaching([COREPOST_OK, COREPOST_WRONG_STATE]).check(|| {
        let (mailbox, (written, read)) = (new_mailbox(null_mut(), None), Secret::pair());
        // SAFETY: it is freed only after the join.
        let handle = unsafe { mailbox.as_ref() };
        let heir = spawn((), move |()| {
            let status = corepost_mailbox_adopt(handle);
            if status == COREPOST_OK {
                assert_eq!(read.get(), 1);
                assert_eq!(corepost_mailbox_disown(handle), COREPOST_OK);
            }
            status
        });
        written.set(1);
        assert_eq!(corepost_mailbox_disown(handle), COREPOST_OK);
        reached(heir.join());
        // SAFETY: nobody else uses it now.
        assert_eq!(unsafe { corepost_mailbox_free(mailbox) }, COREPOST_OK);
    });
}

#[test]
fn two_threads_cancel_join_and_free_a_task() {
    Model::bounded(2).reaching([COREPOST_CANCELLED]).check(|| {
        let ledger = Ledger::default();
        let mailbox = new_mailbox(lend(ledger.letter('s')), Some(release_letter));
        // SAFETY: the task takes the mailbox over, and each thread frees its own handle, last.
        unsafe {
            let task =
                set_up(|| output(|task| corepost_mailbox_spawn(mailbox, None, null(), task)));
            let clone = output(|clone| corepost_task_clone(task.as_ref(), clone));
            let canceller = spawn((), move |()| {
                assert_eq!(corepost_task_cancel(clone.as_ref()), COREPOST_OK);
                assert_eq!(corepost_task_free(clone), COREPOST_OK);
            });
            reached(corepost_task_join(task.as_ref(), COREPOST_FOREVER));
            assert_eq!(ledger.fates(), "s released");
            assert_eq!(corepost_task_free(task), COREPOST_OK);
            canceller.join();
        }
    });
}
