//! Backups, pruning and the doctor.
