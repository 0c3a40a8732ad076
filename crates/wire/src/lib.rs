//! Internal to Muleteer: the model protocols
