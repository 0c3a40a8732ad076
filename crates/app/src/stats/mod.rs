//! Statistics, and the changes that they support.
