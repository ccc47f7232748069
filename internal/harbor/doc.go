// Package harbor holds what hfpipe knows of Harbor 0.22 to 0.26: what a task is and how it is digested, the job config,
// and the files that a job leaves.
//
// What hfpipe writes for Harbor is strict, because Harbor ignores a key that it does not know. What Harbor wrote is
// read leniently, because its releases add keys. The package starts no process and has no network code.
//
// Beside the base, it may import run and pkg/bundle.
package harbor
