//! The tail of a chain that has outputs: sends marks to all its ports, and applies back-pressure.

use std::any::Any;

use super::output_port::{AnyOutputPort, Backlog, OutputPort};
use crate::Result;
use crate::mailbox::Signal;
use crate::stream::chain::stage::{Front, Push, Stage, caster};
use crate::stream::chain::{ChainState, ChannelOptions, Cx, Outputs, Prepared, Routing, port_of};
use crate::stream::record::{Data, Item, Mark, RecordType};

pub struct Writer<T: ?Sized + Data> {
    /// The port for what the chain's last operator emits.
    main: OutputPort<T>,
    backlog: Backlog,
    idle: bool,
}

impl<T: ?Sized + Data> Writer<T> {
    pub fn new() -> Self {
        Self { main: OutputPort::new(), backlog: Backlog::default(), idle: false }
    }

    /// Every port, whatever its type. All but records goes this way.
    fn ports(&mut self) -> ([&mut dyn AnyOutputPort; 1], &mut Backlog) {
        ([&mut self.main], &mut self.backlog)
    }

    fn port(&mut self, output: usize) -> &mut dyn AnyOutputPort {
        let ports = self.ports().0;
        let index = port_of(output, ports.len());
        ports.into_iter().nth(index).expect("that is one of them")
    }

    fn send(&mut self, everything: bool, chain: &mut ChainState) {
        let (ports, backlog) = self.ports();
        ports.into_iter().for_each(|port| port.send(everything, backlog));
        self.report_backlog(chain);
    }

    fn mark(&mut self, mark: Mark, is_due: bool, chain: &mut ChainState) -> Result<()> {
        let (ports, backlog) = self.ports();
        let marked = ports.into_iter().try_for_each(|port| port.mark(mark, is_due, backlog));
        self.report_backlog(chain);
        marked.map_err(|error| chain.record_failure(error))
    }

    #[inline(never)]
    fn report_backlog(&self, chain: &mut ChainState) {
        chain.set_output_full(self.backlog.full > 0);
    }

    /// Waits until no channel is overdrawn. The others go on sending, as one may hold a barrier that
    /// the full channel's reader is waiting for by way of another task.
    #[cold]
    fn wait_for_room(&mut self, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        cx.wait_until(|| {
            self.send(true, chain);
            self.backlog.overdrawn == 0
        })
    }
}

impl<T: ?Sized + Data> Push<T> for Writer<T>
where
    for<'a> Item<'a, T>: Clone,
{
    #[inline(always)]
    fn push(&mut self, record: Item<'_, T>, chain: &mut ChainState, cx: &mut Cx) -> Result<()> {
        // Before anything is stored, so that a record that would block is in no channel.
        if self.backlog.overdrawn > 0 {
            self.wait_for_room(chain, cx)?;
        }
        if self.main.store(record, &chain.meta, &mut self.backlog)? {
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
    fn port_types(&self) -> Vec<RecordType> {
        vec![self.main.record_type()]
    }

    fn prepare(
        &mut self,
        output: usize,
        count: usize,
        options: &ChannelOptions,
    ) -> Result<Prepared> {
        self.port(output).prepare(count, options)
    }

    fn connect(&mut self, output: usize, senders: Box<dyn Any>, routing: Routing) {
        self.port(output).connect(senders, routing);
    }

    fn open(&mut self, has_room: &Signal) {
        self.ports().0.into_iter().for_each(|port| port.open(has_room));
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
    }

    fn flush(&mut self, chain: &mut ChainState) {
        self.send(true, chain);
    }
}
