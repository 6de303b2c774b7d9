//! Queue sources, against real brokers.
