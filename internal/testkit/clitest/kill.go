package clitest

import (
	"math/rand/v2"
	"os/exec"
	"testing"
	"time"
)

// KillAtSeededPoints runs a command again and again until it has been killed 100 times, and then once to its end.
// After each run it calls check. A run that was not killed must succeed.
func KillAtSeededPoints(t *testing.T, command func() *exec.Cmd, check func(killed bool)) {
	t.Helper()
	// The span follows this machine's speed, so that the points cover the whole run.
	random, span := rand.New(rand.NewPCG(1, 2)), 50*time.Millisecond
	for kills := 0; kills < 100; {
		cmd := command()
		Must(t, cmd.Start())
		timer := time.AfterFunc(time.Duration(random.Float64()*float64(span)), func() { _ = cmd.Process.Kill() })
		err := cmd.Wait()
		timer.Stop()
		switch {
		case err == nil:
			span = span * 3 / 4
		case cmd.ProcessState.Exited():
			t.Fatalf("a rerun failed: %v", err)
		default:
			kills, span = kills+1, span*21/20
		}
		check(err != nil)
	}
	if out, err := command().CombinedOutput(); err != nil {
		t.Fatalf("the last rerun failed: %v\n%s", err, out)
	}
	check(false)
}
