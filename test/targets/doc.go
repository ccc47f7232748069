// Package targets tests whole runs of real Harbor on real Slurm and over real SSH.
package targets
