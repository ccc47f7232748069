package clitest

import (
	"testing"
	"time"
)

// Await returns once done reports true. It ends the test after three minutes, which even a loaded machine does not need.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(min(10*time.Millisecond+time.Since(began)/10, 250*time.Millisecond)) {
		if time.Since(began) > 3*time.Minute {
			t.Fatalf("never: %s", what)
		}
	}
}
