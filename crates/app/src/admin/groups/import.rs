//! Importing the groups of another tool.

use std::path::{Path, PathBuf};

use muleteer_config::{Catalog, Import, Scope, SettingsDocument};
use muleteer_core::{Fault, FaultKind};

use crate::App;
use crate::admin::settings;
use crate::admin::settings::Edited;

/// Adds the groups in `file`, or else in other tools' usual files. No existing group is replaced.
pub fn import(app: &App, file: Option<&Path>, scope: Scope) -> Result<Edited, Fault> {
    let editor = settings::users_editor(app)?;
    let target = editor.path(scope)?;
    let files =
        file.map_or_else(|| importable_files(app, scope), |file| Ok(vec![file.to_owned()]))?;
    let imports = files.iter().map(|file| Import::read(file)).collect::<Result<Vec<_>, _>>()?;
    let (mut added, mut notices) = (Vec::new(), Vec::new());
    editor.edit(scope, |sheet, settings| {
        let catalog = settings::catalog(app, &settings)?;
        for import in imports {
            added.extend(merge(import, sheet, &catalog, &mut notices)?);
        }
        Ok(())
    })?;
    let mut edited = settings::edited(app, &editor, scope, target, added);
    edited.notices.splice(..0, notices);
    Ok(edited)
}

fn importable_files(app: &App, scope: Scope) -> Result<Vec<PathBuf>, Fault> {
    let usual = Import::usual_files(scope, &app.environment, &app.folders, &app.place.root);
    let (found, missing): (Vec<_>, Vec<_>) = usual.into_iter().partition(|file| file.exists());
    if !found.is_empty() {
        return Ok(found);
    }
    let places: Vec<_> = missing.iter().map(|file| file.display().to_string()).collect();
    Err(Fault::new(
        FaultKind::Usage,
        format!("there is nothing to import at {}", places.join(" or ")),
    )
    .hint("name the file: muleteer groups import FILE"))
}

/// Adds the providers and groups of `import` to `sheet`. Gives the names of the new groups.
fn merge(
    import: Import,
    sheet: &mut SettingsDocument,
    catalog: &Catalog,
    notices: &mut Vec<String>,
) -> Result<Vec<String>, Fault> {
    notices.extend(import.notices);
    for gateway in import.gateways.iter().filter(|gateway| !catalog.has_provider(&gateway.name)) {
        sheet.create_provider(gateway)?;
        notices.push(format!("added provider `{}` at {}", gateway.name, gateway.base_url));
    }
    let mut added = Vec::new();
    for (name, group) in import.groups {
        match sheet.group(&name) {
            Ok(same) if same == group => notices.push(format!("`{name}` was imported before")),
            Ok(_) => notices.push(format!(
                "`{name}` is left out, since a group has that name; rename yours and import again"
            )),
            Err(_) => {
                sheet.create(&name, &group)?;
                added.push(name);
            }
        }
    }
    Ok(added)
}
