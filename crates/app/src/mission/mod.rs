//! Missions: from a goal to verified, merged work.
