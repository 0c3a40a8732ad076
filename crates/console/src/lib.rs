//! The terminal interface and the HTML report.
