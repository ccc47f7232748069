# The least that a run needs.
api_version: harbor-hf/v1alpha1
kind: Experiment
metadata:
  name: oracle
benchmark:
  source:
    type: directory
    path: tasks
matrix:
  agents:
    - id: oracle
      name: oracle
execution:
  attempts: 2
  agent_setup_timeout_multiplier: 2
  environment: {type: host, import_path: "my.env:Host"}
