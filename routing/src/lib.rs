//! Route matching, conditions and body templates
