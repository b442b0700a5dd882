//! Workers behind a real sshd, on two hosts in network namespaces. It takes root.

use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::harness::*;
use crate::{install, put_script};

const HOSTS: [&str; 2] = ["ash", "elm"];

/// ssh runs in a third namespace, which has a link to each host, so this machine's own network is
/// never touched.
struct Farm {
    project: Project,
    name: String,
    servers: Vec<Child>,
}

fn as_root(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    Ran::from(output).exits(0).out
}

impl Farm {
    fn new(keys: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "loopdeck-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::SeqCst)
        );
        let mut farm = Self {
            project: Project::new(),
            name: name.clone(),
            servers: Vec::new(),
        };
        let (project, root) = (&farm.project, farm.project.root.display().to_string());
        install(project, LOOPDECK.into());
        project.sh("for key in user host; do ssh-keygen -q -t ed25519 -N '' -f $T/$key-key; done");
        as_root(&format!("ip netns add {name}; mkdir -p /run/sshd"));
        let mut config =
            format!("IdentityFile {root}/user-key\nUserKnownHostsFile {root}/known-hosts\n");
        project.sh("echo \"* $(cat $T/host-key.pub)\" > $T/known-hosts");
        for (number, host) in HOSTS.into_iter().enumerate() {
            let (here, there) = (
                format!("192.0.2.{}", 4 * number + 1),
                format!("192.0.2.{}", 4 * number + 2),
            );
            as_root(&format!(
                "ip netns add {name}-{host}; mkdir {root}/{host}
                 ip -n {name} link add {host} type veth peer name eth0 netns {name}-{host}
                 ip -n {name} addr add {here}/30 dev {host}; ip -n {name} link set {host} up
                 ip -n {name}-{host} addr add {there}/30 dev eth0; ip -n {name}-{host} link set eth0 up"
            ));
            config += &format!("Host {host}\nHostName {there}\n");
            project.put(
                format!("{host}.conf"),
                &format!("ListenAddress {there}\nHostKey {root}/host-key\nAuthorizedKeysFile {root}/user-key.pub\nStrictModes no\nPidFile none\nSetEnv HOME={root}/{host} PATH={root}/bin PLACE={host} T={root}\n"),
            );
            let mut sshd = Command::new("ip");
            sshd.args([
                "netns",
                "exec",
                &format!("{name}-{host}"),
                "/usr/sbin/sshd",
                "-D",
            ]);
            sshd.args([
                "-f",
                &format!("{root}/{host}.conf"),
                "-E",
                &format!("{root}/{host}.log"),
            ]);
            farm.servers
                .push(sshd.stdin(Stdio::null()).spawn().unwrap());
            eventually("sshd", || {
                project.get(format!("{host}.log")).contains("listening")
            });
        }
        project.put("ssh.conf", &config);
        let [ip, ssh] = ["ip", "ssh"].map(|name| which::which(name).unwrap());
        put_script(
            project,
            "bin/ssh",
            &format!("exec {ip:?} netns exec {name} {ssh:?} -F {root}/ssh.conf \"$@\""),
        );
        project.config(&format!(
            "{keys}\n[workers.farm]\nkind = 'ssh'\nhosts = {}",
            json!(HOSTS)
        ));
        farm
    }

    fn set_link(&self, host: &str, state: &str) {
        as_root(&format!("ip -n {}-{host} link set eth0 {state}", self.name));
    }

    /// The names of the processes on a host, but for sshd's own.
    fn processes_on(&self, host: &str) -> String {
        let list = format!(
            "for pid in $(ip netns pids {}-{host}); do cat /proc/$pid/comm || true; done",
            self.name
        );
        as_root(&format!("{list} | grep -v ^sshd || true"))
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        self.project.loopdeck(&["kill", "--all"]);
        for ending in ["", "-ash", "-elm"] {
            let name = format!("{}{ending}", self.name);
            as_root(&format!(
                "ip netns pids {name} | xargs -r kill -9 || true; ip netns del {name} || true"
            ));
        }
        self.servers.iter_mut().for_each(|sshd| drop(sshd.wait()));
    }
}

const EVERYTHING: &str = "gate = { worker = 'farm', commands = ['test -n \"$PLACE\"'] }
roles = { implement.worker = 'farm', review.worker = 'farm', fix.worker = 'farm' }";

