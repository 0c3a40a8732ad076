//! Steps on a fleet.
