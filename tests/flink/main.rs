//! Replays recordings of Apache Flink against corepost. FORMAT.md describes them.

mod key_groups;
mod lifecycle;
mod mailbox;
mod timers;
mod trace;
mod watermarks;
