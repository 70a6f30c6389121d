//! Gives the shared library what cargo does not. On Linux that is a SONAME, a build id, and a flag that
//! keeps `dlclose` from unmapping it; on macOS, the name that programs find it by.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => {
            println!("cargo::rustc-link-arg=-Wl,-soname,libcorepost.so.{major}");
            println!("cargo::rustc-link-arg=-Wl,--build-id=sha1");
            // Task threads and thread-local destructors may outlive a `dlclose`.
            println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
        }
        // Its loader never unmaps a library that has thread-local variables.
        Ok("macos") => {
            println!("cargo::rustc-link-arg=-Wl,-install_name,@rpath/libcorepost.{major}.dylib");
        }
        _ => {}
    }
}
