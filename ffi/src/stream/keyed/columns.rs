//! A C host's windows over the columns of Arrow batches.

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::Arc;

use corepost::Result;
use corepost::internal::stream::{ColumnWindowExt, WindowOperatorExt, out_of_memory};
use corepost::stream::key_groups::KeyHash;
use corepost::stream::{ArrowBatch, Chain, ColumnWindow, Output, Raw, Record};

use super::aggregate::{HostAggregate, Lent};
use super::gather::HostWindows;
use super::key::HostKey;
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
    fn add(
        &self,
        windows: &mut HostWindows<HostAggregate>,
        batch: &ArrowBatch,
        out: &mut Output<Raw>,
    ) -> Result<Vec<u32>> {
        match self.key.words(batch).transpose()? {
            Some(words) => {
                let keys = words.iter().map(|&word| HostKey::of_word(word));
                self.add_with_keys(keys, windows, batch, out)
            }
            None => self.add_with_keys(self.keys(batch)?.into_iter(), windows, batch, out),
        }
    }

    #[inline(never)]
    fn add_with_keys(
        &self,
        keys: impl Iterator<Item = HostKey>,
        windows: &mut HostWindows<HostAggregate>,
        batch: &ArrowBatch,
        out: &mut Output<Raw>,
    ) -> Result<Vec<u32>> {
        let (cells, current) = (self.cells(batch)?, CurrentRecord::new(out.meta()));
        let (size, mut data) =
            (self.values.len() * size_of::<corepost_cell>(), cells.as_ptr().cast());
        let row = Cell::new(corepost_record { size, ..current.lend(Record::Bytes(&[])) });
        // The windows are done with a row before they ask for the next.
        let rows = keys.map(|key| {
            row.set(corepost_record { data, ..row.get() });
            data = data.wrapping_byte_add(size);
            (key, (Lent(row.as_ptr()), Record::Bytes(&[])))
        });
        windows.add_rows(batch, &self.time, rows, out)
    }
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
        let (coding, aggregate) = options.aggregate()?;
        let (name, make) = options.operator(coding, aggregate)?;
        with_chain(chain, |inner| {
            inner.add_own(name, 1, options.state, options.release, |context| {
                let add = move |windows: &mut _, batch: &_, out: &mut Output<Raw>| {
                    columns.add(windows, batch, out)
                };
                let mut own = ColumnWindow::<_, Raw>::around(make(context), add);
                if let Some(on_late) = options.on_late {
                    let context = Arc::clone(context);
                    own = own.on_late(move |rows, out| {
                        let rows = corepost_object::from(rows);
                        outcome(context.enter(out, |current| {
                            on_late(
                                &context,
                                context.state(),
                                &current.lend(Record::Object(rows.get())),
                            )
                        }))
                    });
                }
                Ok(move |chain: Chain<_>| chain.operator(name, own))
            })
        })
    })
}
