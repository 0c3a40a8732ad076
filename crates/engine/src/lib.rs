//! Internal to Muleteer: the owner of run state
