// Package run groups what the operator and a Job agree on: the manifest, the kinds of target, and the names in a store and an output.
// None of it does I/O.
//
// It may import only the base: pkg/fault, pkg/canonical, pkg/source, sys and text.
package run
