//! A damaged journal.

use std::fs;

use super::{DATA, JOURNAL, backed_up, each, files, json, ok, refused, runs};
use crate::bed::Bed;

fn set_aside(bed: &Bed) -> Vec<Vec<u8>> {
    let files = files(&bed.path(DATA)).into_iter();
    let is_aside = |name: &str| name.contains("journal-damaged-") && name.ends_with(".sqlite");
    files.filter(|(path, _)| is_aside(&path.to_string_lossy())).map(|(_, bytes)| bytes).collect()
}

#[test]
fn it_is_set_aside_whole_and_reported() {
    for command in ["status", "task again", "resume r1"] {
        let bed = backed_up();
        let sound = fs::read(bed.path(JOURNAL)).unwrap();
        let damages = [vec![b'x'; 8192], sound[..6000].to_vec(), Vec::new()];
        for damaged in &damages {
            bed.write(JOURNAL, damaged);
            let error = refused(&bed, command);
            assert!(
                error.contains("has been set aside as") && error.contains("backup restore"),
                "{error}"
            );
            assert_eq!(ok(&bed, "task anew")["run"], "r1");
        }
        assert!(set_aside(&bed) == damages);
    }
}

#[test]
fn the_doctor_finds_what_no_command_has_met_and_a_restore_mends_it() {
    let bed = backed_up();
    let mut damaged = fs::read(bed.path(JOURNAL)).unwrap();
    let last_page = damaged.len() - 4096;
    damaged[last_page..].fill(0xFF);
    bed.write(JOURNAL, &damaged);

    let diagnosis = json(&bed, "doctor", 1);
    let messages = each(&diagnosis["checks"], "message");
    assert!(
        messages.iter().any(|text| text.starts_with("the journal is damaged")),
        "{messages:#?}"
    );
    assert!(refused(&bed, "backup create").contains("muleteer doctor"));
    assert!(set_aside(&bed).is_empty());

    assert!(ok(&bed, "backup restore saved.tar.gz --only journal --yes")["set_aside"].is_string());
    assert!(set_aside(&bed) == [damaged]);
    assert_eq!(runs(&bed), "r1");
    assert!(ok(&bed, "doctor").to_string().contains("a damaged journal was set aside as ~/"));
}
