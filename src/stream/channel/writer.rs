//! The tail of a chain that has outputs: sends marks to all its ports, and applies back-pressure.

use std::any::Any;
use std::ops::ControlFlow;
use std::time::Duration;

use super::keeping_pace::KeepingPace;
use super::output_port::{AnyOutputPort, Congestion, OutputPort, edge_type};
use crate::Result;
use crate::mailbox::Signal;
use crate::ring::rows::Rows;
use crate::stream::chain::stage::{Front, Push, Stage, caster};
use crate::stream::chain::{ChainState, Cx, EdgeType, Outputs};
use crate::stream::record::{Data, Item, Mark, Meta, Raw};
use crate::stream::time::drift::Drift;
use crate::wait::Hold;

/// The last stage of a chain that has outputs.
pub struct Writer<T: ?Sized + Data> {
    /// The port for what the chain's last operator emits.
    main: OutputPort<T>,
    rest: Rest,
    idle: bool,
    pace: Option<Box<KeepingPace>>,
}

/// All of a writer's ports and counts that is the same whatever the main port's type.
#[derive(Default)]
struct Rest {
    backlog: Congestion,
    /// The port of each side output that has an edge, with its name.
    sides: Vec<(String, Box<dyn AnyOutputPort>)>,
}

/// Stores a record in the edges of the side output `name`, and says whether any takes its type.
pub fn emit_to_side<T: ?Sized + Data>(
    outputs: &mut dyn Outputs,
    name: &[u8],
    record: Item<'_, T>,
    chain: &mut ChainState,
    cx: &mut Cx,
) -> Result<bool>
where
    for<'a> Item<'a, T>: Clone,
{
    let Rest { backlog, sides } = outputs.sides(chain, cx)?.downcast_mut().expect("it is a writer");
    let port = sides
        .iter_mut()
        .find(|side| side.0.as_bytes() == name)
        .map(|side| &mut *side.1 as &mut dyn Any);
    let Some(port) = port.and_then(|it| it.downcast_mut::<OutputPort<T>>()) else {
        return Ok(false);
    };
    port.store(record, &chain.meta.to_output(Meta::ALL_OUTPUTS), backlog)?;
    chain.set_output_full(backlog.full > 0);
    chain.records_out += 1;
    Ok(true)
}

impl Writer<Raw> {
    /// Where a record with this meta goes, if nothing is unusual. The caller may push it there plainly,
    /// and then counts it.
    #[inline(always)]
    pub fn usual_rows(&mut self, meta: &Meta) -> Option<&mut Rows> {
        if self.rest.backlog.overdrawn == 0 { self.main.usual_rows(meta) } else { None }
    }
}

impl<T: ?Sized + Data> Writer<T> {
    pub(crate) fn new() -> Self {
        Self { main: OutputPort::new(), rest: Rest::default(), idle: false, pace: None }
    }

    /// Every port, whatever its type. All but records goes this way.
    fn ports(&mut self) -> (impl Iterator<Item = &mut dyn AnyOutputPort>, &mut Congestion) {
        let Rest { backlog, sides } = &mut self.rest;
        let sides = sides.iter_mut().map(|side| &mut *side.1 as &mut dyn AnyOutputPort);
        (std::iter::once(&mut self.main as &mut dyn AnyOutputPort).chain(sides), backlog)
    }

    fn send(&mut self, everything: bool, chain: &mut ChainState) {
        let (ports, backlog) = self.ports();
        ports.for_each(|port| port.send(everything, backlog));
        self.report_backlog(chain);
    }

    fn mark(&mut self, mark: Mark, is_due: bool, chain: &mut ChainState) -> Result<()> {
        self.pace.iter_mut().for_each(|pace| pace.follow(mark, chain));
        let (ports, backlog) = self.ports();
        let marked = { ports }.try_for_each(|port| port.mark(mark, is_due, backlog));
        self.report_backlog(chain);
        marked.map_err(|error| chain.record_failure(error))
    }

    #[inline(never)]
    fn report_backlog(&self, chain: &mut ChainState) {
        chain.set_output_full(self.rest.backlog.full > 0);
    }

