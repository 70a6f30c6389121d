//! Finds ThreadSanitizer in the host, once, as the library is loaded.

use std::ffi::c_void;
use std::mem::transmute;

use crate::sync::observer::{self, Annotation, Edge, Observer};

// SAFETY: the loader calls each entry of this section as a C function, and `detect` is one.
#[unsafe(link_section = ".init_array")]
#[used]
static ON_LOAD: extern "C" fn() = detect;

extern "C" fn detect() {
    if let Some(found) = find() {
        observer::install(found);
    }
}

/// The address of a function that the host may lack, or null.
///
/// It is a weak reference, which stable Rust can only make in assembly. Unlike `dlsym`, that also
/// finds a runtime which is linked statically and not exported.
macro_rules! address_of {
    ($name:literal) => {{
        let address: *mut c_void;
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            concat!(".weak ", $name),
            concat!("mov {0}, qword ptr [rip + ", $name, "@GOTPCREL]"),
            out(reg) address,
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            concat!(".weak ", $name),
            concat!("adrp {0}, :got:", $name),
            concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
            out(reg) address,
        );
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            address = libc::dlsym(libc::RTLD_DEFAULT, concat!($name, "\0").as_ptr().cast());
            // Clears the message, which the host would take for its own.
            libc::dlerror();
        }
        address
    }};
}

fn find() -> Option<Observer> {
    // SAFETY: `address_of` only reads an address. The sanitizer's interface gives these
    // functions these signatures, and a null pointer is `None`. Any call of them is safe: an
    // address is only a key, and a file name is a C string.
    unsafe {
        let edge = |address| transmute::<*mut c_void, Option<Edge>>(address);
        let annotation = |address| transmute::<*mut c_void, Option<Annotation>>(address);
        Some(Observer {
            release: edge(address_of!("__tsan_release"))?,
            acquire: edge(address_of!("__tsan_acquire"))?,
            // Despite their names, they cover reads as well.
            ignore_begin: annotation(address_of!("AnnotateIgnoreWritesBegin"))?,
            ignore_end: annotation(address_of!("AnnotateIgnoreWritesEnd"))?,
        })
    }
}
