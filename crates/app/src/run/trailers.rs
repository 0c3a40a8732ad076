//! The lines that end Muleteer's commits, and say whose work each holds.

use std::collections::BTreeSet;

use muleteer_core::Route;

/// The trailers of a commit with the work of `steps` in `run`, one a line.
pub(super) fn trailers<'a>(
    run: &str,
    steps: impl IntoIterator<Item = (impl ToString, Option<&'a Route>)>,
) -> String {
    let line = |key: &str, value: &str| {
        format!("Muleteer-{key}: {}\n", value.replace(char::is_control, " "))
    };
    let (mut text, mut routes) = (line("Run", run), BTreeSet::new());
    for (step, route) in steps {
        text += &line("Step", &step.to_string());
        routes.extend(route.map(Route::to_string));
    }
    text.extend(routes.iter().map(|route| line("Route", route)));
    text
}
