//! Internal to Muleteer: the choice of a route for each step
