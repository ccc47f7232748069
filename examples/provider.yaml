# A local directory, and a model behind Hugging Face Inference Providers, as one Hugging Face Job on Harbor 0.26.
# Replace the acme names, and export HARBOR_HF_JOB_TOKEN.
api_version: harbor-hf/v1alpha1
kind: Experiment
metadata: {name: provider}
benchmark:
  source: {type: directory, path: tasks}
matrix:
  models:
    - {name: openai/acme/small-model, base_url: "https://router.huggingface.co/v1", api_key_name: HF_TOKEN, bill_to: acme}
  agents: [terminus-2]
execution: {harbor_version: 0.26.0, attempts: 2, concurrent_trials: 2, budget: {max_tokens: 2000000}}
artifacts: {bucket: acme/eval-runs}
remote:
  job: {namespace: acme}
