//! A Job for one step, through the user's own kubectl. The cluster queues and places it.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail};
use serde_json::{Value, json};

use crate::process::{self, Cancel};
use crate::task::Worker;
use crate::text::{one_line, truncate};

const KUBECTL_LIMIT: Duration = Duration::from_secs(60);
/// A Job's deadline counts its time in the queue too.
const LONGEST_QUEUE: Duration = Duration::from_secs(12 * 3600);
/// For a Job that this machine does not live to delete.
const SECONDS_KEPT: u32 = 60;
const CACHE: &str = "/loopdeck-cache";
const LABEL: &str = "loopdeck/step";

/// A pod that waits for one of these reasons will not start by waiting longer.
const HOPELESS: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

#[derive(Debug, PartialEq, Eq)]
pub enum State {
    /// With the cluster's reason, if it gives one.
    Waiting(String),
    Running {
        pod: String,
        node: String,
    },
    Ended(String),
}

pub struct Job {
    name: String,
    kubectl: Vec<String>,
    /// Deletes the Job once its stdin closes, which this process's death does too.
    sweeper: Child,
}

impl Job {
    pub fn create(worker: &Worker, task: &str, limit: Duration) -> Result<Self> {
        let name = format!("loopdeck-{:012x}", RandomState::new().hash_one(task) >> 16);
        let mut kubectl = vec!["kubectl".to_owned()];
        kubectl.extend(worker.context.iter().map(|it| format!("--context={it}")));
        kubectl.extend(
            worker
                .namespace
                .iter()
                .map(|it| format!("--namespace={it}")),
        );
        let mut sweeper = Command::new("/bin/sh");
        sweeper
            .args(["-c", r#"read -r _; exec "$@""#, "sh"])
            .args(&kubectl);
        sweeper.args(["delete", "job", &name, "--ignore-not-found", "--wait=false"]);
        sweeper
            .arg("--request-timeout=20s")
            .current_dir("/")
            .process_group(0);
        sweeper
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let job = Self {
            sweeper: sweeper.spawn().wrap_err("cannot start sh")?,
            name,
            kubectl,
        };
        let manifest = manifest(worker, &job.name, task, limit).to_string();
        // Never cancelled, or the Job could come into being after its deletion.
        let args = ["create", "--validate=false", "-f", "-"];
        job.ask(&args, &manifest, &Cancel::never())?;
        Ok(job)
    }

    pub fn state(&self, cancel: &Cancel) -> Result<State> {
        let own = format!("--selector={LABEL}={}", self.name);
        let said = self.ask(&["get", "jobs,pods", &own, "--output=json"], "", cancel)?;
        Ok(state_of(&serde_json::from_slice(&said)?))
    }

    pub fn attach(&self, pod: &str) -> Command {
        let mut kubectl = Command::new(&self.kubectl[0]);
        kubectl.args(&self.kubectl[1..]);
        kubectl.args(["attach", "--stdin", "--quiet", "--container=step", pod]);
        kubectl
    }

    fn ask(&self, args: &[&str], stdin: &str, cancel: &Cancel) -> Result<Vec<u8>> {
        let words = self.kubectl.iter().map(String::as_str);
        let mut job = process::Job::new(words.chain(args.iter().copied()), "/", KUBECTL_LIMIT);
        job.stdin = stdin.into();
        let ran = process::capture(job, cancel)?;
        if !ran.exit.success() {
            let said = String::from_utf8_lossy(&ran.stderr);
            let last = said.lines().rfind(|line| !line.trim().is_empty());
            let words = last.map(|line| format!(": {}", truncate(&one_line(line), 400)));
            bail!("kubectl {}{}", ran.exit, words.unwrap_or_default());
        }
        Ok(ran.stdout)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        let _ = self.sweeper.wait();
    }
}

fn manifest(worker: &Worker, name: &str, task: &str, limit: Duration) -> Value {
    let secrets = worker.secrets.iter();
    let mut container = json!({
        "name": "step",
        "image": worker.image,
        "command": ["loopdeck", "worker"],
        // The worker's stdin then closes when this machine goes.
        "stdin": true,
        "stdinOnce": true,
        "envFrom": Vec::from_iter(secrets.map(|it| json!({"secretRef": {"name": it}}))),
        "securityContext": {"allowPrivilegeEscalation": false},
    });
    if let Some(cpu) = &worker.cpu {
        container["resources"]["requests"]["cpu"] = json!(cpu);
    }
    if let Some(memory) = &worker.memory {
        container["resources"]["requests"]["memory"] = json!(memory);
        container["resources"]["limits"]["memory"] = json!(memory);
    }
    let mut pod = json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 10,
    });
    if let Some(claim) = &worker.volume {
        container["args"] = json!(["--cache", CACHE]);
        container["volumeMounts"] = json!([{"name": "cache", "mountPath": CACHE}]);
        pod["volumes"] = json!([{"name": "cache", "persistentVolumeClaim": {"claimName": claim}}]);
    }
    pod["containers"] = json!([container]);
    let labels = json!({"app.kubernetes.io/name": "loopdeck", LABEL: name});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels, "annotations": {"loopdeck/task": task}},
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": limit.saturating_add(LONGEST_QUEUE).as_secs().min(1 << 30),
            "ttlSecondsAfterFinished": SECONDS_KEPT,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// `list` holds the Job and its pod.
