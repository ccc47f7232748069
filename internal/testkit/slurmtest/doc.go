// Package slurmtest runs real Slurm, a controller and two nodes, in a network namespace that has only loopback.
//
// Each node has a pid namespace of its own, so killing one ends all that runs on it, as a power cut would.
package slurmtest
