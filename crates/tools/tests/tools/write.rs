//! `write` loses no change that the step has not seen.

use std::fs;

use serde_json::{Value, json};

use crate::{Bed, has};

const STALE: &str = "has changed since you read it";

fn write(content: &str) -> Value {
    json!({ "path": "dir/f", "content": content })
}

fn read() -> Value {
    json!({ "path": "dir/f" })
}

#[tokio::test]
async fn any_look_at_a_file_holds_a_write_to_that_version() {
    let command = |command: &str| ("bash", json!({ "command": command }));
    for (tool, look) in [
        ("read", read()),
        ("read", json!({ "path": "dir/f", "offset": 2, "limit": 1 })),
        ("grep", json!({ "path": "dir/f", "pattern": "one" })),
        command("cd dir && cat f 2>/dev/null"),
        command("head -n 1 dir/f"),
    ] {
        for existed in [true, false] {
            let bed = Bed::new().await;
            bed.put(if existed { "dir/f" } else { "dir/other" }, "one\ntwo\nthree\n");
            bed.call(tool, look.clone()).await;
            bed.put("dir/f", "theirs\n");
            has(&bed.error("write", write("mine\n")).await, STALE);
            assert_eq!(bed.get("dir/f"), "theirs\n");
            bed.ok("read", read()).await;
            bed.ok("write", write("theirs\nmine\n")).await;
        }
    }
}

#[tokio::test]
async fn only_a_whole_reading_makes_up_for_a_missed_change() {
    let bed = Bed::new().await;
    let page = |offset| json!({ "path": "dir/f", "offset": offset, "limit": 1 });
    bed.put("dir/f", "one\ntwo\n");
    bed.ok("read", read()).await;
    bed.put("dir/f", "theirs\none\ntwo\n");
    bed.ok("edit", json!({ "path": "dir/f", "oldText": "one", "newText": "mine" })).await;
    bed.sh("tail -n 2 dir/f; cat dir/f | wc -l").await;
    for offset in [3, 1, 2] {
        bed.ok("read", page(offset)).await;
        has(&bed.error("write", write("mine\n")).await, STALE);
    }
    bed.ok("read", page(3)).await;
    bed.ok("write", write("theirs\nmine\n")).await;

    bed.sh("echo more >> dir/f").await;
    has(&bed.error("write", write("mine\n")).await, STALE);
    bed.sh("cat -n dir/f").await;
    bed.ok("write", write("mine\n")).await;
}

#[tokio::test]
async fn a_write_that_loses_nothing_unseen_goes_through() {
    let bed = Bed::new().await;
    bed.sh("mkdir dir; cat > dir/f <<< 'never read'").await;
    bed.put("dir/f", "theirs\n");
    bed.ok("write", write("one\n")).await;
    bed.ok("edit", json!({ "path": "dir/f", "oldText": "one", "newText": "two" })).await;
    bed.ok("write", write("three\n")).await;
    bed.put("dir/f", "three\n");
    bed.ok("write", write("four\n")).await;
    bed.sh("rm dir/f").await;
    bed.ok("write", write("its own file")).await;
    bed.ok("write", write("its own file\n")).await;
    assert_eq!(bed.get("dir/f"), "its own file\n");
}

#[tokio::test]
async fn hard_links_are_kept_or_the_change_is_refused() {
    let bed = Bed::new().await;
    bed.put("dir/f", "one\n");
    let link = |name: &str| fs::hard_link(bed.root.join("dir/f"), bed.root.join(name)).unwrap();
    link("twin");
    bed.ok("write", write("two\n")).await;
    assert_eq!(bed.get("twin"), "two\n");

    link("../store");
    has(&bed.error("write", write("three\n")).await, "hard-linked");
    let edit = json!({ "path": "twin", "oldText": "two", "newText": "three" });
    has(&bed.error("edit", edit).await, "hard-linked");
    assert_eq!(bed.get("../store"), "two\n");
}

#[tokio::test]
async fn a_key_is_not_lost_from_a_file_in_another_encoding() {
    let bed = Bed::new().await;
    bed.put("dir/f", [b"\xE9\nkey=", crate::SECRET.as_bytes()].concat());
    has(&bed.error("write", write("\u{fffd}\nkey=[redacted]")).await, "would lose it");
}
