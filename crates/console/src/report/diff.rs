//! Diffs.

use maud::{Markup, html};
use muleteer_app::view::details::{FileDiff, LineKind, lines};
use muleteer_core::Patch;

use super::parts::Text;
use crate::changes::{APPROXIMATE, verb};

pub(super) fn of_file(FileDiff { change, patch }: &FileDiff) -> Markup {
    html! {
        .file {
            p {
                code { bdi { (Text(&change.path)) } } " " span.muted { (verb(change.kind)) }
                @if let Patch::Text { added, removed, .. } = patch {
                    " " span.status.ok { "+" (added) } " " span.status.error { "−" (removed) }
                }
                @if change.approximate { span.muted { " · approximate: " (APPROXIMATE) } }
            }
            @if let Patch::Text { hunks, .. } = patch { (unified(hunks)) }
            @if let Some(remark) = patch.remark() { p.muted { (remark) } }
        }
    }
}

pub(super) fn unified(diff: &str) -> Markup {
    html! {
        @if !diff.is_empty() {
            pre.diff tabindex="0" {
                @for (kind, line) in lines(diff) {
                    @match kind {
                        LineKind::Added => ins { (Text(line)) },
                        LineKind::Removed => del { (Text(line)) },
                        LineKind::Hunk => span.muted { (Text(line)) },
                        LineKind::Context => span { (Text(line)) },
                    }
                }
            }
        }
    }
}
