//! Mailboxes that wind down together, until nothing is in flight among them.
//!
//! Each member's gate refuses outsiders. A member that runs dry *confirms* the current *wave*, and
//! takes that back before it runs anything more. One that has done any work, which may have sent
//! something, first begins a new wave. So once all have confirmed the same wave, each has found itself
//! empty after the last thing that any of them sent, and the group is *over*.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::control::{Control, request};
use crate::ErrorKind;
use crate::os::Deadline;
use crate::sync::{Mutex, lock};
use crate::wait::Event;

type ThreadTest = Box<dyn Fn() -> bool + Send + Sync>;

pub(crate) struct Group {
    is_insider: AssertUnwindSafe<ThreadTest>,
    /// Locked only for a moment, and never by a producer.
    roll: Mutex<Roll>,
    ended: Event,
}

#[derive(Default)]
struct Roll {
    wave: u64,
    members: Vec<Member>,
    /// Until then, more may join and other insiders may send.
    is_complete: bool,
    is_over: bool,
}

struct Member {
    /// `None` once it has closed.
    control: Option<Control>,
    has_confirmed: bool,
}

/// A mailbox's place in its group.
pub(crate) struct Membership {
    group: Arc<Group>,
    index: usize,
}

impl Group {
    /// `is_insider` says whether the calling thread may still post.
    pub(crate) fn new(is_insider: impl Fn() -> bool + Send + Sync + 'static) -> Arc<Self> {
        let is_insider = AssertUnwindSafe::<ThreadTest>(Box::new(is_insider));
        Arc::new(Self { is_insider, roll: Mutex::default(), ended: Event::default() })
    }

    /// Shuts the mailbox's gate and has it wind down, unless it is in a group already. Says whether
    /// it is now in this one.
    pub(crate) fn enrol(self: &Arc<Self>, control: &Control) -> bool {
        let index = self.change(|roll| {
            roll.members.push(Member { control: Some(control.clone()), has_confirmed: false });
            roll.members.len() - 1
        });
        let place = || Membership { group: Arc::clone(self), index };
        let found = control.0.membership.get_or_init(place);
        let is_member = Arc::ptr_eq(&found.group, self);
        let has_joined = is_member && found.index == index;
        if has_joined {
            // Its fence pairs with that in `Shared::set_emptied`, so one of the two sees the other.
            control.0.refuse_outsiders();
            control.0.request(request::GROUP);
        }
        if !has_joined || control.0.is_emptied() {
            place().leave();
        }
        is_member
    }

    /// From now on only the members send. Waits until the group is over.
    pub(crate) fn wait(&self, deadline: Deadline) -> Result<(), ErrorKind> {
        self.change(|roll| {
            roll.is_complete = true;
            roll.begin_wave(None);
        });
        self.ended.wait_until(deadline, || lock(&self.roll).is_over.then_some(()))
    }

    /// Whether this mailbox is open and has not found itself empty.
    pub(crate) fn is_busy(&self, control: &Control) -> bool {
        let index = control.0.membership.get().map(|place| place.index);
        index.and_then(|index| lock(&self.roll).members.get(index).map(Member::is_busy))
            == Some(true)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Roll) -> T) -> T {
        let mut roll = lock(&self.roll);
        let result = change(&mut roll);
        if !roll.is_over && roll.is_complete && !roll.members.iter().any(Member::is_busy) {
            roll.is_over = true;
            self.ended.notify_all();
        }
        result
    }
}

impl Member {
    fn is_busy(&self) -> bool {
        self.control.is_some() && !self.has_confirmed
    }
}

impl Roll {
    /// Has every member look again, and wakes all but `awake`.
    fn begin_wave(&mut self, awake: Option<usize>) {
        self.wave += 1;
        for (index, member) in self.members.iter_mut().enumerate() {
            member.has_confirmed = false;
            member.control.as_ref().filter(|_| Some(index) != awake).map(Control::wake);
        }
    }
}

impl Membership {
    pub(crate) fn admits_this_thread(&self) -> bool {
        (self.group.is_insider.0)()
    }

    /// Takes a confirmation back, and says whether the group is over already.
    pub(crate) fn withdraw(&self) -> bool {
        self.group.change(|roll| {
            roll.members[self.index].has_confirmed = false;
            roll.is_over
        })
    }

    /// The current wave, which is a new one if this member `has_worked`.
    pub(crate) fn wave(&self, has_worked: bool) -> u64 {
        self.group.change(|roll| {
            if has_worked {
                roll.begin_wave(Some(self.index));
            }
            roll.wave
        })
    }

    pub(crate) fn confirm(&self, wave: u64) {
        self.group.change(|roll| roll.members[self.index].has_confirmed = roll.wave == wave);
    }

    /// The mailbox has closed, which may have refused or released what others are waiting for.
    pub(crate) fn leave(&self) {
        let _control = self.group.change(|roll| {
            roll.begin_wave(Some(self.index));
            roll.members[self.index].control.take()
        });
    }
}

/// A [`Group`] with no tasks, for a model.
#[cfg(corepost_loom)]
#[derive(Clone)]
pub struct ModelGroup(Arc<Group>);

#[cfg(corepost_loom)]
impl ModelGroup {
    /// A group that admits the threads for which `is_insider` holds.
    pub fn new(is_insider: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Group::new(is_insider))
    }

    /// Has exactly these wind down, and does not wait.
    pub fn wind_down(&self, members: &[&Control]) {
        members.iter().for_each(|member| assert!(self.0.enrol(member)));
        let _ = self.0.wait(Deadline::after(std::time::Duration::ZERO));
    }

    /// Whether this member has yet to confirm the wave.
    pub fn is_busy(&self, member: &Control) -> bool {
        self.0.is_busy(member)
    }

    /// Whether nothing is in flight any more.
    pub fn is_over(&self) -> bool {
        lock(&self.0.roll).is_over
    }
}
