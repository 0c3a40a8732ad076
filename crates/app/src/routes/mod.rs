//! Routes, groups, models, health and trust.
