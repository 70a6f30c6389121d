//! rtrb, carrying values, and carrying records as a length followed by bytes. The consumer reads
//! in place all that is waiting, as one chunk.

use std::mem::MaybeUninit;

use rtrb::chunks::ReadChunk;
use rtrb::{CopyToUninit, Producer, RingBuffer};

use super::waiting::{retry, serve_batches};
use super::{BatchQueue, ByteConsumer, ByteQueue, Consumer, LONGEST, Payload, Queue, Wait};

pub struct Rtrb<const REWRITES: bool>;

/// If it `REWRITES`, it first writes to each of the chunk's cache lines, as corepost does.
#[inline]
fn give_back<T, const REWRITES: bool>(mut chunk: ReadChunk<T>) {
    let (first, second) = chunk.as_mut_slices();
    for part in [first, second].into_iter().filter(|_| REWRITES) {
        for line in 0..size_of_val(part) / 64 {
            // SAFETY: the byte lies in the slice, and stays as it is.
            unsafe {
                let byte = part.as_mut_ptr().cast::<MaybeUninit<u8>>().add(64 * line);
                byte.write_volatile(byte.read_volatile());
            }
        }
    }
    chunk.commit_all();
}

impl<const REWRITES: bool> Queue for Rtrb<REWRITES> {
    const NAME: &str = "rtrb";
    type Sender<C: Consumer> = Producer<Payload>;
    type Receiver<C: Consumer> = rtrb::Consumer<Payload>;

    fn open<C: Consumer>(capacity: usize, _: Wait) -> (Self::Sender<C>, Self::Receiver<C>) {
        RingBuffer::new(capacity)
    }

    #[inline]
    fn send<C: Consumer>(producer: &mut Self::Sender<C>, payload: Payload) {
        retry(Wait::Default, || producer.push(payload).ok());
    }

    fn serve<C: Consumer>(mut ring: Self::Receiver<C>, wait: Wait, consumer: &mut C) {
        serve_batches(wait, || {
            let count = Some(ring.slots()).filter(|&count| count > 0)?;
            let chunk = ring.read_chunk(count).ok()?;
            let (first, second) = chunk.as_slices();
            let over = consumer.accept_all(first) || consumer.accept_all(second);
            give_back::<_, REWRITES>(chunk);
            Some((count, over))
        });
    }
}

impl<const REWRITES: bool> BatchQueue for Rtrb<REWRITES> {
    #[inline]
    fn send_batch<C: Consumer>(
        producer: &mut Self::Sender<C>,
        mut payloads: impl ExactSizeIterator<Item = Payload>,
    ) {
        retry(Wait::Default, || {
            Some(producer.write_chunk_uninit(payloads.len()).ok()?.fill_from_iter(&mut payloads))
        });
    }
}

/// The bytes of a record's length.
const PREFIX: usize = size_of::<u16>();

/// Holds the one record in each lap that runs over the end of the ring.
type Scratch = [u8; PREFIX + LONGEST];

impl<const REWRITES: bool> ByteQueue for Rtrb<REWRITES> {
    type Sender<C: ByteConsumer> = Producer<u8>;
    type Receiver<C: ByteConsumer> = rtrb::Consumer<u8>;

    fn open<C: ByteConsumer>(bytes: usize) -> (Producer<u8>, rtrb::Consumer<u8>) {
        RingBuffer::new(bytes)
    }

    #[inline]
    fn send<C: ByteConsumer>(producer: &mut Producer<u8>, record: &[u8]) {
        let (prefix, size) = ((record.len() as u16).to_ne_bytes(), PREFIX + record.len());
        retry(Wait::Default, || {
            let mut chunk = producer.write_chunk_uninit(size).ok()?;
            match chunk.as_mut_slices() {
                (whole, []) => {
                    prefix.copy_to_uninit(&mut whole[..PREFIX]);
                    record.copy_to_uninit(&mut whole[PREFIX..]);
                }
                (first, second) => {
                    let mut whole: Scratch = [0; _];
                    whole[..PREFIX].copy_from_slice(&prefix);
                    whole[PREFIX..size].copy_from_slice(record);
                    whole[..first.len()].copy_to_uninit(first);
                    whole[first.len()..size].copy_to_uninit(second);
                }
            }
            // SAFETY: both arms have written every byte of the chunk.
            unsafe { chunk.commit_all() };
            Some(())
        });
    }

    fn serve<C: ByteConsumer>(mut ring: rtrb::Consumer<u8>, wait: Wait, consumer: &mut C) {
        serve_batches(wait, || {
            let bytes = Some(ring.slots()).filter(|&bytes| bytes > 0)?;
            let chunk = ring.read_chunk(bytes).ok()?;
            let (first, mut second) = chunk.as_slices();
            let (mut count, mut over) = (0, false);
            let mut accept = |record: &[u8]| {
                count += 1;
                over = consumer.accept(record);
            };
            let start = whole_records(first, &mut accept);
            if !start.is_empty() {
                let mut joined: Scratch = [0; _];
                let more = second.len().min(joined.len() - start.len());
                joined[..start.len()].copy_from_slice(start);
                joined[start.len()..][..more].copy_from_slice(&second[..more]);
                let (record, _) = split_record(&joined).expect("records are committed whole");
                accept(record);
                second = &second[PREFIX + record.len() - start.len()..];
            }
            whole_records(second, &mut accept);
            give_back::<_, REWRITES>(chunk);
            Some((count, over))
        });
    }
}

/// The first record and the bytes after it, if it is all there.
#[inline]
fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (prefix, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_ne_bytes(*prefix).into())
}

/// Hands over each record that is all there, and returns the start of the one that is not.
#[inline]
fn whole_records<'a>(mut bytes: &'a [u8], accept: &mut impl FnMut(&[u8])) -> &'a [u8] {
    while let Some((record, rest)) = split_record(bytes) {
        accept(record);
        bytes = rest;
    }
    bytes
}
