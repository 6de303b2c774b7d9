//! Events, ids, configuration and the pure decide and apply functions
