//! Internal to Muleteer: one attempt from start to end
