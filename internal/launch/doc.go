// Package launch is what the launcher and its targets agree on: a [Target] runs the [Job]s of one [Run], with its [Secrets].
//
// Beside the base, it may import objects, results, remote, run, pkg/bundle, pkg/gitpin, pkg/plan and pkg/store;
// never job, eval or harbor.
package launch
