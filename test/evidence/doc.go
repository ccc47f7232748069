// Package evidence holds the tests that take real runs from a manifest to the gate.
package evidence
