//! Erasure, holds and retention.
