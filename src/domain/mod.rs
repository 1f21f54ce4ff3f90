//! Runs, transitions, approval rules and changes. No I/O, async or clock.

pub mod backend;
pub mod changes;
pub mod names;
pub mod stack;
