//! Replays recordings of Apache Flink against corepost. FORMAT.md describes them.

mod joins;
mod key_groups;
mod lifecycle;
mod mailbox;
mod timers;
mod trace;
mod watermarks;
mod windows;
