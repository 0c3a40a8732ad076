//! Internal to Muleteer: attempts on Temporal workers that share no disk with their coordinator.
//!
//! An attempt is made of **segments**, usually one. A segment is a Temporal workflow with one
//! activity, and one ref on a git remote. The coordinator begins the ref with an **order**: the
//! attempt, and the files that it should see. The worker adds **reports**: events, and the current
//! files. Temporal queues the segment, notices a dead worker and **delivers** the segment again,
//! but sees only names.
//!
//! A worker moves the ref only from where it last saw it. So however often a segment is delivered,
//! it has one line of reports and one end, which the coordinator merges into the project once.

mod coordinator;
mod declared;
mod log;
mod server;
mod store;
mod worker;
mod workflow;

pub use coordinator::{Coordinator, CoordinatorConfig};
use muleteer_workspace::cannot;
pub use server::Server;
pub use store::Remote;
pub use worker::{ExecutorFactory, ExecutorRequest, Worker, WorkerExecutor};
