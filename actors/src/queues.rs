//! The actors that read brokers.
