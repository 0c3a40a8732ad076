//! Contracts, seen from outside.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod bed;
mod hooks;
mod inspection;
mod sample;
