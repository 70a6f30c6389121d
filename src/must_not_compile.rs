//! What the safe interface must refuse.
//!
//! Stable rustdoc does not check error codes, so each case has a twin that compiles and differs
//! only in the offending tokens.

/// Makes two doctests of `setup`: one that ends in `bad` and one that ends in `good`.
macro_rules! refuse {
    ($name:ident, $code:literal, { $($setup:tt)* } bad { $($bad:tt)* } good { $($good:tt)* }) => {
        #[doc = concat!("```compile_fail,", $code)]
        #[doc = refuse!(@program $($setup)* $($bad)*)]
        #[doc = "```\n```no_run"]
        #[doc = refuse!(@program $($setup)* $($good)*)]
        #[doc = "```"]
        mod $name {}
    };
    (@program $($body:tt)*) => {
        stringify!(
            use corepost::{Result, mailbox::*, task::*};
            use std::{mem, rc::Rc, sync::Arc, thread, time::Duration};
            struct Plain;
            impl Handler<u32> for Plain {
                fn run(self, _: &mut u32, _: &mut Context<u32>, _: Payload<'_>) -> Result<()> {
                    Ok(())
                }
            }
            let mut mailbox = Mailbox::<u32>::new(&Default::default()).unwrap();
            let sender = mailbox.sender();
            $($body)*
        )
    };
}

// Only the owner takes.

refuse!(taking_on_another_thread, "E0277", {}
    bad { thread::spawn(move || mailbox.run(&mut 0)); }
    good { let mailbox = mailbox.disown(); thread::spawn(move || mailbox.adopt().run(&mut 0)); });

refuse!(sharing_a_mailbox, "E0277", {}
    bad { thread::scope(|scope| drop(scope.spawn(|| mailbox.sender()))); }
    good { thread::scope(|scope| drop(scope.spawn(|| sender.clone()))); });

refuse!(sending_a_context, "E0277", { let cx: &mut Context<u32> = &mut mailbox; }
    bad { thread::scope(|scope| drop(scope.spawn(|| cx.try_yield(&mut 0, 0)))); }
    good { thread::scope(|_| drop(cx.try_yield(&mut 0, 0))); });

refuse!(swapping_a_context, "E0277",
    { let mut other = Mailbox::<u32>::new(&Default::default()).unwrap(); }
    bad { mem::swap(&mut *mailbox, &mut *other); }
    good { mem::swap(&mut mailbox, &mut other); });

refuse!(dropping_a_running_mailbox, "E0505", {}
    bad { mailbox.enter(|_| Ok(drop(mailbox))); }
    good { mailbox.enter(|_| Ok(drop(sender))); });

refuse!(keeping_a_context, "E0521", { let mut kept = None; }
    bad { mailbox.run_with(&mut 0, |_, cx| kept = Some(cx)); }
    good { mailbox.run_with(&mut 0, |_, cx| kept = Some(cx.sender())); });

refuse!(a_guard_that_runs_its_action_elsewhere, "E0277", { struct Guard; }
    bad { impl ActionGuard for Guard {
        fn hold(&self, action: &mut dyn FnMut()) { thread::scope(|s| drop(s.spawn(action))) }
    } }
    good { impl ActionGuard for Guard {
        fn hold(&self, action: &mut dyn FnMut()) { thread::scope(|_| action()) }
    } });

// What crosses threads is `Send` and borrows nothing.

refuse!(mail_that_is_not_send, "E0277", { let (local, shared) = (Rc::new(1), Arc::new(1)); }
    bad { sender.post(move |sum, _| *sum += *local); }
    good { sender.post(move |sum, _| *sum += *shared); });

refuse!(mail_that_borrows, "E0373", { let one = 1; }
    bad { sender.post(|sum, _| *sum += one); }
    good { sender.post(move |sum, _| *sum += one); });

refuse!(a_call_that_borrows, "E0373", { let one = 1; }
    bad { sender.call(|sum, _| *sum + one, Duration::MAX); }
    good { sender.call(move |sum, _| *sum + one, Duration::MAX); });

refuse!(a_reply_that_is_not_send, "E0277", {}
    bad { sender.call(|sum, _| Rc::new(*sum), Duration::MAX); }
    good { sender.call(|sum, _| Arc::new(*sum), Duration::MAX); });

