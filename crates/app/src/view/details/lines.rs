//! The lines of a unified diff.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    /// A header, which names the file or the lines that come next.
    Hunk,
    Added,
    Removed,
    Context,
}

/// Each line of `diff`, with its sign and without its line break.
pub fn lines(diff: &str) -> impl Iterator<Item = (LineKind, &str)> {
    // Before a file's first hunk, `---` and `+++` name the file.
    let mut in_hunk = false;
    diff.lines().map(move |line| {
        let kind = match line.bytes().next() {
            Some(b'+') if in_hunk => LineKind::Added,
            Some(b'-') if in_hunk => LineKind::Removed,
            Some(b' ' | b'\\') if in_hunk => LineKind::Context,
            first => {
                in_hunk = first == Some(b'@');
                LineKind::Hunk
            }
        };
        (kind, line)
    })
}
