//! Three-way merges of changes to one file.

use std::collections::BTreeMap;
use std::path::Path;

use muleteer_core::{Edit, Version};

use super::Store;
use super::store::StoredContent;

/// Two changes touch the same lines, or a file that cannot be merged.
pub(super) struct Conflict;

impl Store {
    /// The net change to each file. `edits` must be in the order in which they were made.
    ///
    /// Somebody else's change between two edits is on both sides of the result, and so is no part
    /// of it.
    pub fn net<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> Vec<Edit> {
        self.net_and_superseded(edits).0
    }

    /// Like [`Self::net`], and also returns the edits that somebody else overwrote before a later
    /// edit.
    pub fn net_and_superseded<'a>(
        &self,
        edits: impl IntoIterator<Item = &'a Edit>,
    ) -> (Vec<Edit>, Vec<Edit>) {
        let mut superseded = Vec::new();
        let mut by_path: BTreeMap<&Path, Vec<&Edit>> = BTreeMap::new();
        for edit in edits {
            by_path.entry(&edit.path).or_default().push(edit);
        }
        let net =
            by_path.into_values().filter_map(|edits| self.net_of_file(&edits, &mut superseded));
        (net.filter(|edit| edit.before != edit.after).collect(), superseded)
    }

    /// Adds `other`, which was made in another tree, to `edit`. Returns false on a conflict.
    pub fn combine(&self, edit: &mut Edit, other: &Edit) -> bool {
        let Ok(after) = self.merge(edit.after, other) else { return false };
        edit.after = after;
        add_steps(edit, other);
        true
    }

    /// What the file `current` becomes when `edit` is made to it.
    pub(super) fn merge(
        &self,
        current: Option<Version>,
        edit: &Edit,
    ) -> Result<Option<Version>, Conflict> {
        if current == edit.after {
            return Ok(current);
        }
        if current == edit.before {
            return Ok(edit.after);
        }
        let (Some(base), Some(ours), Some(theirs)) = (edit.before, current, edit.after) else {
            return Err(Conflict);
        };
        let mode = if base.git_mode() == theirs.git_mode() { ours.mode } else { theirs.mode };
        let id = match [base, ours, theirs] {
            sides if sides.iter().any(|side| side.is_link()) => return Err(Conflict),
            _ if base.id == ours.id => theirs.id,
            _ if theirs.id == base.id || theirs.id == ours.id => ours.id,
            sides => self.keep_derived(&self.merge_lines(sides)?).map_err(|_| Conflict)?,
        };
        Ok(Some(Version { id, mode }))
    }

    fn merge_lines(&self, sides: [Version; 3]) -> Result<StoredContent, Conflict> {
        let text =
            |side: Version| self.content(side.id).filter(|stored| !stored.bytes.contains(&0));
        let [Some(base), Some(ours), Some(theirs)] = sides.map(text) else { return Err(Conflict) };
        let bytes =
            diffy::merge_bytes(&base.bytes, &ours.bytes, &theirs.bytes).map_err(|_| Conflict)?;
        Ok(StoredContent {
            bytes,
            has_placeholders: ours.has_placeholders || theirs.has_placeholders,
        })
    }

    fn net_of_file(&self, edits: &[&Edit], superseded: &mut Vec<Edit>) -> Option<Edit> {
        // A stretch is a series of edits with nobody else's change in between.
        let mut stretches = edits.chunk_by(|a, b| a.after == b.before).rev().map(|stretch| {
            let mut whole = Edit { after: stretch[stretch.len() - 1].after, ..stretch[0].clone() };
            stretch.iter().for_each(|edit| add_steps(&mut whole, edit));
            whole
        });
        let mut net = stretches.next()?;
        for earlier in stretches {
            // If the earlier stretch cannot be reverted, somebody overwrote it, and undo returns to
            // their version.
            if let Ok(before) = self.merge(net.before, &earlier.clone().reversed()) {
                net.before = before;
                add_steps(&mut net, &earlier);
            } else {
                superseded.push(earlier);
            }
        }
        Some(net)
    }
}

fn add_steps(whole: &mut Edit, part: &Edit) {
    whole.approximate |= part.approximate;
    if whole.private_folders.is_empty() {
        whole.private_folders.clone_from(&part.private_folders);
    }
    for step in &part.steps {
        if !whole.steps.contains(step) {
            whole.steps.push(step.clone());
        }
    }
}
