//! A small producer of Arrow arrays.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use corepost::Result;
use corepost::stream::{ArrowArray, ArrowBatch, ArrowSchema};

#[derive(Default)]
pub struct Array {
    pub name: &'static CStr,
    pub format: &'static CStr,
    pub offset: i64,
    pub length: i64,
    /// An empty one is a null pointer.
    pub buffers: Vec<Vec<i64>>,
    pub children: Vec<Array>,
    /// It is dropped when the array is released.
    #[allow(dead_code, reason = "only its drop matters")]
    pub token: Arc<()>,
}

impl Array {
    pub fn integers(name: &'static CStr, items: Vec<i64>) -> Self {
        let length = items.len() as i64;
        Self { name, format: c"l", length, buffers: vec![vec![], items], ..Self::default() }
    }

    pub fn table(children: Vec<Array>) -> Self {
        let length = children[0].length;
        Self { format: c"+s", length, buffers: vec![vec![]], children, ..Self::default() }
    }

    pub fn import(self) -> Result<ArrowBatch> {
        let (mut schema, mut array) = (self.schema(), self.into_array());
        // SAFETY: both follow the specification, and are released once.
        unsafe {
            let batch = ArrowBatch::import(&mut array, &mut schema);
            array.release.inspect(|release| release(&mut array));
            schema.release.inspect(|release| release(&mut schema));
            batch
        }
    }

    fn schema(&self) -> ArrowSchema {
        let mut own = Private::new(self.children.iter().map(Self::schema).collect(), None);
        ArrowSchema {
            format: self.format.as_ptr(),
            name: self.name.as_ptr(),
            metadata: std::ptr::null(),
            flags: 0,
            n_children: own.children.len() as i64,
            children: own.pointers.as_mut_ptr(),
            dictionary: null_mut(),
            release: Some(release_schema),
            private_data: Box::into_raw(own).cast(),
        }
    }

    fn into_array(mut self) -> ArrowArray {
        let (offset, length) = (self.offset, self.length);
        let children = self.children.drain(..).map(Self::into_array).collect();
        let mut own = Private::new(children, Some(self));
        ArrowArray {
            length,
            null_count: -1,
            offset,
            n_buffers: own.buffers.len() as i64,
            n_children: own.children.len() as i64,
            buffers: own.buffers.as_mut_ptr(),
            children: own.pointers.as_mut_ptr(),
            dictionary: null_mut(),
            release: Some(release_array),
            private_data: Box::into_raw(own).cast(),
        }
    }
}

struct Private<T> {
    children: Vec<T>,
    pointers: Vec<*mut T>,
    buffers: Vec<*const c_void>,
    _data: Option<Array>,
}

impl<T> Private<T> {
    fn new(mut children: Vec<T>, data: Option<Array>) -> Box<Self> {
        let pointers = children.iter_mut().map(std::ptr::from_mut).collect();
        let start =
            |it: &Vec<i64>| if it.is_empty() { std::ptr::null() } else { it.as_ptr().cast() };
        let buffers = data.iter().flat_map(|it| &it.buffers).map(start).collect();
        Box::new(Self { children, pointers, buffers, _data: data })
    }
}

macro_rules! releases {
    ($($name:ident: $of:ty),*) => {$(
        unsafe extern "C" fn $name(it: *mut $of) {
            // SAFETY: this file has made the struct and its box.
            unsafe {
                assert!((*it).release.take().is_some());
                let own = Box::from_raw((*it).private_data.cast::<Private<$of>>());
                own.pointers.iter().for_each(|&child| $name(child));
            }
        }
    )*};
}

releases!(release_array: ArrowArray, release_schema: ArrowSchema);
