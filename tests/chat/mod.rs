//! Chat targets, against stand-ins on loopback. No test leaves a platform's own address in force.

mod messages;
mod notices;
mod runs;
mod settings;
mod stand_in;
