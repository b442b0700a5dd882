"""Loops whose gates and agents are pods. start.sh runs this in its scratch folder, beside the cluster."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

SCRATCH = Path.cwd()
SHOP = SCRATCH / "shop"
MANUAL = (Path(__file__).parents[2] / "docs/workers.md").read_text()
# loopdeck has only the rights of the manual's Role.
DEVELOPER = {**os.environ, "KUBECONFIG": str(SCRATCH / "developer.conf")}
TASKS = [f"task-{number:02}" for number in range(20)]

AGENT = """
prompt=$(cat)
test "$LOGIN" = from-the-secret || exit 1
case $LOOPDECK_ROLE/$LOOPDECK_ROUND/$LOOPDECK_TASK in
review/1/*[05]) echo '{"verdict": "REQUEST_CHANGES", "findings": [{"severity": "CRITICAL", "title": "It is terse"}]}' ;;
review/*) echo '{"verdict": "APPROVE", "findings": []}' ;;
*)  hostname >> "$LOOPDECK_TASK.txt"
    case $LOOPDECK_TASK in *07 | slow*) echo "$prompt" | grep -q 'cut short' || { echo asleep; sleep 600; } ;; esac
esac
"""
VOLUME = f"""
apiVersion: v1
kind: PersistentVolume
metadata: {{name: cache}}
spec: {{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteMany], hostPath: {{path: {SCRATCH}/volume}}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: cache}}
spec: {{resources: {{requests: {{storage: 1Gi}}}}, accessModes: [ReadWriteMany], storageClassName: ""}}
"""


def run(*argv, stdin="", env=None, codes=(0,)):
    done = subprocess.run(argv, check=False, cwd=SHOP, env=env, input=stdin, capture_output=True, text=True)
    assert done.returncode in codes, f"{argv}: {done.stdout}{done.stderr}"
    return done.stdout


def kubectl(*args, stdin=""):
    return run("kubectl", "--namespace=loopdeck", *args, stdin=stdin)


def loopdeck(*args, codes=(0,)):
    return run(SCRATCH / "loopdeck", *args, env=DEVELOPER, codes=codes)


def show(id):
    return json.loads(loopdeck("show", id, "--json"))


def eventually(what, holds):
    deadline = time.monotonic() + 300
    while not (found := holds()):
        assert time.monotonic() < deadline, f"never happened: {what}\n{loopdeck('list')}"
        time.sleep(0.3)
    return found


def configure(keys="", image="localhost/worker:1", failures=3):
    (SHOP / "loopdeck.toml").write_text(f"""
        agent = "script"
        agents.script.command = ["sh", "./agent.sh"]
        gate = {{ worker = "pods", commands = ["hostname | grep ^loopdeck- && git diff --quiet"] }}
        roles = {{ implement.worker = "pods", review.worker = "pods", fix.worker = "pods" }}
        limits.max_parallel = 6
        loop.max_failures = {failures}
        merge.batch = 20
        [workers.pods]
        kind = "kubernetes"
        image = "{image}"
        context = "test"
        namespace = "loopdeck"
        secrets = ["login"]
        memory = "200Mi"
        max_parallel = 6
        {keys}
    """)


def pod_asleep(id):
    found = eventually(f"{id} at work", lambda: re.search(r"the pod is (\S+)\n.*\nasleep", loopdeck("log", id)))
    return found[1]


def nothing_is_left(what):
    eventually("no Job and no pod", lambda: not kubectl("get", "jobs,pods", "--output=name"))
    print(f"ok: {what}; no Job or pod is left", flush=True)


def twenty_tasks_land_though_a_pod_is_deleted():
    configure()
    assert "pods: answers, with git" in loopdeck("doctor")
    start = time.monotonic()
    for id in TASKS:
        loopdeck("add", id, "--id", id)
    pod = pod_asleep("task-07")
    assert show("task-07")["steps"][0]["host"] == "localhost"
    kubectl("delete", "pod", pod, "--wait=false")
    loopdeck("wait", "--timeout", "15m")
    seconds = time.monotonic() - start
    for id in TASKS:
        task = show(id)
        counts = [round["blocking"] for round in task["rounds"]]
        assert (counts, task["cautions"]) == ([1, 0] if id[-1] in "05" else [0], []), task
    assert "pods: its pod was deleted" in loopdeck("log", "task-07"), loopdeck("log", "task-07")
    loopdeck("approve", *TASKS)
    assert all((SHOP / f"{id}.txt").read_text().startswith("loopdeck-") for id in TASKS)
    assert (SHOP / "task-07.txt").read_text().startswith(pod), "its first edits came back"
    pods = sum(loopdeck("log", id).count("the pod is ") for id in TASKS)
    nothing_is_left(f"{len(TASKS)} tasks were ready in {seconds:.0f} s and landed, with {pods} pods, one deleted")


def an_evicted_or_killed_pod_fails_only_its_step():
    configure()
    for id in ["slow-evicted", "slow-forced"]:
        loopdeck("add", id, "--id", id)
    pod = pod_asleep("slow-evicted")
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
    kubectl("create", f"--raw=/api/v1/namespaces/loopdeck/pods/{pod}/eviction", "-f", "-", stdin=eviction)
    kubectl("delete", "pod", pod_asleep("slow-forced"), "--force", "--grace-period=0")
    loopdeck("wait", "slow-evicted", "slow-forced")
    assert "its pod was evicted" in loopdeck("log", "slow-evicted"), loopdeck("log", "slow-evicted")
    nothing_is_left("steps moved on from an evicted pod and from one deleted by force")


def a_bad_image_stops_the_task():
    configure(image="localhost/missing:1", failures=1)
    loopdeck("run", "Bad image", "--id", "bad", codes=(3,))
    assert show("bad")["reason"] == "worker" and "Image" in show("bad")["summary"], show("bad")
    nothing_is_left("a bad image stopped its task with the cause")


def a_kill_or_a_crash_leaves_no_job():
    configure("cpu = 1000")
    loopdeck("add", "Too large", "--id", "large")
    eventually("the wait", lambda: "Insufficient cpu" in loopdeck("log", "large"))
    assert show("large")["steps"][0]["waiting"]
    loopdeck("kill", "large")
    nothing_is_left("a step that waited for room was killed")
    configure()
    loopdeck("add", "slow", "--id", "slow")
    pod_asleep("slow")
    journal = (SHOP / ".git/loopdeck/tasks/slow/journal.jsonl").read_text()
    os.kill(int(re.findall(r'"launched":{"pid":(\d+)', journal)[-1]), signal.SIGKILL)
    nothing_is_left("a runner was killed with SIGKILL")


def a_volume_keeps_the_cache():
    kubectl("apply", "-f", "-", stdin=VOLUME)
    configure('volume = "cache"')
    loopdeck("run", "Cached", "--id", "cached")
    assert len(list(SCRATCH.glob("volume/*/workdirs/.idle/*"))) == 3
    nothing_is_left("a volume kept the cache")


SHOP.mkdir()
(SHOP / "agent.sh").write_text(AGENT)
(SCRATCH / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
run("sh", "-ec", "git init -qb main; git add .; git commit -qm Start")
kubectl("apply", "-f", "-", stdin=MANUAL.split("```yaml\n")[1].split("```")[0])
kubectl("create", "rolebinding", "developer", "--role=loopdeck", "--user=developer")
kubectl("create", "secret", "generic", "login", "--from-literal=LOGIN=from-the-secret")
twenty_tasks_land_though_a_pod_is_deleted()
an_evicted_or_killed_pod_fails_only_its_step()
a_bad_image_stops_the_task()
a_kill_or_a_crash_leaves_no_job()
a_volume_keeps_the_cache()
