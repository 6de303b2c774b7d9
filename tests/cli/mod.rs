//! The command line.

mod listen;
mod offline;
mod process;
mod reading;
mod replay;
mod send;
