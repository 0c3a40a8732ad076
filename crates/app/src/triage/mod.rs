//! Smart Routing: whether a prompt deserves a mission.
