//! Failure drills.
