//! Each field of a confinement, with the program as the helper.

use std::net::{TcpListener, UdpSocket};

use muleteer_sandbox::{Confinement, Supervisor};

use super::*;

fn usual(bed: &Bed) -> Confinement {
    Confinement {
        root: bed.path(""),
        home: Some(bed.path("../home")),
        writable: vec![bed.path(""), bed.path("../tmp"), "/tmp".into()],
        writes_tool_state: true,
        frozen: [".muleteer", ".claude/settings.json"].map(|path| bed.path(path)).into(),
        hidden: ["../home/.ssh", "../home/.netrc", "../home/.aws"].map(|it| bed.path(it)).into(),
        hides_dotenv: true,
        readable: None,
        network: true,
    }
}

async fn start(bed: &Bed, sandbox: Arc<Sandbox>, confinement: Confinement) -> Supervisor {
    let sealed = bed.sealed("sh");
    let variables = sealed.get_envs().map(|(name, value)| (name.into(), value.unwrap().into()));
    Supervisor::start(sandbox, Some(confinement), variables.collect()).await.unwrap()
}

async fn output(bed: &Bed, supervisor: &mut Supervisor, script: &str) -> String {
    let mut process = supervisor.spawn(&format!("{PRELUDE}{script}"), &bed.path("")).await.unwrap();
    let mut output = Vec::new();
    process.exit(&mut |bytes| output.extend_from_slice(bytes)).await.unwrap();
    String::from_utf8(output).unwrap()
}

async fn run(bed: &Bed, level: Level, confinement: Confinement, script: &str) -> String {
    let mut supervisor = start(bed, sandbox(level, PATH), confinement).await;
    let output = output(bed, &mut supervisor, script).await;
    supervisor.close().await;
    output
}

/// Each command must work or fail, as it is listed.
async fn check(bed: &Bed, level: Level, confinement: Confinement, work: &[&str], fail: &[&str]) {
    let cases = || work.iter().map(|it| (it, "yes")).chain(fail.iter().map(|it| (it, "no")));
    let script: String = cases().map(|(it, _)| format!("can '{it}' '{it}'\n")).collect();
    let expected: String = cases().map(|(it, works)| format!("{it}: {works}\n")).collect();
    assert_eq!(run(bed, level, confinement, &script).await, expected, "{level:?}");
}

#[tokio::test]
async fn the_home_folder_is_held_even_inside_a_writable_one() {
    for level in levels() {
        let bed = Bed::new();
        for file in [".ssh/id", ".netrc", ".bashrc", ".cargo/bin/tool"] {
            bed.write(&format!("../home/{file}"), "canary");
        }
        symlink(".ssh", bed.path("../home/keys")).unwrap();
        let work = ["cat ~/.bashrc", "mktemp", "mkdir ~/.cache/new", "touch ~/.cargo/registry/x"];
        let fail = [
            "cat ~/.ssh/id",
            "cat ~/keys/id",
            "cat ~/.netrc",
            "ln ~/.netrc stolen && cat stolen",
            "echo >> ~/.bashrc",
            "rm ~/.bashrc",
            "touch ~/new",
            "mkdir ~/.aws",
            "touch ~/.ssh/new",
            "mv ~ ~/../moved",
            "echo > ~/.cargo/bin/tool",
            "touch ~/.cargo/config.toml",
            "umount ~/.ssh",
        ];
        check(&bed, level, usual(&bed), &work, &fail).await;
    }
}

#[tokio::test]
async fn temporary_files_work_when_the_home_folder_is_among_them() {
    for level in levels() {
        let bed = Bed::new();
        fs::create_dir(bed.path("../tmp/home")).unwrap();
        bed.write("../tmp/home/.netrc", "canary").write("../tmp/state/journal", "canary");
        let confinement = Confinement {
            home: Some(bed.path("../tmp/home")),
            hidden: ["../tmp/home/.netrc", "../tmp/state"].map(|it| bed.path(it)).into(),
            ..usual(&bed)
        };
        let mut work = vec!["mktemp"];
        // A machine that runs bubblewrap allows the namespace that this needs.
        if levels().contains(&Level::Bubblewrap) {
            work.push("echo 1 > /tmp/$$-muleteer-test && cat /tmp/$$-muleteer-test && rm /tmp/$$-muleteer-test");
        }
        let fail = [
            "touch ../tmp/home/new",
            "touch ../tmp/state/new",
            "cat ../tmp/home/.netrc",
            "cat ../tmp/state/journal",
            "mv ../tmp/home ../tmp/moved",
            "umount ../tmp/state",
        ];
        check(&bed, level, confinement, &work, &fail).await;
    }
}