#[test]
#[ignore = "run by .ci/real-tools"]
fn loops_spread_over_both_hosts_on_one_connection_each() {
    let farm = Farm::new(EVERYTHING);
    let project = &farm.project;
    let said = project.ok(&["doctor"]);
    HOSTS
        .iter()
        .for_each(|host| assert_says(&said, &format!("farm ({host}): answers")));
    project.script(
        "implement",
        "hold $LOOPDECK_TASK; echo $PLACE > $LOOPDECK_TASK.txt",
    );
    project.script("fix", "echo mended >> $LOOPDECK_TASK.txt");
    project.reviews(&[&[0]]);
    let ids = ["a", "b", "c", "d"];
    for id in ids {
        project.ok(&["add", id, "--id", id]);
        project.held(id);
    }
    eventually("the host", || {
        project.show("b")["steps"][0]["host"] == "elm"
    });
    ids.iter().for_each(|id| project.release(id));
    for id in ids {
        assert_eq!(counts(&project.settles(id, "ready")), json!([1, 0]));
    }
    project.ok(&[&["approve"], &ids[..]].concat());
    assert_eq!(
        project.sh("cat ?.txt | grep -v mended"),
        "ash\nelm\nash\nelm"
    );
    for host in HOSTS {
        assert_eq!(
            project
                .get(format!("{host}.log"))
                .matches("Accepted publickey")
                .count(),
            1
        );
        eventually("no process", || farm.processes_on(host).is_empty());
    }
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn cutting_a_link_moves_the_step_and_leaves_no_process() {
    let farm = Farm::new(EVERYTHING);
    let project = &farm.project;
    // It prints until every buffer on the way is full.
    let first = "setsid sleep 600 & (hold first; yes | head -c 20000000) & wait";
    project.script(
        "implement",
        &format!("echo $PLACE > work.txt; [ $PLACE = elm ] || {{ {first}; }}"),
    );
    project.ok(&["add", "one"]);
    project.held("first");
    assert_says(&farm.processes_on("ash"), "sleep");
    farm.set_link("ash", "down");
    project.release("first");
    let task = project.settles("one", "ready");
    assert_eq!(farm.processes_on("ash"), "");
    assert_eq!((counts(&task), &task["cautions"]), (json!([0]), &json!([])));
    assert_eq!(project.git(&["show", "loopdeck/one:work.txt"]), "elm");
    assert_says(&project.ok(&["log", "one"]), "farm (ash): ");
    let kept =
        project.sh("git -C $T/ash/.local/share/loopdeck/worker/*/repository.git for-each-ref");
    assert_says(&kept, "refs/loopdeck/one/unsent-");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_host_that_is_down_is_passed_over_and_two_stop_the_task() {
    let mut farm = Farm::new(&format!("{EVERYTHING}\nloop.max_failures = 1"));
    farm.servers[0].kill().unwrap();
    farm.servers[0].wait().unwrap();
    farm.project.run("one", "ready");
    let log = farm.project.ok(&["log", "one"]);
    assert_eq!(log.matches("farm (ash): ").count(), 1, "{log}");
    as_root(&format!("ip netns pids {}-elm | xargs kill -9", farm.name));
    let task = farm.project.run("two", "attention worker");
    let summary = task["summary"].as_str().unwrap();
    assert_eq!(
        summary.matches("Connection refused").count(),
        2,
        "{summary}"
    );
    assert_eq!(farm.project.calls("two"), "");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_full_disk_is_no_red_gate() {
    let farm =
        Farm::new("gate = { worker = 'farm', commands = ['head -c 30000000 /dev/zero > built'] }");
    let (project, sshd) = (&farm.project, farm.servers[0].id());
    // In that host's own mount namespace.
    let home = project.root.join("ash");
    as_root(&format!(
        "nsenter -m -t {sshd} mount -t tmpfs -o size=16m tmpfs {home:?}"
    ));
    let task = project.run("one", "ready");
    assert_eq!(
        (project.calls("one"), &task["cautions"]),
        ("implement review".into(), &json!([]))
    );
    let log = project.ok(&["log", "one"]);
    assert!(
        log.contains("farm (ash): the disk that holds") && log.contains("gate on farm (elm)"),
        "{log}"
    );
}
