// Package run holds only tests: hf-run, hf-launch and hf-job as an operator uses them, on the local target.
package run
