//! Turns what files held before and after into patches that are fit to keep.

use std::fmt::Write as _;
use std::path::Path;
use std::time::{Duration, Instant};

use muleteer_core::{Patch, text};
use similar::{ChangeTag, TextDiff};

use crate::Content;

/// How many files of one attempt get a patch.
pub(crate) const MAX_FILES: usize = 200;
const MAX_FILE_BYTES: usize = 32 << 10;
const MAX_ATTEMPT_BYTES: usize = 256 << 10;
/// After this long, an attempt's diffs are still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// Keeps secrets out of patches.
pub trait Censor: Send + 'static {
    /// Whether nothing of the file at `path` may be kept.
    fn withholds(&self, path: &Path) -> bool;

    /// `text` with no secret in it.
    fn redact(&self, text: String) -> String;
}

/// One stretch of a file's history.
pub(crate) struct Edit {
    pub(crate) before: Content,
    pub(crate) after: Content,
}

/// Makes the patches of one attempt, which share its bounds.
pub(crate) struct Differ<C> {
    censor: C,
    room: usize,
    deadline: Instant,
}

impl<C: Censor> Differ<C> {
    pub(crate) fn new(censor: C) -> Self {
        Self { censor, room: MAX_ATTEMPT_BYTES, deadline: Instant::now() + PATIENCE }
    }

    pub(crate) fn patch(&mut self, path: &Path, edits: &[Edit]) -> Patch {
        if self.censor.withholds(path) {
            return Patch::Private;
        }
        let (mut added, mut removed, mut hunks) = (0, 0, String::new());
        for edit in edits {
            // Whole files are redacted, since a hunk may begin in the middle of a private key.
            let (after, before) = match (self.text(&edit.after), self.text(&edit.before)) {
                (Ok(after), Ok(before)) => (after, before),
                (Err(instead), _) | (_, Err(instead)) => return instead,
            };
            let diff = TextDiff::configure().deadline(self.deadline).diff_lines(&before, &after);
            for hunk in diff.unified_diff().iter_hunks() {
                for change in hunk.iter_changes() {
                    added += usize::from(change.tag() == ChangeTag::Insert);
                    removed += usize::from(change.tag() == ChangeTag::Delete);
                }
                let _ = write!(hunks, "{hunk}");
            }
        }
        let limit = self.room.min(MAX_FILE_BYTES);
        let cut = hunks.len() > limit;
        if cut {
            let last_break = hunks[..hunks.floor_char_boundary(limit)].rfind('\n');
            hunks.truncate(last_break.map_or(0, |at| at + 1));
            hunks.shrink_to_fit();
        }
        self.room -= hunks.len();
        Patch::Text { added, removed, hunks, cut }
    }

    /// `content` as text, or the patch that says why it has none.
    fn text(&self, content: &Content) -> Result<String, Patch> {
        match content {
            Content::Absent => Ok(String::new()),
            Content::Bytes(bytes) => match text::decode(bytes) {
                Ok(text) if !text.contains('\0') => Ok(self.censor.redact(text)),
                _ => Err(Patch::Binary),
            },
            Content::TooLarge => Err(Patch::TooLarge),
            Content::Unknown => Err(Patch::Unknown),
        }
    }
}
