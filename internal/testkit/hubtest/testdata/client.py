"""Drives the official client against $HF_ENDPOINT: upload|download BUCKET PREFIX DIR, or jobs BUCKET."""
import os
import sys

import hf_xet  # noqa: F401  without it the client cannot use a bucket
from huggingface_hub import HfApi, Volume

api = HfApi()
action, bucket, *rest = sys.argv[1:]

if action == "upload":
    prefix, folder = rest
    api.create_bucket(bucket, private=True, exist_ok=True)
    api.batch_bucket_files(bucket, add=[(os.path.join(folder, name), prefix + name) for name in os.listdir(folder)])
elif action == "download":
    prefix, folder = rest
    assert api.bucket_info(bucket).private
    files = list(api.list_bucket_tree(bucket, prefix=prefix, recursive=True))
    api.download_bucket_files(bucket, [(f.path, os.path.join(folder, f.path[len(prefix):])) for f in files])
else:
    job = api.run_job(
        image="debian:13-slim",
        command=["sh", "-c", 'cat "$0"; echo "$MODE ${#KEY}"', "/data/greeting"],
        env={"MODE": "test"},
        secrets={"KEY": "12345"},
        labels={"plan": "abc"},
        timeout=600,
        volumes=[Volume(type="bucket", source=bucket, path="folder", mount_path="/data", read_only=True)],
    )
    for line in api.fetch_job_logs(job_id=job.id, follow=True):
        print(line)
    print(api.inspect_job(job_id=job.id).status.stage == "COMPLETED", [j.id for j in api.list_jobs()] == [job.id])
    print(api.list_jobs_hardware()[0].unit_cost_micro_usd)
