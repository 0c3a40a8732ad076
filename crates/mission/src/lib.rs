//! Planning, evidence and verdicts.
