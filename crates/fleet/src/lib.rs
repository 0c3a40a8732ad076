//! Attempts on Temporal workers.
