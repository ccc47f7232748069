"""Runs real jobs of harbor-dsh-evolution in the working directory, and writes what its gate says of pairs of them to verdicts.json."""

import asyncio
import json
import platform
import shutil
import stat
from pathlib import Path
from unittest import mock

import yaml
from harbor.job import Job
from harbor.models.job.config import JobConfig
from harbor_dsh_evolution.candidate import snapshot_candidate
from harbor_dsh_evolution.candidate_materialization import materialize_candidate_dataset
from harbor_dsh_evolution.dataset import snapshot_dataset
from harbor_dsh_evolution.initialize import initialize_project
from harbor_dsh_evolution.plugin import EvolutionPlugin
from harbor_dsh_evolution.promotion import compare_jobs
from harbor_dsh_evolution.quick import initialize_quick_diagnostic

ROOT = Path.cwd()
STACK = Path(".harbor/evaluation-stack.yml")
POLICY = Path("policies/promotion.json")

# The answer is "QUALITY ERRORS", where either may be "-" to abstain.
EVALUATOR = """
def build_input(context):
    return {"schema_version": 2, "protocol": "evaluation-input/v2", "answer": open("/app/answer").read().split()[:2]}

def evaluate(payload):
    scores = [None if word == "-" else float(word) for word in payload["answer"]]
    criteria = [{"id": name, "status": "insufficient-evidence" if score is None else "scored", "score": score,
                 "reason": f"The answer has {name} {score}.", "recommendation": "Answer better.", "evidence_refs": ["answer"]}
                for name, score in zip(["quality", "errors"], scores)]
    scored = [score for score in scores if score is not None]
    return {"schema_version": 2, "protocol": "evaluation-result/v2", "criteria": criteria,
            "aggregate": {"metric_id": "reward", "value": sum(scored) / len(scored),
                          "scored_criteria": len(scored), "total_criteria": 2, "coverage": len(scored) / 2}}
"""


def edit(path, change):
    """Changes a JSON or YAML file. JSON is written, which is YAML too."""
    value = yaml.safe_load(path.read_text()) if path.suffix == ".yml" else json.loads(path.read_text())
    change(value)
    path.chmod(path.stat().st_mode | stat.S_IWUSR)
    path.write_text(yaml.safe_dump(value) if path.suffix == ".yml" else json.dumps(value))


def dataset(version, names="ab"):
    source = ROOT / f"source-{version}"
    for name in names:
        task = source / name
        shutil.copytree(ROOT / "template/dataset/wiring-check", task)
        (task / "task.toml").write_text(f'schema_version = "1.4"\n[task]\nname = "bench/{name}"\nversion = "1.0.0"\n')
        (task / "instruction.md").write_text(name)
    snapshot_dataset(source, dataset_id="bench", version=version)
    return source


def materialize(source, name):
    materialize_candidate_dataset(project_root=ROOT, dataset_path=source, stack_path=STACK, output_path=ROOT / name / "tasks")
    return ROOT / name / "tasks"


def project():
    initialize_quick_diagnostic(project_root=ROOT, query="q", rubric="r", workspace_subdir="template")
    source = dataset("1.0.0")
    initialize_project(
        project_root=ROOT, dataset_path=source, stack_id="stack", stack_version="1.0.0", dataset_id="bench", dataset_version="1.0.0",
        contract_id="answers", contract_version="1.0.0", primary_metric="reward", primary_direction="maximize",
        judge_provider="deterministic", judge_model="script", judge_version="1.0.0",
        policy_id="p", policy_version="1.0.0", min_improvement=0.05,
    )  # fmt: skip
    Path("evaluators/default/evaluator.py").write_text(EVALUATOR)
    edit(Path("evaluators/default/evaluator.json"), lambda e: e.update(
        criteria=[{"id": name, "label": name, "values": [0, 0.5, 1], "required": name == "quality"} for name in ("quality", "errors")],
        aggregate={"metric_id": "reward", "method": "mean", "minimum_coverage": 0.5},
    ))  # fmt: skip
    edit(STACK, lambda s: s["evaluation_contract"]["metrics"].append({"id": "errors", "label": "Errors", "direction": "minimize"}))
    accepted = {"strategy": "allow-unrestricted-host", "host_risk_accepted": True, "acceptance_rationale": "The tasks are this test's own."}
    edit(POLICY, lambda p: p.update(execution_environment=accepted))
    return materialize(source, "v1"), materialize(dataset("2.0.0"), "v2"), materialize(dataset("5.0.0", "abcde"), "five")


