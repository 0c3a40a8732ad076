//! Editing groups in both scopes, without losing a comment.

use muleteer_app::admin::groups::{self, GroupEdit, GroupReport};
use muleteer_app::admin::trust;
use muleteer_config::{Group, GroupRoute, Scope, Strategy};
use muleteer_core::Thinking;

use crate::project::{GLOBAL, LOCAL, Project};

/// One group, `g`, in each way that TOML can spell it. Every comment must outlive every edit.
const SPELLINGS: [&str; 5] = [
    "# top\n[groups.g] # beside\nroutes = [\n  # above\n  { model = 'acme/a' }, # why\n  { model = 'acme/b' },\n]\n",
    "# top\ngroups = { g = { routes = [{ model = 'acme/a' }, { model = 'acme/b' }] } } # beside\n",
    "# top\ngroups.g.strategy = 'priority' # beside\ngroups.g.routes = [{ model = 'acme/a' }, { model = 'acme/b' }]\n",
    "# top\n[groups]\n# above\ng = { routes = [{ model = 'acme/a' }, { model = 'acme/b' }] } # beside\n",
    "# top\n[[groups.g.routes]]\nmodel = 'acme/a' # why\n\n# above\n[[groups.g.routes]]\nmodel = 'acme/b'\n",
];

fn trusted_project(settings: &str) -> Project {
    let project = Project::new();
    trust::grant(&project.settings(settings).app(), None).unwrap();
    project
}

fn route(model: &str) -> GroupRoute {
    GroupRoute::of(model.to_owned())
}

fn comments(text: &str) -> usize {
    text.matches('#').count()
}

#[track_caller]
fn only_group(project: &Project, scope: Option<Scope>) -> GroupReport {
    let [group] = groups::list(&project.app(), scope).unwrap().try_into().unwrap();
    group
}

fn edit_every_way(project: &Project, file: &str, scope: Scope) {
    let before = project.read(file);
    let low = |model| GroupRoute { thinking: Some(Thinking::Low), ..route(model) };
    let enable = |route: &str, enabled| GroupEdit::Enable { route: route.into(), enabled };
    let routes = vec![GroupRoute { weight: 2, ..route("acme/e") }];
    for (name, edit) in [
        ("g", GroupEdit::Add(vec![low("acme/c"), low("acme/d")])),
        ("g", GroupEdit::Reorder { route: "acme/c".into(), position: 1 }),
        ("g", enable("acme/a", false)),
        ("g", enable("3", false)),
        ("g", enable("acme/b", true)),
        ("g", GroupEdit::Remove { route: "acme/d".into() }),
        ("extra", GroupEdit::Create(Group { strategy: Strategy::Random, routes })),
        ("g", GroupEdit::Rename { to: "h".into() }),
        ("extra", GroupEdit::Delete),
    ] {
        groups::edit(&project.app(), name, Some(scope), edit).unwrap();
    }
    let (group, text) = (only_group(project, Some(scope)), project.read(file));
    let routes = group.routes.iter().map(|it| (it.model.as_str(), it.enabled, it.thinking));
    assert_eq!(group.name, "h", "{text}");
    assert_eq!(
        Vec::from_iter(routes),
        [("acme/c", true, Some(Thinking::Low)), ("acme/a", false, None), ("acme/b", true, None)],
        "{text}"
    );
    assert_eq!(comments(&text), comments(&before), "{text}");
    assert_eq!(project.path(file).parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn every_edit_works_on_every_spelling_in_both_scopes() {
    for spelling in SPELLINGS {
        let project = trusted_project(spelling);
        edit_every_way(&project, GLOBAL, Scope::Global);

        project.write(LOCAL, format!("\u{FEFF}{spelling}").replace('\n', "\r\n"));
        edit_every_way(&project, LOCAL, Scope::Project);
        let text = project.read(LOCAL);
        assert!(text.starts_with('\u{FEFF}'), "{text:?}");
        assert_eq!(text.matches('\n').count(), text.matches("\r\n").count(), "{text:?}");
    }
}

#[test]
fn a_group_moves_there_and_back_from_every_spelling() {
    for spelling in SPELLINGS {
        let project = trusted_project(spelling);
        for scope in [Scope::Project, Scope::Global] {
            groups::move_to(&project.app(), "g", scope).unwrap();
            let group = only_group(&project, None);
            assert_eq!(group.scope, scope);
            assert_eq!(
                Vec::from_iter(group.routes.iter().map(|it| &it.model)),
                ["acme/a", "acme/b"]
            );
            let both = project.read(GLOBAL) + &project.read(LOCAL);
            assert_eq!(comments(&both), comments(spelling), "{both}");
        }
    }
}

#[test]
fn a_group_that_moves_into_an_inline_table_keeps_its_comments() {
    for spelling in SPELLINGS {
        let project = trusted_project(spelling);
        groups::move_to(&project.write(LOCAL, "groups = {}\n").app(), "g", Scope::Project).unwrap();
        let both = project.read(GLOBAL) + &project.read(LOCAL);
        assert_eq!(comments(&both), comments(spelling), "{both}");
    }
}

#[test]
fn a_rename_follows_references_and_an_edit_that_breaks_one_says_so() {
    let project =
        trusted_project("[aliases]\nhaiku = '#g'\n[groups.g]\nroutes = [{ model = 'acme/a' }]");
    let app = project.app();
    let notices = |name, edit| groups::edit(&app, name, None, edit).unwrap().notices.concat();

    assert_eq!(notices("g", GroupEdit::Rename { to: "h".into() }), "");
    assert!(project.read(GLOBAL).contains("haiku = \"#h\""));
    let weighted = GroupEdit::Add(vec![GroupRoute { weight: 2, ..route("acme/b") }]);
    assert!(notices("h", weighted).contains("only under the random strategy"));
    let moved = groups::move_to(&app, "h", Scope::Project).unwrap();
    assert!(moved.notices.concat().contains("in other projects"));
    assert!(notices("h", GroupEdit::Delete).contains("no run can start"));
    let group = Group { routes: vec![route("acme/a")], ..Group::default() };
    assert_eq!(notices("h", GroupEdit::Create(group)), "");
}
