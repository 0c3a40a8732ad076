//! The faults that a drill brings about.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One way for a night to go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Mishap {
    /// A provider asks for a pause.
    RateLimit,
    /// A provider's quota runs out.
    Quota,
    /// A provider refuses its key from now on.
    BadKey,
    /// A provider is out of capacity.
    Overload,
    /// A reply ends halfway.
    CutStream,
    /// A reply starts well, and turns into an error.
    ErrorIn200,
    /// A reply never comes.
    Stall,
    /// Agents say that they wrote files, and did not.
    Lie,
    /// Muleteer is killed halfway, and the run is resumed.
    Kill,
}

impl Mishap {
    /// In the order of the report.
    pub const ALL: [Self; 9] = [
        Self::RateLimit,
        Self::Quota,
        Self::BadKey,
        Self::Overload,
        Self::CutStream,
        Self::ErrorIn200,
        Self::Stall,
        Self::Lie,
        Self::Kill,
    ];

    /// How many tries in a row a passing fault spoils. Tries, unlike seconds, are alike on every machine.
    pub(super) const TRIES: u32 = 2;

    /// The name that `--fault` and the JSON use.
    pub fn name(self) -> &'static str {
        match self {
            Self::RateLimit => "rate_limit",
            Self::Quota => "quota",
            Self::BadKey => "bad_key",
            Self::Overload => "overload",
            Self::CutStream => "cut_stream",
            Self::ErrorIn200 => "error_in_200",
            Self::Stall => "stall",
            Self::Lie => "lie",
            Self::Kill => "kill",
        }
    }

    pub(super) fn strikes_a_provider(self) -> bool {
        !matches!(self, Self::Lie | Self::Kill)
    }
}

impl TryFrom<String> for Mishap {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|mishap| mishap.name() == name);
        known.ok_or_else(|| format!("no fault is named `{name}`"))
    }
}

impl From<Mishap> for &str {
    fn from(mishap: Mishap) -> Self {
        mishap.name()
    }
}

impl fmt::Display for Mishap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
