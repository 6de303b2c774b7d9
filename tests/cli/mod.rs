//! The command line.

mod demo;
mod installing;
mod listen;
mod mistakes;
mod offline;
pub mod process;
mod reading;
mod replay;
mod send;
