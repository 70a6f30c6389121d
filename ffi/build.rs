//! Gives the shared library what cargo does not: a SONAME, a build id, and a flag that keeps `dlclose` from
//! unmapping it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        let major = env!("CARGO_PKG_VERSION_MAJOR");
        println!("cargo::rustc-link-arg=-Wl,-soname,libcorepost.so.{major}");
        println!("cargo::rustc-link-arg=-Wl,--build-id=sha1");
        // Task threads and thread-local destructors may outlive a `dlclose`.
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    }
}
