# A public Git repository, and an Inference Endpoint that already exists: one Job for each wave, here on this machine.
# Replace the acme names and the made-up commits, and export HARBOR_HF_JOB_TOKEN.
# `hf-gitpin acme/bench main tasks` prints the commit of a branch.
api_version: harbor-hf/v1alpha1
kind: Experiment
metadata:
  name: endpoint
benchmark:
  dataset: acme/bench
  source: {type: git, repository: acme/bench, revision: "4444444444444444444444444444444444444444", path: tasks}
matrix:
  models:
    - id: small
      repo: acme/small-model
      revision: "1111111111111111111111111111111111111111"
      weights: {format: safetensors}
  deployments:
    - id: l40s
      hardware: nvidia-l40s
      region: aws-us-east-1
      engine: {name: vllm, image: "vllm/vllm-openai:latest"}
      endpoint: {namespace: acme, name: small, served_model_name: small-model}
  agents:
    - {name: openclaw, revision: "2026.7.2"}
execution:
  harbor_version: 0.26.0
  max_trials_per_shard: 2
  max_shards_per_wave: 1
