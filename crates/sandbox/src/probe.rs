//! Finds the best level that works here, by starting it.

use std::io::{self, Read as _, Write as _};
use std::os::unix::net::UnixStream;

use crate::keeper::{self, Means, Order};
use crate::protocol::{self, Variables};
use crate::{Confinement, Level, Setup};

#[derive(Debug, Default)]
pub(crate) struct Reached {
    pub(crate) means: Means,
    pub(crate) shortfall: Option<String>,
}

pub(crate) fn best(setup: &Setup) -> Reached {
    let mut reasons = Vec::new();
    let mut candidates = Vec::new();
    match setup.wanted {
        Level::None => {}
        _ if cfg!(target_os = "macos") => candidates.push(Means::Seatbelt),
        Level::Landlock | Level::Seatbelt => candidates.push(Means::Landlock),
        Level::Bubblewrap => {
            match setup.variables.find("bwrap") {
                Some(program) => candidates.push(Means::Bubblewrap(program)),
                None => reasons.push("bwrap is not on the PATH: install bubblewrap".to_owned()),
            }
            candidates.push(Means::Landlock);
        }
    }
    let works = |means: &Means| {
        let Err(error) = start(setup, means) else { return true };
        reasons.push(match means {
            Means::Bubblewrap(_) => {
                format!("bubblewrap does not work ({error}): let it create user namespaces")
            }
            Means::Landlock => {
                format!(
                    "Landlock does not work ({error}): use Linux 5.19 or later, with it enabled"
                )
            }
            Means::Seatbelt | Means::None => format!("sandbox-exec does not work ({error})"),
        });
        false
    };
    let means = candidates.into_iter().find(works).unwrap_or_default();
    Reached { means, shortfall: (!reasons.is_empty()).then(|| reasons.join("; ")) }
}

fn start(setup: &Setup, means: &Means) -> io::Result<()> {
    let confinement = Confinement { root: "/".into(), network: true, ..Confinement::default() };
    let order = Order { means: means.clone(), confinement, variables: Variables::default() };
    let (mut socket, theirs) = UnixStream::pair()?;
    let mut keeper = keeper::command(&setup.helper, theirs).spawn()?;
    let order = protocol::line(&order)?;
    let sent = keeper.stdin.as_mut().map_or(Ok(()), |stdin| stdin.write_all(&order));
    let ready = sent.and_then(|()| socket.read_exact(&mut [0]));
    drop(socket);
    let said = keeper.wait_with_output()?.stderr;
    ready.map_err(|_| keeper::complaint(&said))
}
