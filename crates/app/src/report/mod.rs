//! All that a run's report shows.
