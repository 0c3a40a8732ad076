//! Rehearsing failures.
