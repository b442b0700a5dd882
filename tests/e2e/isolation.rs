//! Commands in a workdir find the task's code, and spoil nothing of the user's. Files stand in for
//! what pip and npm install; `tests/real_agents/projects.rs` has the real tools.

use crate::harness::*;
use crate::surviving::{HOLD, kill_runner};

const SITE: &str = "lib/python3.12/site-packages";
/// Reads the project's module through a venv's pointer, as Python would.
const IMPORT: &str = r#"grep -q good "$(cat $venv/lib/*/site-packages/shop.pth)/shop.py""#;

/// The task breaks what the user's checkout has whole, so the gate must be red.
#[track_caller]
fn assert_finds_the_tasks_code(project: &Project, config: &str, gate: &str, file: &str) {
    project.put("gate.sh", gate);
    project.config(&format!(
        "gate.commands = ['. $T/gate.sh']\nloop.max_failures = 1\n{config}"
    ));
    project.script("implement", &format!("echo bad > {file}"));
    project.run("bad", "attention gate");
    project.script("implement", &format!("echo very good > {file}"));
    assert_eq!(
        lines(&project.run("good", "ready"), "cautions"),
        "",
        "{config}"
    );
    assert_eq!(
        project.git(&["diff", "--name-only", "main", "loopdeck/good"]),
        file
    );
}

fn with_venv() -> Project {
    let project = Project::new();
    project.commit(".gitignore", ".venv/\n");
    project.commit("src/shop.py", "good\n");
    let repo = project.repo.display();
    project.write(".venv/pyvenv.cfg", "home = /usr/bin\n");
    project.write(".venv/bin/activate", &format!("VIRTUAL_ENV={repo}/.venv\n"));
    project.write(&format!(".venv/{SITE}/shop.pth"), &format!("{repo}/src\n"));
    project
}

#[test]
fn an_editable_install_leads_into_the_workdir_whether_active_copied_or_linked() {
    let install = "echo $PWD/src > $venv/lib/python3.12/site-packages/shop.pth";
    for (config, venv) in [
        (String::new(), "$VIRTUAL_ENV"),
        (
            format!("worktree.setup = ['venv=$VIRTUAL_ENV; {install}']"),
            "$VIRTUAL_ENV",
        ),
        ("worktree.copy = ['.venv']".to_owned(), ".venv"),
        (
            "worktree.setup = ['cp -R $T/shop/.venv .']".to_owned(),
            ".venv",
        ),
        (
            "worktree.setup = ['ln -s $T/shop/.venv .']".to_owned(),
            ".venv",
        ),
        (
            format!("worktree.setup = ['ln -s $T/shop/.venv .; venv=.venv; {install}']"),
            ".venv",
        ),
    ] {
        let mut project = with_venv();
        project
            .env
            .push(("VIRTUAL_ENV", project.repo.join(".venv")));
        assert_finds_the_tasks_code(
            &project,
            &config,
            &format!("venv={venv}; {IMPORT}"),
            "src/shop.py",
        );
        let users = project.read(&format!(".venv/{SITE}/shop.pth"));
        assert_eq!(users, format!("{}/src\n", project.repo.display()));
    }
}

#[test]
fn search_paths_into_the_checkout_lead_into_the_workdir() {
    let mut project = with_venv();
    project.env.push(("PYTHONPATH", project.repo.join("src")));
    assert_finds_the_tasks_code(
        &project,
        "",
        "grep -q good $PYTHONPATH/shop.py",
        "src/shop.py",
    );
}

#[test]
fn a_workspaces_packages_are_the_workdirs_and_its_dependencies_stay_usable() {
    // As Node looks: in each folder upwards.
    let gate = r#"find() { d=$PWD; until [ -e "$d/node_modules/$1" ] || [ $d = / ]; do d=$(dirname $d); done; echo "$d/node_modules/$1"; }
                  grep -q good $(find @shop/core)/index.js && [ -e $(find left-pad)/index.js ]"#;
    for config in [
        "worktree.root = '.worktrees'",
        "worktree.copy = ['node_modules']",
        "worktree.setup = ['ln -s $T/shop/node_modules .']",
        "worktree.setup = ['mkdir node_modules; ln -s $T/shop/node_modules/* node_modules']",
    ] {
        let project = Project::new();
        project.commit(".gitignore", "node_modules/\n.worktrees\n");
        project.commit("packages/core/index.js", "good\n");
        project.write("node_modules/left-pad/index.js", "");
        project.sh("mkdir node_modules/@shop; ln -s ../../packages/core node_modules/@shop");
        assert_finds_the_tasks_code(&project, config, gate, "packages/core/index.js");
        assert_eq!(
            project.sh("readlink node_modules/@shop/core"),
            "../../packages/core"
        );
    }
}

#[test]
fn each_workdir_has_a_cargo_target_of_its_own() {
    for way in ["variable", "config", "link"] {
        let mut project = Project::new();
        project.commit("Cargo.toml", "");
        project.sh("mkdir $T/shared");
        let mut config =
            "gate.commands = ['t=${CARGO_TARGET_DIR:-target}; mkdir -p $t; touch $t/out']\n"
                .to_owned();
        match way {
            "variable" => project
                .env
                .push(("CARGO_TARGET_DIR", project.root.join("shared"))),
            "config" => project.put("home/.cargo/config.toml", "build.target-dir = '../shared'"),
            _ => config += "worktree.setup = ['ln -s $T/shared target']",
        }
        project.config(&config);
        let build = "echo ${CARGO_TARGET_DIR:-$PWD/target} > $T/target; touch new";
        project.script("implement", build);
        assert_eq!(lines(&project.run("t", "ready"), "cautions"), "");
        assert_eq!(
            project.get("target").trim(),
            project.worktree("t").join("target").to_str().unwrap()
        );
        assert_eq!(project.sh("ls $T/shared"), "", "{way}");
    }
}

