//! pi as a host.
