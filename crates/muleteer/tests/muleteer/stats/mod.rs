//! Statistics and recommendations.

mod figures;
mod recommend;

use serde_json::Value;

/// The `fields` of each of `rows`.
fn pick(rows: &Value, fields: &[&str]) -> Value {
    let row = |row: &Value| fields.iter().map(|field| row[field].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(row).collect()
}
