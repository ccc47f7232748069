// Package testkit groups test servers, doubles and harnesses.
//
// It may import anything. Only tests and tools import it.
package testkit
