//! Asking the gate, outside a run.
