//! Internal to Muleteer: what counts as a finished step
