//! The command line.

mod listen;
mod offline;
pub mod process;
mod reading;
mod replay;
mod send;
