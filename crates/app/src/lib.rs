//! Internal to Muleteer: the operations that every front end shares