#[test]
fn what_cannot_be_pointed_inside_is_a_caution() {
    for (config, cause) in [
        (
            "gate.commands = ['ln -s $T/shop/.venv .']",
            ".venv leads into your checkout",
        ),
        (
            "worktree.setup = ['ln -s $T/shop/src lib']",
            "lib leads into your checkout",
        ),
        ("", "shop-1 is installed from it"),
    ] {
        let mut project = with_venv();
        if config.is_empty() {
            let origin = format!(
                r#"{{"url": "file://{}", "dir_info": {{}}}}"#,
                project.repo.display()
            );
            project.write(
                &format!(".venv/{SITE}/shop-1.dist-info/direct_url.json"),
                &origin,
            );
            project
                .env
                .push(("VIRTUAL_ENV", project.repo.join(".venv")));
        }
        project.config(config);
        assert_says(&lines(&project.run("t", "ready"), "cautions"), cause);
    }
}

const INSTALL_HOOKS: &str = r#"h=$(git rev-parse --git-common-dir)/hooks; echo "exec $PWD/x" > $h/pre-commit
    touch $h/pre-push; git config core.hooksPath .husky/_"#;

#[test]
fn setup_leaves_the_shared_hooks_as_they_were_also_when_several_overlap_or_one_is_killed() {
    let project = Project::new();
    project.hook("pre-commit", "true");
    project.put(
        "setup.sh",
        &format!("{HOLD}{INSTALL_HOOKS}; once $LOOPDECK_TASK"),
    );
    project.config("worktree.setup = ['. $T/setup.sh']");
    for id in ["a", "b"] {
        project.ok(&["add", id]);
        project.held(id);
    }
    let notices = ["a", "b"].map(|id| {
        project.release(id);
        lines(&project.settles(id, "ready"), "notices")
    });
    // The user may have made the change that names no workdir, and is told once where it is.
    let copies = notices[0].trim().rsplit(' ').next().unwrap();
    assert_says(&project.get(format!("{copies}/config")), ".husky/_");
    assert_eq!((notices[0].lines().count(), &*notices[1]), (1, ""));
    assert_eq!(project.read(".git/hooks/pre-commit"), "#!/bin/sh\ntrue\n");
    assert!(!project.read(".git/config").contains("husky"));
    assert!(!project.repo.join(".git/hooks/pre-push").exists());
    project.ok(&["add", "killed"]);
    project.held("killed");
    kill_runner(&project, "killed");
    assert_eq!(project.state("killed"), "interrupted");
    assert_eq!(project.read(".git/hooks/pre-commit"), "#!/bin/sh\ntrue\n");
}

#[test]
fn a_stash_or_hook_that_changes_under_a_maker_is_kept_and_not_written_back() {
    for is_killed in [false, true] {
        let project = Project::new();
        project.hook("pre-commit", "echo mine");
        project.sh("echo draft >> README.md; git stash -q");
        project.script(
            "implement",
            "touch new; [ $N = 2 ] || { git stash drop; rm $(git rev-parse --git-path hooks)/pre-commit; hold maker; }",
        );
        project.ok(&["add", "t"]);
        project.held("maker");
        if is_killed {
            kill_runner(&project, "t");
            project.ok(&["resume", "t"]);
        }
        project.release("maker");
        let task = project.settles("t", "ready");
        let (notices, caution) = (lines(&task, "notices"), lines(&task, "cautions"));
        assert_eq!(project.git(&["stash", "list"]), "");
        project.sh(notices
            .split('`')
            .find(|it| it.starts_with("git stash"))
            .unwrap());
        assert_eq!(project.read("README.md"), "# shop\ndraft\n");
        let copies = caution.trim().rsplit(' ').next().unwrap();
        assert_says(&project.get(format!("{copies}/pre-commit")), "echo mine");
        assert!(!project.repo.join(".git/hooks/pre-commit").exists());
    }
}

#[test]
fn setup_never_takes_back_an_edit_to_a_linked_folder_of_hooks() {
    let project = Project::new();
    project.commit("hooks/pre-push", "true\n");
    project.sh("rm -r .git/hooks; ln -s ../hooks .git/hooks");
    project.put("setup.sh", &format!("{HOLD}once setup"));
    project.config("worktree.setup = ['. $T/setup.sh']");
    project.ok(&["add", "t"]);
    project.held("setup");
    project.write("hooks/pre-push", "my draft\n");
    project.release("setup");
    project.settles("t", "ready");
    assert_eq!(project.read("hooks/pre-push"), "my draft\n");
}

#[test]
fn a_package_that_only_an_agent_installed_is_named_to_the_fixer() {
    let mut project = with_venv();
    project
        .env
        .push(("VIRTUAL_ENV", project.repo.join(".venv")));
    let package = format!("$VIRTUAL_ENV/{SITE}/six-1.dist-info");
    project.config(&format!(
        "gate.commands = ['[ ! -e uses ] || [ -d {package} ]']"
    ));
    project.script("implement", &format!("mkdir {package}; touch uses"));
    project.script("fix", "mv uses does-without");
    project.run("t", "ready");
    assert_says(
        &project.prompt("t", "fix", 1),
        "- six-1, installed with pip\n",
    );
}
