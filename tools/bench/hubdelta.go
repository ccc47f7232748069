package main

import (
	"fmt"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
)

func init() { topics["bucket-delta"] = benchBucketDelta }

// trafficStep is a command of the edit loop, and the share of the first upload's bytes that it may move. Zero is no goal.
type trafficStep struct {
	name, command string
	goal          float64
}

var (
	firstUpload    = trafficStep{"first upload", `rm -rf src cache out; cp -R "$SRC/tasks" src; ` + putOurs, 0}
	nothingChanged = trafficStep{"nothing changed", putOurs, 0.01}
	oneTaskOut     = trafficStep{"one task out", `export HFPIPE_CACHE=off; ` + getOneTask, 0}
)

// benchBucketDelta counts the bytes that the edit loop moves to and from the Hub double.
func benchBucketDelta(b *bench) error {
	server := hubtest.New()
	defer server.Close()
	edit := func(name string, task int) trafficStep {
		return trafficStep{name, fmt.Sprintf("echo Edited. >>src/task-%05d/instruction.md; %s", task, putOurs), 0.03}
	}
	steps := []trafficStep{firstUpload, nothingChanged, edit("one file", 1097), edit("another file", 2211), edit("a third", 340), oneTaskOut}
	return b.countTraffic(append(server.Env(), "HFPIPE_STORE="+hub.BucketScheme+benchBucket), steps, func() (int64, int64) {
		traffic := server.Count()
		return traffic.Received, traffic.Sent
	})
}

// countTraffic runs the steps on each corpus. count returns the bytes that the store has moved since its last call.
func (b *bench) countTraffic(env []string, steps []trafficStep, count func() (up, down int64)) error {
	b.row("corpus\tstep\tMB up\tMB down\t× the whole\tgoal")
	for _, corpus := range editCorpora {
		dir, err := b.corpus(corpus)
		if err != nil {
			return err
		}
		var whole float64
		for i, step := range steps {
			if _, err := b.shell(step.command, append(env, "SRC="+dir, "HFPIPE_CACHE="+filepath.Join(b.work, "cache"))...); err != nil {
				return err
			}
			up, down := count()
			moved, goal := float64(up+down), ""
			if i == 0 {
				whole = moved
			}
			if step.goal > 0 {
				goal = verdict(moved/whole, step.goal)
			}
			b.row("%s\t%s\t%.2f\t%.2f\t%.4f\t%s", corpus, step.name, float64(up)/1e6, float64(down)/1e6, moved/whole, goal)
		}
	}
	return nil
}
