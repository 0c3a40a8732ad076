//! The terminal interface and the HTML report.
//!
//! Internal to Muleteer.

mod clock;
pub mod figures;
pub mod outline;
pub mod report;
pub mod scorecard;
pub mod stats;
pub mod text;
pub mod ui;
