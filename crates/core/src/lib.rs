//! Muleteer's vocabulary, and the seams between its parts. Nothing here does I/O.
//!
//! The `Executor` seam is in `muleteer-contract`, because an attempt carries its parsed contract.
//!
//! Like every `muleteer-*` crate, this one is internal: the supported interface is the command
//! line, the settings, the JSON and the script hooks.

mod attempt;
mod compaction;
mod dotenv;
mod event;
mod fault;
mod inspection;
mod model;
mod patch;
mod policy;
mod progress;
mod route;
mod runner;
mod secrets;
mod snapshot;
mod source;
mod state;
mod step;
pub mod stored;
mod terms;
pub mod text;
mod todo;
mod transcript;
mod usage;

pub use attempt::{
    AttemptEvent, Change, ChangeKind, Changes, Flow, Host, Outcome, Place, Worktree,
};
pub use compaction::{Compaction, CompactionReason};
pub use dotenv::is_dotenv;
pub use event::{Event, Record, RunBranch, RunStatus};
pub use fault::{Fault, FaultDetail, FaultKind, Location};
pub use inspection::{Baseline, CheckFinding, Claim, Claimed, FileFinding, Inspection};
pub use model::{Api, Auth, Credential, Model, Quirks};
pub use patch::Patch;
pub use policy::{Commands, Grant, Policy};
pub use progress::StepProgress;
pub use route::{Arm, PassedOver, Route, Thinking};
pub use runner::{Conversation, Installation, Profile, Runner, ToolOutput, ToolSpec, Tools};
pub use secrets::{REDACTED, Redacted, Redactor, Secrets};
pub use snapshot::{
    Edit, ObjectId, OpenCalls, Reversal, RunChanges, TreeReport, Vanished, Version,
};
pub use source::{Advance, CallId, Input, Reply, Request, Source};
pub use state::{StepState, Takeover};
pub use step::{AgentType, Checkout, Key, Parent, StepId, StepOptions, StepSpec, StepStatus};
pub use terms::{Conventions, WatchdogKind, Watchdogs};
pub use todo::{Todo, TodoStatus};
pub use transcript::{Block, FileVersions, Message, NoteKind, Part, ToolCall, ToolResult, Turn};
pub use usage::{Price, Tokens, Usage};
