//! Recognising `.env` files by name.

use std::path::Path;

/// Whether `path` is called `.env` or one of its variants, and is no example.
pub fn is_dotenv(path: &Path) -> bool {
    const EXAMPLES: [&str; 7] =
        ["defaults", "dist", "example", "sample", "schema", "template", "tpl"];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(rest) = name.strip_prefix(".env") else { return false };
    (rest.is_empty() || rest.starts_with(['.', '*', '-', '_']))
        && rest != ".d.ts"
        && !rest.split(['.', '-', '_']).any(|part| EXAMPLES.contains(&part))
}
