//! Statistics for a spreadsheet: the fields of the JSON's rows, and no total.

use muleteer_app::view::stats::{Figures, Stats};
use muleteer_core::{Fault, FaultKind};
use serde_json::{Value, json};

pub(super) fn write(stats: &Stats) -> Result<String, Fault> {
    let broken = |error: &dyn std::error::Error| {
        Fault::new(FaultKind::Internal, format!("cannot write CSV: {error}"))
    };
    let keys = stats.by.iter().map(|by| by.name().to_owned());
    let heading = keys.chain(columns(&stats.total).into_iter().map(|(name, _)| name)).collect();
    let rows = stats.rows.iter().map(|row| {
        let keys = row.keys.iter().map(|key| as_text(key.as_deref().unwrap_or_default()));
        keys.chain(columns(&row.figures).into_iter().map(|(_, figure)| figure)).collect()
    });
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    for record in std::iter::once::<Vec<String>>(heading).chain(rows) {
        writer.write_record(record).map_err(|error| broken(&error))?;
    }
    let bytes = writer.into_inner().map_err(|error| broken(error.error()))?;
    String::from_utf8(bytes).map_err(|error| broken(&error))
}

/// Each name and figure. What is nested is named like `tokens_input`, and what is unknown is empty.
fn columns(figures: &Figures) -> Vec<(String, String)> {
    fn flatten(name: String, value: Value) -> Vec<(String, String)> {
        match value {
            Value::Null => vec![(name, String::new())],
            Value::Object(fields) => {
                let prefix = if name.is_empty() { name } else { name + "_" };
                let fields = fields.into_iter();
                fields
                    .flat_map(|(field, value)| flatten(format!("{prefix}{field}"), value))
                    .collect()
            }
            figure => vec![(name, figure.to_string())],
        }
    }
    flatten(String::new(), json!(figures))
}

/// Scripts name programs and roles, and a spreadsheet would run a name that looks like a formula.
fn as_text(name: &str) -> String {
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{name}", if is_formula { "'" } else { "" })
}
