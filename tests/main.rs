//! Drives the real binary from outside, as its users do.

mod chat;
mod cli;
mod compatibility;
mod conformance;
mod console;
mod deploying;
mod erasing;
mod forwarding;
mod keys;
mod layers;
mod manual;
mod mcp;
mod migrating;
mod nodes;
mod providers;
mod proving;
mod queues;
mod receiving;
mod recovering;
mod searching;
mod signing_in;
mod support;
