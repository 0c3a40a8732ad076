//! Tests through the real binary, with real SQLite and git. Only the model is simulated.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod agent;
mod bed;
mod commands;
mod contracts;
mod dialect;
mod engine;
mod examples;
mod gate;
mod operate;
mod parity;
mod routes;
mod runners;
mod sandbox;
mod toolbox;
