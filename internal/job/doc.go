// Package job runs the trials of one Job through Harbor.
//
// Nothing that costs money starts until the loaded tasks have the run lock's digests, every secret is there and the
// output has taken a heartbeat. Harbor works in a scratch directory, and its files reach the output only as copies in
// which the secrets are masked. See package layout for what is written.
//
// This package sets the order of things. Below it, ledger judges the tries, spool packs and sends them, output masks and
// writes, process starts and stops Harbor, and inference leads an agent to its model.
//
// Beside the base, it may import eval, harbor, results, remote, run and pkg/plan; never launch.
package job
