//! Internal to Muleteer: agent loops behind one trait
