//! The terminal interface and the HTML report.
//!
//! Internal to Muleteer.

pub mod changes;
mod clock;
pub mod figures;
pub mod outline;
pub mod report;
pub mod scorecard;
pub mod stats;
pub mod text;
pub mod ui;
