//! Internal to Muleteer: a simulated model gateway
