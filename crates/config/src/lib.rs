//! Internal to Muleteer: typed settings and the models that they name
