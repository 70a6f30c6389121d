//! Another Rust library in the same host, with its own copy of the standard library.

/// Unwinds, which takes the personality routine that both archives bring.
#[unsafe(no_mangle)]
pub extern "C" fn other_library() -> bool {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
}
