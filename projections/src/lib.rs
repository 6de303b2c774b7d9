//! Read models folded from events, and their queries
