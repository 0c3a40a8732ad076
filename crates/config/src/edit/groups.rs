//! Edits the groups of one settings file, in any form that TOML allows.

use std::collections::BTreeMap;

use muleteer_core::{Fault, FaultKind};
use serde::Deserialize;
use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{Array, InlineTable, Item, Key, KeyMut, Table, Value, value};

use super::document::{SettingsDocument, overwrite, uneditable};
use super::layout::{self, prefix};
use crate::{Group, GroupRoute, Strategy};

const GROUPS: &str = "groups";
const ROUTES: &str = "routes";
const MAX_NAME_CHARS: usize = 64;

/// A group that was taken out of a file, with the comments above it.
struct RemovedGroup {
    group: Table,
    above: String,
    position: Option<isize>,
}

impl SettingsDocument {
    /// The groups that this file defines.
    pub fn groups(&self) -> Result<BTreeMap<String, Group>, Fault> {
        #[derive(Deserialize)]
        struct Contents {
            #[serde(default)]
            groups: BTreeMap<String, Group>,
        }
        let contents: Contents =
            toml_edit::de::from_document(self.document.clone()).map_err(|_| uneditable())?;
        Ok(contents.groups)
    }

    pub fn group(&self, name: &str) -> Result<Group, Fault> {
        let mut groups = self.groups()?;
        groups.remove(name).ok_or_else(|| {
            Fault::new(FaultKind::Usage, format!("no group is named `{name}`"))
                .hint("see `muleteer groups list`")
                .suggest(name, groups.keys().map(String::as_str))
        })
    }

    pub fn create(&mut self, name: &str, group: &Group) -> Result<(), Fault> {
        check_name(name)?;
        self.check_free(name)?;
        let mut table = Table::new();
        table.insert("strategy", value(group.strategy.name()));
        table.insert(ROUTES, value(Array::new()));
        self.insert(GROUPS, name, table)?;
        group.routes.iter().try_for_each(|route| self.add(name, route))
    }

    /// Renames a group, and this file's references to it.
    pub fn rename(&mut self, old: &str, new: &str) -> Result<(), Fault> {
        self.group(old)?;
        if old == new {
            return Ok(());
        }
        check_name(new)?;
        self.check_free(new)?;
        let groups = self.table(&[GROUPS])?;
        let entry = |(name, item): (&str, &Item)| {
            let key = groups.key(name)?;
            let renamed = Key::new(new)
                .with_leaf_decor(key.leaf_decor().clone())
                .with_dotted_decor(key.dotted_decor().clone());
            Some((if name == old { renamed } else { key.clone() }, item.clone()))
        };
        let entries: Vec<_> = groups.iter().filter_map(entry).collect();
        groups.clear();
        for (key, item) in entries {
            groups.entry_format(&key).or_insert(item);
        }
        References { old, new, in_aliases: false }.visit_document_mut(&mut self.document);
        Ok(())
    }

    /// Removes a group. The comments above it stay, since they may describe other groups too.
    pub fn delete(&mut self, name: &str) -> Result<(), Fault> {
        let removed = self.remove_group(name)?;
        layout::keep_comments(&mut self.document, &removed.above, removed.position);
        Ok(())
    }

    /// Moves a group to `other`, with the comments that touch it.
    pub(super) fn transfer(&mut self, name: &str, other: &mut Self) -> Result<(), Fault> {
        let RemovedGroup { mut group, above, position } = self.remove_group(name)?;
        other.check_free(name)?;
        let (apart, touching) = above.split_at(above.rfind("\n\n").map_or(0, |end| end + 1));
        layout::keep_comments(&mut self.document, apart, position);
        group.decor_mut().set_prefix(touching.trim_start());
        other.insert(GROUPS, name, group)
    }

    /// Puts `route` last in a group.
    pub fn add(&mut self, name: &str, route: &GroupRoute) -> Result<(), Fault> {
        let all: Vec<usize> = (0..self.group(name)?.routes.len()).collect();
        match self.table(&[GROUPS, name])?.entry(ROUTES).or_insert(value(Array::new())) {
            Item::ArrayOfTables(tables) => tables.push(route_table(route).into_table()),
            Item::Value(Value::Array(list)) => {
                layout::arrange(list, &all, Some(route_table(route).into()))
            }
            _ => return Err(uneditable()),
        }
        Ok(())
    }

    /// Leaves a group with the routes at these indices, in this order.
    pub fn arrange(&mut self, name: &str, order: &[usize]) -> Result<(), Fault> {
        let group = self.table(&[GROUPS, name])?;
        let mut dropped = Vec::new();
        match group.get_mut(ROUTES) {
            Some(Item::Value(Value::Array(list))) => layout::arrange(list, order, None),
            Some(Item::ArrayOfTables(tables)) => {
                let old: Vec<Table> = tables.iter().cloned().collect();
                let (mut places, mut kept) =
                    (Vec::new(), order.iter().filter_map(|&at| old.get(at)));
                for (index, table) in old.iter().enumerate() {
                    if order.contains(&index) {
                        places.push(table)
                    } else {
                        dropped.push(table.clone())
                    }
                }
                tables.clear();
                for (place, table) in places.into_iter().zip(&mut kept) {
                    let mut table = table.clone();
                    table.set_position(place.position());
                    tables.push(table);
                }
                // With no header left, the group itself might vanish.
                if tables.is_empty() {
                    group.remove(ROUTES);
                    group.insert(ROUTES, value(Array::new()));
                }
            }
            _ => return Err(uneditable()),
        }
        for table in dropped {
            layout::keep_comments(&mut self.document, prefix(table.decor()), table.position());
        }
        Ok(())
    }

