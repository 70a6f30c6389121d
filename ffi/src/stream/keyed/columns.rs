//! A C host's windows over the columns of Arrow batches.

use std::borrow::Borrow;
use std::cell::Cell;
use std::ffi::c_char;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{ColumnWindowExt, WindowOperatorExt, out_of_memory};
use corepost::stream::key_groups::KeyHash;
use corepost::stream::{ArrowBatch, Chain, ColumnWindow, Output, Raw, Record};

use super::aggregate::{HostAggregate, Lent, Small};
use super::gather::{Gather, HostWindows};
use super::key::HostKey;
use super::value::{HostType, HostValue, Stored};
use super::window::corepost_window_options;
use crate::arguments::{self, Versioned, items, required};
use crate::status::{corepost_status, guard, outcome};
use crate::stream::{
    CellColumn, CurrentRecord, corepost_cell, corepost_chain, corepost_column, corepost_object,
    corepost_record, with_chain,
};

struct Columns {
    key: CellColumn,
    time: String,
    values: Vec<CellColumn>,
}

impl Columns {
    /// The values of each row in turn.
    fn cells(&self, batch: &ArrowBatch) -> Result<Vec<corepost_cell>> {
        if let [only] = &self.values[..] {
            return only.read(batch);
        }
        let columns = self.values.iter().map(|it| it.read(batch)).collect::<Result<Vec<_>>>()?;
        let mut cells = Vec::new();
        cells.try_reserve_exact(batch.len() * columns.len()).map_err(out_of_memory)?;
        (0..batch.len()).for_each(|row| cells.extend(columns.iter().map(|column| column[row])));
        Ok(cells)
    }

    fn keys(&self, batch: &ArrowBatch) -> Result<Vec<HostKey>> {
        let (mut keys, mut bytes) = (Vec::new(), Vec::new());
        keys.try_reserve_exact(batch.len()).map_err(out_of_memory)?;
        for key in self.key.keys(batch, |key| key)? {
            bytes.clear();
            self.key.encode(key, &mut bytes)?;
            keys.push(HostKey::new(&bytes, key.key_hash())?);
        }
        Ok(keys)
    }

    /// Adds a batch to the windows, and returns the rows that are late.
    fn add<V: Stored>(
        &self,
        windows: &mut HostWindows<HostAggregate<V>>,
        batch: &ArrowBatch,
        out: &mut Output<Raw>,
    ) -> Result<Vec<u32>> {
        let Some(words) = self.key.words(batch)? else {
            return self.add_with_keys((&self.keys(batch)?, |key| key), windows, batch, out);
        };
        let keys = (&*words, |word: &_| HostKey::of_word(i64::from_ne_bytes(*word)));
        if let [only] = &self.values[..]
            && let Some(values) = only.words(batch)?.as_deref()
        {
            let (cell, current) =
                (&Cell::new(corepost_cell::default()), CurrentRecord::new(out.meta()));
            let (data, size) = (cell.as_ptr().cast_const().cast(), size_of::<corepost_cell>());
            let lent = &corepost_record { data, size, ..current.lend(Record::Bytes(&[])) };
            let record = move |row: usize| {
                cell.set(corepost_cell::of_bits(i64::from_ne_bytes(values[row])));
                (Lent(lent), Record::Bytes(&[]))
            };
            return windows.add_rows(batch, &self.time, keys, record, out);
        }
        self.add_with_keys(keys, windows, batch, out)
    }

    #[inline(never)]
    fn add_with_keys<'k, V: Stored, W, Q: Borrow<HostKey>>(
        &self,
        keys: (&'k [W], impl Fn(&'k W) -> Q + Copy),
        windows: &mut HostWindows<HostAggregate<V>>,
        batch: &ArrowBatch,
        out: &mut Output<Raw>,
    ) -> Result<Vec<u32>> {
        let (cells, current) = (self.cells(batch)?, CurrentRecord::new(out.meta()));
        let (size, first) = (self.values.len() * size_of::<corepost_cell>(), cells.as_ptr());
        let lent = &Cell::new(corepost_record { size, ..current.lend(Record::Bytes(&[])) });
        // The windows are done with a row before they ask for another.
        let record = move |row| {
            lent.set(corepost_record {
                data: first.wrapping_byte_add(row * size).cast(),
                ..lent.get()
            });
            (Lent(lent.as_ptr()), Record::Bytes(&[]))
        };
        windows.add_rows(batch, &self.time, keys, record, out)
    }
}

/// # Safety
/// The options' strings are null or valid.
unsafe fn add_window<V: Stored>(
    chain: Option<&corepost_chain>,
    options: &corepost_window_options,
    of: Arc<HostType>,
    columns: Columns,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (name, make) = unsafe { options.operator(options.aggregate::<V>(of)?) }?;
    with_chain(chain, |inner| {
        inner.add_own(name, 1, options.state, options.release, |context| {
            let add = move |own: &mut Gather<_>, batch: &_, out: &mut Output<Raw>| {
                columns.add(&mut own.windows.borrow_mut(), batch, out)
            };
            let windows = Arc::new(make(context).into());
            let own = Gather { windows, front: None, context: Arc::clone(context) };
            let mut own = ColumnWindow::<_, Raw>::around(own, add);
            if let Some(on_late) = options.on_late {
                let context = Arc::clone(context);
                own = own.on_late(move |rows, out| {
                    let rows = corepost_object::from(rows);
                    outcome(context.enter(out, |current| {
                        on_late(&context, context.state(), &current.lend(Record::Object(&rows.0)))
                    }))
                });
            }
            Ok(move |chain: Chain<_>| chain.operator(name, own))
        })
    })
}

/// As corepost_chain_add_window(), for batches, in which each row is a record. The windows count as one
/// operator. One caller.
///
/// `options` needs an accumulator, and its `key` is not used: see corepost_key_cell(). `add` gets a record
/// whose data is a corepost_cell for each of the `count` columns in `values`, and whose meta is the batch's.
/// `on_late` gets the late rows of a batch as one part. The column `time` is read as by
/// corepost_chain_add_column_time(), and not at all in processing time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corepost_chain_add_column_window(
    chain: Option<&corepost_chain>,
    options: *const corepost_window_options,
    key: corepost_column,
    time: *const c_char,
    values: *const corepost_column,
    count: usize,
) -> corepost_status {
    // SAFETY: the caller lends the structs, and all that they point to.
    guard(|| unsafe {
        let options = &corepost_window_options::read_required(options, "options")?;
        let columns = Columns {
            key: CellColumn::key(&key)?,
            time: arguments::copy_text(required(arguments::name(time)?, "time")?)?,
            values: items(values, count, "values")?
                .iter()
                .map(|it| CellColumn::new(it))
                .collect::<Result<_>>()?,
        };
        let of = HostType::read(options.accumulator, "accumulator")?;
        match options.has_small(&of) {
            true => add_window::<Small>(chain, options, of, columns),
            false => add_window::<HostValue>(chain, options, of, columns),
        }
    })
}
