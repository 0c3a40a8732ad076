//! An agent's own list of what it means to do.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    /// One line.
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

impl Todo {
    /// How much of `list` is done, and the current or next item.
    pub fn summary(list: &[Self]) -> String {
        let having = |status| list.iter().filter(move |todo| todo.status == status);
        let done = format!("{}/{} done", having(TodoStatus::Completed).count(), list.len());
        match having(TodoStatus::InProgress).chain(having(TodoStatus::Pending)).next() {
            Some(todo) => format!("{done}, now: {}", todo.content),
            None => done,
        }
    }
}
