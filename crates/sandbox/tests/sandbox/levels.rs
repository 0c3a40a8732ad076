//! The level that is reported is the level that works.

use std::os::unix::fs::symlink;

use muleteer_sandbox::Level;

use crate::bed::{Bed, PATH, require, sandbox};

#[test]
fn a_missing_or_broken_bwrap_gives_landlock_and_says_why() {
    require(Level::Landlock);
    let bed = Bed::new();
    let missing = sandbox(Level::Bubblewrap, bed.path(""));
    assert_eq!(missing.level(), Level::Landlock);
    assert!(missing.shortfall().unwrap().contains("install bubblewrap"));

    symlink("/bin/false", bed.path("bwrap")).unwrap();
    let broken = sandbox(Level::Bubblewrap, bed.path(""));
    assert_eq!(broken.level(), Level::Landlock);
    assert!(broken.shortfall().unwrap().contains("bubblewrap does not work"));
}

#[test]
fn where_bubblewrap_works_each_level_is_reached_with_no_shortfall() {
    require(Level::Bubblewrap);
    for level in [Level::None, Level::Landlock, Level::Bubblewrap] {
        let sandbox = sandbox(level, PATH);
        assert_eq!((sandbox.level(), sandbox.shortfall()), (level, None));
    }
}
