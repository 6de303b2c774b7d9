//! The supervisor and the actors round the pure code
