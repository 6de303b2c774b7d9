//! `contains`, `as_of` and CSV.
