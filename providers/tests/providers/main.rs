mod bodies;
mod catalog;
mod fields;
mod recorded;
mod redaction;
mod signatures;
mod support;
