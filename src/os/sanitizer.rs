//! Finds ThreadSanitizer in the host, once, as the library is loaded.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::OnceLock;

use crate::sync::observer::{self, Observer};

type Edge = unsafe extern "C" fn(address: usize);
type Annotation = unsafe extern "C" fn(file: *const c_char, line: c_int);

/// The entry points, which gcc's runtime and clang's share.
struct ThreadSanitizer {
    release: Edge,
    acquire: Edge,
    ignore_begin: Annotation,
    ignore_end: Annotation,
}

// SAFETY: the loader calls each entry of this section as a C function, and `detect` is one.
#[unsafe(link_section = ".init_array")]
#[used]
static ON_LOAD: extern "C" fn() = detect;

extern "C" fn detect() {
    static FOUND: OnceLock<ThreadSanitizer> = OnceLock::new();
    if let Some(found) = ThreadSanitizer::find() {
        observer::install(FOUND.get_or_init(|| found));
    }
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        // SAFETY: it takes nothing. It clears the message, which the host would take for its own.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(address)
}

impl ThreadSanitizer {
    fn find() -> Option<Self> {
        // SAFETY: the sanitizer's interface gives these functions these signatures.
        unsafe {
            let edge = |name| Some(transmute::<*mut c_void, Edge>(symbol(name)?));
            let annotation = |name| Some(transmute::<*mut c_void, Annotation>(symbol(name)?));
            Some(Self {
                release: edge(c"__tsan_release")?,
                acquire: edge(c"__tsan_acquire")?,
                // Despite their names, they cover reads as well.
                ignore_begin: annotation(c"AnnotateIgnoreWritesBegin")?,
                ignore_end: annotation(c"AnnotateIgnoreWritesEnd")?,
            })
        }
    }
}

impl Observer for ThreadSanitizer {
    fn release(&self, address: usize) {
        // SAFETY: the address is only a key.
        unsafe { (self.release)(address) }
    }

    fn acquire(&self, address: usize) {
        // SAFETY: the address is only a key.
        unsafe { (self.acquire)(address) }
    }

    fn look_away(&self, away: bool) {
        let annotate = if away { self.ignore_begin } else { self.ignore_end };
        // SAFETY: the file name is a C string.
        unsafe { annotate(c"corepost".as_ptr(), 0) }
    }
}