#[tokio::test]
async fn bubblewrap_holds_files_inside_the_project_without_upsetting_git() {
    for level in levels().into_iter().filter(|&level| level == Level::Bubblewrap) {
        let bed = Bed::new();
        bed.write(".env.test", "tracked").write(".claude/settings.json", "{}").commit();
        bed.write(".env", "canary").write("an app/.env.local", "canary");
        bed.write(".env.example", "example").write("own.swp", "");
        bed.write("../home/.config/git/ignore", "*.swp");
        let work = ["grep tracked .env.test", "grep example .env.example", "touch .claude/notes"];
        let fail = [
            "grep -r canary .",
            "echo > .env",
            "mv .env moved",
            "echo > .git/hooks/pre-commit",
            "git config core.pager evil",
            "mv .git old",
            "echo > .claude/settings.json",
            "mv .claude old",
        ];
        check(&bed, level, usual(&bed), &work, &fail).await;
        let status = run(&bed, level, usual(&bed), "git add -A && git status --short").await;
        assert_eq!(status, "A  .claude/notes\nA  .env.example\n");
        assert_eq!(bed.read(".env"), "canary");
        assert!(!bed.path(".muleteer").exists());
    }
}

#[tokio::test]
async fn a_forged_git_file_opens_no_other_repository() {
    for level in levels() {
        let bed = Bed::new();
        bed.git(&["init", "--quiet", "../home/other"]);
        bed.write(".git", "gitdir: ../home/other/.git\n");
        check(&bed, level, usual(&bed), &[], &["touch ~/other/.git/new"]).await;
    }
}

#[tokio::test]
async fn reading_can_be_limited_to_a_list() {
    for level in levels() {
        let bed = Bed::new();
        bed.write("own", "")
            .write("apart", "")
            .write("../home/diary", "")
            .write("../home/shared/notes", "");
        let readable = Some(vec![bed.path("../home/shared"), bed.path("own")]);
        let work = ["cat own ~/shared/notes /etc/passwd", "touch own", "mktemp"];
        let fail = ["cat apart", "cat ~/diary", "ls /var/lib", "touch ~/shared/new", "touch ~/new"];
        check(&bed, level, Confinement { readable, ..usual(&bed) }, &work, &fail).await;
    }
}

#[tokio::test]
async fn no_network_means_no_packet_of_any_kind() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
    let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
    udp.set_nonblocking(true).unwrap();
    let script = format!(
        "can tcp ': > /dev/tcp/127.0.0.1/{}'; can udp 'echo > /dev/udp/127.0.0.1/{}' > /dev/null",
        tcp.local_addr().unwrap().port(),
        udp.local_addr().unwrap().port()
    );
    for level in levels() {
        let bed = Bed::new();
        let offline = Confinement { network: false, ..usual(&bed) };
        assert_eq!(run(&bed, level, offline, &script).await, "tcp: no\n");
        assert!(udp.recv(&mut [0]).is_err());
        assert_eq!(run(&bed, level, usual(&bed), &script).await, "tcp: yes\n");
        crate::bed::eventually("the datagram", || udp.recv(&mut [0]).ok());
    }
}

#[tokio::test]
async fn a_sandbox_that_stops_working_runs_nothing() {
    for level in levels().into_iter().filter(|&level| level == Level::Bubblewrap) {
        let bed = Bed::new();
        let mut real = std::env::split_paths(PATH).map(|folder| folder.join("bwrap"));
        symlink(real.find(|path| path.exists()).unwrap(), bed.path("../home/bwrap")).unwrap();
        let sandbox = sandbox(level, bed.path("../home"));
        assert_eq!(sandbox.level(), level);
        fs::remove_file(bed.path("../home/bwrap")).unwrap();
        let started = Supervisor::start(sandbox, Some(usual(&bed)), Vec::new()).await;
        assert!(started.err().unwrap().to_string().contains("bwrap: No such file"));
    }
}