fn state_of(list: &Value) -> State {
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
    let of_kind = |kind: &str| each(&list["items"]).find(|it| it["kind"] == kind);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let why = |of: &Value| {
        let parts = [text(&of["reason"]), text(&of["message"])].into_iter();
        let parts = Vec::from_iter(parts.filter(|it| !it.is_empty()));
        truncate(&one_line(&parts.join(": ")), 300)
    };
    let condition = |of: &Value, kind: &str, status: &str| {
        each(&of["status"]["conditions"]).find(|it| it["type"] == kind && it["status"] == status)
    };
    let Some(job) = of_kind("Job") else {
        return State::Ended("its Job was deleted".into());
    };
    let Some(pod) = of_kind("Pod") else {
        let has_begun = ["failed", "succeeded"]
            .iter()
            .any(|it| job["status"][it] == 1);
        return match has_begun || condition(&job, "Failed", "True").is_some() {
            true => State::Ended("its pod was deleted".into()),
            false => State::Waiting(String::new()),
        };
    };
    let (status, container) = (
        &pod["status"],
        &pod["status"]["containerStatuses"][0]["state"],
    );
    let disrupted = condition(&pod, "DisruptionTarget", "True");
    match () {
        () if let Some(it) = disrupted => {
            State::Ended(format!("its pod was evicted: {}", why(&it)))
        }
        () if pod["metadata"]["deletionTimestamp"].is_string() => {
            State::Ended("its pod was deleted".into())
        }
        () if status["phase"] == "Failed" && status["reason"].is_string() => {
            State::Ended(format!("its pod failed: {}", why(status)))
        }
        () if container["terminated"].is_object() => {
            let (ended, code) = (
                &container["terminated"],
                &container["terminated"]["exitCode"],
            );
            State::Ended(format!("its pod ended with code {code}: {}", why(ended)))
        }
        () if HOPELESS
            .iter()
            .any(|it| container["waiting"]["reason"] == *it) =>
        {
            State::Ended(format!(
                "its pod cannot start: {}",
                why(&container["waiting"])
            ))
        }
        () if container["running"].is_object() => State::Running {
            pod: text(&pod["metadata"]["name"]),
            node: text(&pod["spec"]["nodeName"]),
        },
        () => State::Waiting(why(
            &condition(&pod, "PodScheduled", "False").unwrap_or_default()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_waits_runs_or_says_why_it_never_will() {
        let state = |status: Value| {
            let pod = json!({"kind": "Pod", "metadata": {"name": "p"}, "spec": {"nodeName": "n"}, "status": status});
            state_of(&json!({"items": [{"kind": "Job"}, pod]}))
        };
        let container = |it: Value| state(json!({"containerStatuses": [{"state": it}]}));
        let full = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"});
        let waiting = State::Waiting("Unschedulable: Insufficient cpu".into());
        assert_eq!(state(json!({"conditions": [full]})), waiting);
        let (pod, node) = ("p".into(), "n".into());
        assert_eq!(
            container(json!({"running": {}})),
            State::Running { pod, node }
        );
        let starting = container(json!({"waiting": {"reason": "ContainerCreating"}}));
        assert_eq!(starting, State::Waiting(String::new()));
        for (ended, words) in [
            (
                container(json!({"waiting": {"reason": "ErrImagePull"}})),
                "cannot start: ErrImagePull",
            ),
            (
                container(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})),
                "ended with code 137: OOMKilled",
            ),
            (
                state(json!({"phase": "Failed", "reason": "Evicted"})),
                "failed: Evicted",
            ),
        ] {
            assert_eq!(ended, State::Ended(format!("its pod {words}")));
        }
        assert_eq!(
            state_of(&json!({"items": []})),
            State::Ended("its Job was deleted".into())
        );
    }
}
