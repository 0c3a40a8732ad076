//! What the planner and the reviewer say under `--simulate`.

use serde_json::{Value, json};

use crate::Review;
use crate::plan::PlannerAnswer;

const CRITERION: &str = "The goal is met";

/// A simulated model's answer for `schema`, where a random sample would not let a mission finish.
pub fn simulated_answer(schema: &Value) -> Option<Value> {
    if *schema == PlannerAnswer::schema() {
        return Some(json!({"tasks": [
            task("survey", "investigation", "[simulated] Find what the goal touches", &[]),
            task("change", "implementation", "[simulated] Make the change", &["survey"]),
        ]}));
    }
    (*schema == Review::schema()).then(|| {
        json!({
            "verdict": "pass",
            "criteria": [{"criterion": CRITERION, "status": "satisfied", "evidence": "[simulated]"}],
            "findings": [],
            "required_fixes": [],
            "summary": "[simulated]",
        })
    })
}

fn task(id: &str, role: &str, objective: &str, after: &[&str]) -> Value {
    json!({"id": id, "role": role, "objective": objective, "criteria": [CRITERION], "depends_on": after})
}
