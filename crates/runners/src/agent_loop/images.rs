//! Leaves out the images that a provider refuses.
//!
//! The transcript keeps them, since the next route may take them.

use std::borrow::Cow;

use muleteer_core::{Message, Part, ToolOutput};

const REFUSED: &str = "[image left out: the provider refused a request that held it]";

/// How many of `messages` should go without images, after a request was refused in which `so_far` did.
/// `None` if it held no image.
///
/// The images that the model has seen go first, because providers limit their number.
pub(super) fn next_to_leave_out(messages: &[Message], so_far: usize) -> Option<usize> {
    let last_turn = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
    let mut ends = last_turn.into_iter().chain([messages.len()]);
    ends.find(|&end| messages.get(so_far..end).is_some_and(|part| part.iter().any(has_image)))
}

/// Whether the model has yet to see one of the images.
pub(super) fn has_new(messages: &[Message]) -> bool {
    messages
        .iter()
        .rev()
        .take_while(|message| !matches!(message, Message::Assistant(_)))
        .any(has_image)
}

/// `messages`, with no image in the first `count`.
pub(super) fn left_out(messages: &[Message], count: usize) -> Cow<'_, [Message]> {
    if count == 0 {
        return messages.into();
    }
    let mut messages = messages.to_vec();
    for message in messages.iter_mut().take(count) {
        if let Message::Tool(result) = message {
            replace(&mut result.content, REFUSED);
        }
    }
    messages.into()
}

/// Anthropic refuses an image in the result of a call that failed.
pub(super) fn remove_from_error(output: &mut ToolOutput) {
    if output.is_error {
        replace(&mut output.content, "[image left out: the call failed]");
    }
}

fn has_image(message: &Message) -> bool {
    matches!(message, Message::Tool(result) if result.content.iter().any(is_image))
}

fn is_image(part: &Part) -> bool {
    matches!(part, Part::Image { .. })
}

fn replace(content: &mut [Part], text: &str) {
    for image in content.iter_mut().filter(|part| is_image(part)) {
        *image = Part::Text(text.to_owned());
    }
}
