// Package cli is what all filters share: flags, messages, progress, signals and exit codes.
//
// Data goes to stdout and messages to stderr. A command returns an error and never exits or prints one itself:
// the error's [fault.Kind] becomes the exit code.
//
// Beside the base, it may import pkg/bundle.
package cli
