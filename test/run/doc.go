// Package run holds only tests: hf-run, hf-launch and hf-job as an operator uses them, with the Harbor double.
package run
