//! Statistics and recommendations.
