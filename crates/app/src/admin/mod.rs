//! Setting up and maintaining Muleteer. Each module holds the operations of one command.

pub mod backup;
pub mod doctor;
pub mod groups;
pub mod health;
pub mod memory;
pub mod models;
pub mod prune;
pub mod recommend;
pub mod routes;
pub mod settings;
pub mod triage;
pub mod trust;
