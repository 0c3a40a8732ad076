//! Internal to Muleteer: the durable record of runs
