//! The sandbox at both of its Linux levels. A test fails if this machine cannot give its level.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod bed;
mod confinement;
mod levels;
