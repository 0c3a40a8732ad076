//! The floor: Muleteer's own HTTP exchanges and file writes, made by a process with no engine.

use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use tokio::task::JoinSet;

use crate::bed::Bed;
use crate::contest::{CONCURRENCY, STEPS};
use crate::{Result, trial};

/// The first argument of this benchmark when it is started as the floor.
pub(crate) const MARK: &str = "floor";

pub(crate) fn command(bed: &Bed, requests: [String; 2]) -> Result<Command> {
    let mut command = bed.sealed(env::current_exe()?);
    command.args([MARK, bed.url()]).args(requests);
    Ok(command)
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn work(url: &str, requests: [String; 2]) -> Result<()> {
    // No certificates are needed on loopback, and reading them is no part of a step.
    let client = reqwest::Client::builder().tls_certs_only([]).build()?;
    let shared = Arc::new((client, format!("{url}/v1/messages"), requests));
    let mut lanes = JoinSet::new();
    for lane in 0..CONCURRENCY {
        let shared = Arc::clone(&shared);
        lanes.spawn(async move {
            let (client, url, [first, second]) = &*shared;
            for number in (lane..STEPS).step_by(CONCURRENCY as usize) {
                let ask = async |body: &str| {
                    let request =
                        client.post(url).body(body.replace("<0>", &format!("<{number}>")));
                    request.send().await?.error_for_status()?.bytes().await
                };
                ask(first).await?;
                fs::write(trial::file("out".as_ref(), number), trial::content(number))?;
                ask(second).await?;
            }
            Result::Ok(())
        });
    }
    lanes.join_all().await.into_iter().collect::<Result<()>>()?;
    println!("{STEPS}");
    Ok(())
}
