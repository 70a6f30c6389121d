//! The committed header must be what cbindgen makes of `ffi`. `make header` rewrites it.

use std::path::Path;
use std::{env, fs};

/// Handles that Rust shares and mutates from inside, and that C should not see as `const`.
const MUTABLE_HANDLES: &[&str] = &["context", "mailbox", "chain", "job_builder"];

fn generate(root: &Path) -> String {
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate().unwrap().write(&mut header);
    let header = fold_short_comments(&String::from_utf8(header).unwrap());
    let inline = fs::read_to_string(root.join("inline.h")).unwrap();
    let (declarations, guard) = header.split_at(header.rfind("#ifdef __cplusplus").unwrap());
    let header = format!("{declarations}{inline}\n{guard}");
    MUTABLE_HANDLES.iter().fold(header, |header, noun| {
        header.replace(&format!("const corepost_{noun} *"), &format!("corepost_{noun} *"))
    })
}

/// Puts a comment of one line on one line, where cbindgen spends three.
fn fold_short_comments(header: &str) -> String {
    let lines: Vec<_> = header.lines().collect();
    let (mut folded, mut rest) = (String::new(), &lines[..]);
    loop {
        rest = match rest {
            [open, text, close, rest @ ..] if open.trim() == "/**" && close.trim() == "*/" => {
                folded += &format!("{open}{} */\n", &text.trim_start()[1..]);
                rest
            }
            [line, rest @ ..] => {
                folded += &format!("{line}\n");
                rest
            }
            [] => return folded,
        };
    }
}

#[test]
fn the_header_is_not_stale() {
    let root = &Path::new(env!("CARGO_MANIFEST_DIR")).join("../ffi");
    let (path, fresh) = (root.join("../include/corepost.h"), generate(root));
    if env::var_os("COREPOST_WRITE_HEADER").is_some() {
        fs::write(&path, &fresh).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == fresh, "corepost.h is stale: run `make header`");
}