refuse!(a_handler_that_is_not_send, "E0277",
    { impl Handler<u32> for Holder {
        fn run(self, _: &mut u32, _: &mut Context<u32>, _: Payload<'_>) -> Result<()> { Ok(()) }
    } }
    bad { struct Holder(Rc<u32>); }
    good { struct Holder(Arc<u32>); });

refuse!(a_signal_that_is_not_send, "E0277", { let (local, shared) = (Rc::new(1), Arc::new(1)); }
    bad { mailbox.signal(0, move |sum, _| *sum += *local); }
    good { mailbox.signal(0, move |sum, _| *sum += *shared); });

refuse!(a_timer_that_is_not_send, "E0277", { let (local, shared) = (Rc::new(1), Arc::new(1)); }
    bad { mailbox.schedule(Timer::at(Duration::ZERO), move |sum, _| *sum += *local); }
    good { mailbox.schedule(Timer::at(Duration::ZERO), move |sum, _| *sum += *shared); });

refuse!(a_task_whose_state_is_not_send, "E0277", { let options = Default::default(); }
    bad { MailboxTask::new(Unowned::new(&options).unwrap(), Rc::new(1)); }
    good { MailboxTask::new(Unowned::new(&options).unwrap(), Arc::new(1)); });

// Nothing in a slot is reached after its time.

refuse!(a_reservation_that_outlives_its_sender, "E0505",
    { let reservation = sender.reserve::<Plain>(1, Duration::ZERO); }
    bad { drop(sender); drop(reservation); }
    good { drop(reservation); drop(sender); });

refuse!(writing_after_a_commit, "E0505",
    { let mut reservation = sender.reserve(1, Duration::ZERO).unwrap();
      let bytes = &mut reservation[..]; }
    bad { reservation.commit(Plain); bytes[0] = 1; }
    good { bytes[0] = 1; reservation.commit(Plain); });

refuse!(a_refused_payload_that_outlives_its_sender, "E0505",
    { let reservation = sender.reserve(1, Duration::ZERO).unwrap();
      let (_, bytes) = reservation.commit(Plain).unwrap_err().value; }
    bad { drop(sender); bytes[0] = 1; }
    good { bytes[0] = 1; drop(sender); });

refuse!(a_payload_that_escapes_its_mail, "E0521",
    { struct Keep;
      impl Handler<u32> for Keep {
          fn run(self, _: &mut u32, _: &mut Context<u32>, mail: Payload<'_>) -> Result<()> {
              Ok(keep(mail.bytes))
          }
      } }
    bad { fn keep(_: &'static [u8]) {} }
    good { fn keep(_: &[u8]) {} });

refuse!(a_borrowed_view_that_escapes_its_mail, "E0521",
    { trait Stage {}
      impl State for dyn Stage { type Target<'a> = dyn Stage + 'a; }
      let mailbox = Mailbox::<dyn Stage>::new(&Default::default()).unwrap();
      mailbox.sender().post(|stage, _| keep(stage)); }
    bad { fn keep(_: &mut (dyn Stage + 'static)) {} }
    good { fn keep(_: &mut (dyn Stage + '_)) {} });

// A ring's state type and a reservation's handler type never change, even to a subtype.

/// Refuses both directions between `$type` of `General` and of its supertype `Special`.
macro_rules! invariant {
    ($name:ident, $type:ty) => {
        mod $name {
            invariant!(@ widened, $type, General, Special);
            invariant!(@ narrowed, $type, Special, General);
        }
    };
    (@ $name:ident, $type:ty, $from:ident, $to:ident) => {
        refuse!($name, "E0308",
            { type General = for<'a> fn(&'a u8); type Special = fn(&'static u8); type Of<T> = $type; }
            bad { fn convert(value: Of<$from>) -> Of<$to> { value } }
            good { fn convert(value: Of<$from>) -> Of<$from> { value } });
    };
}

invariant!(a_senders_state, Sender<T>);
invariant!(a_mailboxs_state, Unowned<T>);
invariant!(a_reservations_handler, Reservation<'static, u32, T>);
