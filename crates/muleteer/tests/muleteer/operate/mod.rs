//! A run's own worktree, watching a run, the map of its files, and standing in for pi-runner.

mod drop_in;
mod io_map;
mod status;
mod watch;
mod worktree;

use muleteer_sim::{Latch, directed};
use serde_json::Value;

use crate::bed::Bed;

/// For scripts: a prompt that has the model write `path`, and that requires it.
const WRITES: &str = "const writes = (path, content = 'x') =>
    `@@tool write ${JSON.stringify({ path, content })}@@\\nDRIVER-ARTIFACTS: ${path}`\n";

/// A bed whose model holds back its reply to a prompt with `hold N` until latch N is released.
fn held<const N: usize>() -> (Bed, [Latch; N]) {
    let latches = [(); N].map(|()| Latch::new());
    let (theirs, model) = (latches.clone(), directed());
    let bed = Bed::with(move |request| {
        let latch = (0..N).find(|n| request.prompt().contains(&format!("hold {n}")));
        latch.into_iter().fold(model(request), |reply, n| reply.held(&theirs[n]))
    });
    (bed, latches)
}

/// The status file at `path`, or null if there is none yet. One that is not whole fails the test.
fn status_at(bed: &Bed, path: &str) -> Value {
    let text = std::fs::read_to_string(bed.path(path));
    text.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap())
}

/// Each node's id and status.
fn nodes(status: &Value) -> String {
    let nodes = status["nodes"].as_object().into_iter().flatten();
    let nodes = nodes.map(|(id, node)| format!("{id}={}", node["status"].as_str().unwrap()));
    nodes.collect::<Vec<_>>().join(" ")
}
