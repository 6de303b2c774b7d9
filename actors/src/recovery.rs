//! Backups, restoring and repair.
