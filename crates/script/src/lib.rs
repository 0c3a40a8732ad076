//! Internal to Muleteer: the workflow dialect
