//! Whether a prompt deserves a mission.
