//! Combining changes to one file.

use std::collections::BTreeMap;
use std::path::Path;

use muleteer_core::{Edit, Version};

use super::Store;
use super::store::Kept;

/// Two changes touch the same lines, or a file that cannot be merged.
pub(super) struct Conflict;

impl Store {
    /// The net change to each file, from `edits` in the order in which they were made.
    ///
    /// What somebody else changed between two of them is on both sides of the result, and so no part of it.
    pub fn net<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> Vec<Edit> {
        self.net_and_superseded(edits).0
    }

    /// The same, and the changes that it leaves out because somebody wrote over them before a later one.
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

    /// Adds `other`, which was made in another tree, to `edit`. Says whether the two could be merged.
    pub fn combine(&self, edit: &mut Edit, other: &Edit) -> bool {
        let Ok(after) = self.merge(edit.after, other) else { return false };
        edit.after = after;
        credit(edit, other);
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

    fn merge_lines(&self, sides: [Version; 3]) -> Result<Kept, Conflict> {
        let text = |side: Version| self.content(side.id).filter(|kept| !kept.bytes.contains(&0));
        let [Some(base), Some(ours), Some(theirs)] = sides.map(text) else { return Err(Conflict) };
        let bytes =
            diffy::merge_bytes(&base.bytes, &ours.bytes, &theirs.bytes).map_err(|_| Conflict)?;
        Ok(Kept { bytes, has_placeholders: ours.has_placeholders || theirs.has_placeholders })
    }

    fn net_of_file(&self, edits: &[&Edit], superseded: &mut Vec<Edit>) -> Option<Edit> {
        // Each stretch of edits that follow one another with nobody else's in between.
        let mut stretches = edits.chunk_by(|a, b| a.after == b.before).rev().map(|stretch| {
            let mut whole = Edit { after: stretch[stretch.len() - 1].after, ..stretch[0].clone() };
            stretch.iter().for_each(|edit| credit(&mut whole, edit));
            whole
        });
        let mut net = stretches.next()?;
        for earlier in stretches {
            // If it does not come out, somebody wrote over it, and their version is the one to go back to.
            if let Ok(before) = self.merge(net.before, &earlier.clone().reversed()) {
                net.before = before;
                credit(&mut net, &earlier);
            } else {
                superseded.push(earlier);
            }
        }
        Some(net)
    }
}

fn credit(whole: &mut Edit, part: &Edit) {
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
