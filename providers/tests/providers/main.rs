mod bodies;
mod fields;
mod recorded;
mod redaction;
mod signatures;
mod support;
