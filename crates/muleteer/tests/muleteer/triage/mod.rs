//! Smart Routing and its memory.