    /// Waits until no channel is overdrawn. The others go on sending, as one may hold a barrier that
    /// the full channel's reader is waiting for by way of another task.
    #[cold]
    fn wait_for_room(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        if chain.may_overdraw {
            return Ok(());
        }
        cx.wait_for_readers(|| {
            self.send(true, chain);
            match self.rest.backlog.overdrawn {
                0 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(self.ports().0.find_map(|port| port.overdrawn_hold())),
            }
        })
    }
}

impl<T: ?Sized + Data> Push<T> for Writer<T>
where
    for<'a> Item<'a, T>: Clone,
{
    #[inline(always)]
    fn push_as(
        &mut self,
        _: bool,
        record: Item<'_, T>,
        chain: &mut ChainState,
        cx: &mut Cx,
    ) -> Result<()> {
        // Before anything is stored, so that a record that would block is in no channel.
        if self.rest.backlog.overdrawn > 0 {
            self.wait_for_room(chain, cx)?;
        }
        if self.main.store(record, &chain.meta, &mut self.rest.backlog)? {
            self.report_backlog(chain);
        }
        chain.records_out += 1;
        Ok(())
    }

    #[inline(always)]
    fn direct(&mut self) -> &mut dyn Push<T> {
        self
    }
}

impl<T: ?Sized + Data> Stage for Writer<T>
where
    for<'a> Item<'a, T>: Clone,
{
    fn front(&mut self) -> Front<'_> {
        Front::Outputs(self)
    }

    fn caster(&self) -> &'static dyn Any {
        caster::<T, Self>()
    }
}

impl<T: ?Sized + Data> Outputs for Writer<T> {
    fn edge_type(&self) -> EdgeType {
        edge_type::<T>()
    }

    fn connect(&mut self, side: Option<&str>, port: Box<dyn Any>) {
        let port = *port.downcast().expect("`prepare` made it");
        let Some(name) = side else { return self.main.join(port) };
        match self.rest.sides.iter_mut().find(|side| side.0 == name) {
            Some((_, own)) => own.join(port),
            None => self.rest.sides.push((name.into(), port)),
        }
    }

    fn limit_drift(&mut self, drift: Drift) {
        self.pace = Some(Box::new(KeepingPace::new(drift)));
    }

    fn waive_drift(&mut self, is_waived: bool, chain: &mut ChainState) {
        self.pace.iter_mut().for_each(|pace| pace.waive(is_waived, chain));
    }

    fn sides(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<&mut dyn Any> {
        if self.rest.backlog.overdrawn > 0 {
            self.wait_for_room(chain, cx)?;
        }
        Ok(&mut self.rest)
    }

    fn open(&mut self, has_room: &Signal) {
        self.ports().0.for_each(|port| port.open(has_room));
        self.pace.iter_mut().for_each(|pace| pace.open(has_room));
    }

    fn watermark(&mut self, time: i64, chain: &mut ChainState) -> Result<()> {
        // A reader ignores the watermarks of an idle channel.
        self.idle(false, chain)?;
        self.mark(Mark::Watermark(time), false, chain)
    }

    fn idle(&mut self, idle: bool, chain: &mut ChainState) -> Result<()> {
        if std::mem::replace(&mut self.idle, idle) == idle {
            return Ok(());
        }
        self.mark(Mark::Idle(idle), false, chain)
    }

    fn announce(&mut self, mark: Mark, chain: &mut ChainState) -> Result<()> {
        self.mark(mark, true, chain)
    }

    fn retry(&mut self, chain: &mut ChainState) {
        self.send(false, chain);
        self.pace.iter_mut().for_each(|pace| pace.retry(chain));
    }

    fn look_at_readers(&mut self, now: Duration, chain: &ChainState) -> bool {
        let (mut firmest, mut may_grow) = (None::<Hold>, false);
        for port in self.ports().0 {
            port.look_at_readers(now, &mut |hold| {
                may_grow |= !hold.is_firm;
                firmest = firmest.take().filter(|it| it.is_firm).or(Some(hold));
            });
        }
        chain.handle.control().party().set_hold(firmest);
        may_grow
    }

    fn flush(&mut self, chain: &mut ChainState) {
        self.send(true, chain);
    }
}
