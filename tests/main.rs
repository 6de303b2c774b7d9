//! Drives the real binary from outside, as its users do.

mod cli;
mod forwarding;
mod receiving;
mod support;
