//! Attempts to break Muleteer: random workflows, kills, a full disk, untidy files and outsize input.

mod gguf;
mod limits;
mod random;
mod real_model;
mod soak;
mod untidy;
mod workload;
