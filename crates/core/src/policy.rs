//! What a step may do.

use serde::{Deserialize, Serialize};

/// A run's policy with its grants, resolved from flags and settings so that it can travel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {}
