//! Internal to Muleteer: the decision that every tool call passes