    /// Enables or disables the route at `index` of a group.
    pub fn set_enabled(&mut self, name: &str, index: usize, enabled: bool) -> Result<(), Fault> {
        let routes = self.table(&[GROUPS, name])?.get_mut(ROUTES);
        let route = routes.and_then(|routes| routes.get_mut(index));
        let route = route.ok_or_else(uneditable)?;
        match route.as_table_like_mut().and_then(|route| route.get_mut("enabled")?.as_value_mut()) {
            Some(old) => overwrite(old, enabled.into()),
            None if enabled => {}
            None => {
                // The space before the closing brace would end up before a comma.
                let last = route.as_inline_table_mut().and_then(|route| route.iter_mut().last());
                if let Some((_, last)) =
                    last.filter(|(_, last)| layout::raw(last.decor().suffix()) == " ")
                {
                    last.decor_mut().set_suffix("");
                }
                route["enabled"] = value(false);
            }
        }
        Ok(())
    }

    pub fn set_strategy(&mut self, name: &str, strategy: Strategy) -> Result<(), Fault> {
        self.group(name)?;
        let (group, new) = (self.table(&[GROUPS, name])?, strategy.name());
        match group.get_mut("strategy").and_then(Item::as_value_mut) {
            Some(old) => overwrite(old, new.into()),
            None => drop(group.insert("strategy", value(new))),
        }
        Ok(())
    }

    fn check_free(&self, name: &str) -> Result<(), Fault> {
        if !self.groups()?.contains_key(name) {
            return Ok(());
        }
        Err(Fault::new(FaultKind::Usage, format!("there is already a group named `{name}`"))
            .hint("choose another name, or rename or delete that group first"))
    }

    fn remove_group(&mut self, name: &str) -> Result<RemovedGroup, Fault> {
        self.group(name)?;
        let parent = self.document.get(GROUPS).and_then(Item::as_table).and_then(Table::position);
        let groups = self.table(&[GROUPS])?;
        let mut above = groups.key(name).map_or("", |key| prefix(key.leaf_decor())).to_owned();
        let item = groups.remove(name).unwrap_or_default();
        let beside = item.as_value().and_then(|inline| inline.decor().suffix()).cloned();
        let mut group = item.into_table().map_err(|_| uneditable())?;
        if let Some(beside) = beside.filter(|beside| layout::raw(Some(beside)).contains('#')) {
            group.decor_mut().set_suffix(beside);
        }
        above += prefix(group.decor());
        let mut position = group.position().or(parent);
        if let Some((mut key, _)) = group.is_dotted().then(|| group.iter_mut().next()).flatten() {
            above += prefix(key.leaf_decor());
            key.leaf_decor_mut().set_prefix("");
        }
        let headers = group.get_mut(ROUTES).and_then(Item::as_array_of_tables_mut);
        for (index, route) in headers.into_iter().flat_map(|routes| routes.iter_mut()).enumerate() {
            if index == 0 && above.is_empty() {
                (above, position) = (prefix(route.decor()).to_owned(), route.position());
                route.decor_mut().set_prefix("\n");
            }
            route.set_position(None);
        }
        group.set_position(None);
        group.set_dotted(false);
        group.set_implicit(false);
        Ok(RemovedGroup { group, above, position })
    }
}

/// Points every setting that names one group at another.
struct References<'a> {
    old: &'a str,
    new: &'a str,
    in_aliases: bool,
}

impl VisitMut for References<'_> {
    fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
        let names_model = self.in_aliases || matches!(key.get(), "model" | "escalate" | "triage");
        let named = item.as_str().and_then(|text| text.trim().strip_prefix('#'));
        if names_model && named == Some(self.old) {
            item.as_value_mut()
                .into_iter()
                .for_each(|old| overwrite(old, format!("#{}", self.new).into()));
        }
        let outer = std::mem::replace(&mut self.in_aliases, key.get() == "aliases");
        visit_mut::visit_table_like_kv_mut(self, key, item);
        self.in_aliases = outer;
    }
}

/// Refuses a new name that would be unsafe in a prompt, or after `#`.
pub(crate) fn check_name(name: &str) -> Result<(), Fault> {
    let is_safe = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
        && name.chars().count() <= MAX_NAME_CHARS;
    if is_safe {
        return Ok(());
    }
    Err(Fault::new(FaultKind::Usage, format!("`{}` cannot name a group", name.escape_debug())).hint(format!(
        "use up to {MAX_NAME_CHARS} letters, digits, `.`, `_` and `-`, and start with a letter or digit"
    )))
}

/// `route` as an inline table, without the fields that have their default.
fn route_table(route: &GroupRoute) -> InlineTable {
    let fields: [(&str, Option<Value>); 5] = [
        ("runner", route.runner.as_ref().map(Value::from)),
        ("model", Some((&route.model).into())),
        ("thinking", route.thinking.map(|level| level.name().into())),
        ("weight", (route.weight != 1).then(|| i64::from(route.weight).into())),
        ("enabled", (!route.enabled).then(|| false.into())),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
