//! The Control Center.
