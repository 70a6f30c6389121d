//! A source that watches a socket.

use std::io::{ErrorKind::WouldBlock, Read, Write};
use std::os::unix::net::UnixStream;

use corepost::Result;
use corepost::mailbox::Readiness;
use corepost::stream::*;

use crate::support::*;

/// Emits the bytes of a socket.
struct Socket(UnixStream, Log);

impl Operator for Socket {
    type In = Pull;
    type Out = u8;

    fn process(&mut self, _: Pull, out: &mut Output<u8>) -> Result<()> {
        let mut byte = [0];
        match self.0.read(&mut byte) {
            Ok(0) => out.end_input(),
            Err(error) if error.kind() == WouldBlock => {
                self.1.add("dry".into());
                out.pause_input();
                out.watch(&self.0, Readiness::Readable, |socket: &mut Self, out| {
                    assert!(out.unwatch(&socket.0, Readiness::Readable));
                    out.resume_input();
                })
            }
            read => read.map_err(Into::into).and_then(|_| out.emit(byte[0])),
        }
    }
}

#[test]
fn a_source_sleeps_on_its_socket_and_ends_with_it() {
    let (log, (near, mut far)) = (Log::new(), UnixStream::pair().unwrap());
    near.set_nonblocking(true).unwrap();
    let source = Chain::source("socket", Socket(near, log.clone()));
    let task = spawn(source.map(|byte: u8| byte.to_string()).sink(log.adder()).build().unwrap());
    assert_eq!(log.next(1), ["dry"]);
    for byte in 1..4 {
        far.write_all(&[byte]).unwrap();
        assert_eq!(log.next(2), [&byte.to_string(), "dry"]);
    }
    drop(far);
    task.join(PATIENCE).unwrap();
    assert_eq!(log.line(), "");
}