async def run(name, answer, tasks, *, version=None, product="solver", model="small", mode="promotion-eligible", **settings):
    version = version or name
    candidate = ROOT / "candidates" / name
    shutil.copytree(ROOT / "template/candidates/diagnostic", candidate)
    (candidate / "prompt.txt").write_text(version)
    snapshot_candidate(candidate, candidate_id=product, version="1.0.0")
    job = await Job.create(JobConfig.model_validate({
        "job_name": name, "jobs_dir": "jobs", "quiet": True, "datasets": [{"path": tasks}],
        "environment": {"import_path": "scripted:Environment"}, "agents": [{"import_path": "scripted:Agent", "kwargs": {"answer": answer}}],
        **settings,
    }))  # fmt: skip
    plugin = EvolutionPlugin(
        candidate_manifest=str(candidate / "candidate-manifest.json"), stack_path=str(STACK), project_root=str(ROOT),
        mode=mode, policy_path=str(POLICY),
        candidate_model_provider="acme", candidate_model=model, candidate_model_transport="direct", candidate_model_protocol="chat",
    )  # fmt: skip
    await plugin.on_job_start(job)
    await plugin.on_job_end(await job.run())


def altered(name, change):
    shutil.copytree("jobs/better", f"jobs/{name}")
    change(Path("jobs", name))


async def jobs():
    v1, v2, five = project()
    await run("base", "0.5 0", v1)
    await run("better", "1 0", v1)
    await run("sloppy", "1 0.5", v1)
    await run("two-tenths", dict.fromkeys("abcde", "0 0") | dict.fromkeys("ab", "1 0"), five)
    await run("three-tenths", dict.fromkeys("abcde", "0 0") | dict.fromkeys("abc", "1 0"), five)
    await run("worse", "0 0", v1)
    await run("abstains", "0.5 -", v1)
    await run("unscored", "- 0", v1)
    await run("crashes", "1 0 crash", v1)
    await run("unchanged", "1 0", v1, version="base")
    await run("product", "1 0", v1, product="other")
    await run("model", "1 0", v1, model="large")
    await run("diagnostic", "1 0", v1, mode="diagnostic")
    await run("dataset", "1 0", v2)
    await run("repeats", "1 0", v1, n_attempts=2)
    await run("patient", "1 0", v1, agent_timeout_multiplier=10)
    with mock.patch.object(platform, "release", return_value="another"):
        await run("host", "1 0", v1)
    edit(STACK, lambda s: s["judge"].update(model="lenient"))
    await run("judge", "1 0", v1)
    edit(STACK, lambda s: s["judge"].update(model="script"))
    edit(STACK, lambda s: s["components"]["rubric"].update(version="2.0.0"))
    await run("rubric", "1 0", v1)
    edit(STACK, lambda s: s["components"]["rubric"].update(version="1.0.0"))
    edit(STACK, lambda s: s["evaluation_contract"].update(groups=[{"id": "hard"}]))
    await run("contract", "1 0", v1)

    altered("edited-result", lambda job: edit(next(job.glob("a__*/result.json")), lambda r: r.update(task_checksum="0")))
    altered("edited-context", lambda job: edit(job / "evaluation-context.json", lambda c: c["candidate"].update(version="9")))
    altered("edited-seal", lambda job: edit(job / "job-bundle-manifest.json", lambda s: s["artifacts"].pop()))
    altered(
        "edited-scores", lambda job: edit(next(job.glob("a__*/verifier/evaluation-result.json")), lambda r: r["aggregate"].update(value=1))
    )
    altered("unsealed", lambda job: (job / "job-bundle-manifest.json").unlink())
    altered("no-context", lambda job: (job / "evaluation-context.json").unlink())
    altered("lost-trial", lambda job: shutil.rmtree(next(job.glob("b__*"))))
    altered("added-trial", lambda job: shutil.copytree(next(job.glob("b__*")), job / "b__copy"))


def pairs():
    policies = {
        "default": {},
        "tenth": {"min_improvement": 0.1},
        "few-errors": {"non_regression": ["errors"]},
        "minimum": {"minimums": {"reward": 0.9}},
        "diagnostic": {"diagnostic_only": True},
        "docker": {"execution_environment": {"strategy": "docker-required", "require_image_identity": False}},
    }
    for name, changes in policies.items():
        Path(f"policies/{name}.json").write_text(json.dumps(json.loads(POLICY.read_text()) | changes))
    names = sorted(job.name for job in Path("jobs").iterdir() if job.name != "base")
    yield from (("base", name, "default") for name in names)
    yield from (("worse", name, "default") for name in ("base", "better"))
    yield from ((name, "better", "default") for name in ("crashes", "unscored", "sloppy"))
    yield from (("base", "better", name) for name in ("few-errors", "minimum", "diagnostic", "docker"))
    yield "two-tenths", "three-tenths", "tenth"
    yield "base", "sloppy", "few-errors"


asyncio.run(jobs())
verdicts = []
for baseline, candidate, policy in pairs():
    report = compare_jobs(Path("jobs", baseline), Path("jobs", candidate), Path(f"policies/{policy}.json"))
    codes = [reason["code"] for reason in report["reasons"]]
    verdicts.append({"baseline": baseline, "candidate": candidate, "policy": policy, "decision": report["decision"], "codes": codes})
Path("verdicts.json").write_text(json.dumps(verdicts))
