// Package targets tests whole runs of real Harbor on real Slurm, over real SSH, and with reuse.
package targets
