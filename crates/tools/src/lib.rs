//! Internal to Muleteer: every tool that an agent can call
