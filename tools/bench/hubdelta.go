package main

import (
	"fmt"
	"path/filepath"

	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
)

func init() { topics["bucket-delta"] = benchBucketDelta }

// benchBucketDelta counts the bytes that the edit loop moves to and from the Hub double, against those of the first upload.
func benchBucketDelta(b *bench) error {
	b.row("corpus\tstep\tMB up\tMB down\t× the whole\tgoal")
	for _, corpus := range []string{"dataset", "many"} {
		if err := b.bucketDelta(corpus); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) bucketDelta(corpus string) error {
	dir, err := b.corpus(corpus)
	if err != nil {
		return err
	}
	server := hubtest.New()
	defer server.Close()
	env := append(server.Env(), "SRC="+dir, "HFPIPE_CACHE="+filepath.Join(b.work, "cache"), "HFPIPE_STORE="+hub.BucketScheme+benchBucket)
	const put = "hf-bundle src | hf-stage put --get content_digest >digest"
	edit := func(task int) string {
		return fmt.Sprintf("echo Edited. >>src/task-%05d/instruction.md; %s", task, put)
	}
	var whole float64
	for _, step := range []struct {
		name, command string
		goal          float64
	}{
		{"first upload", `rm -rf src cache out; cp -R "$SRC/tasks" src; ` + put, 0},
		{"nothing changed", put, 0.01},
		{"one file", edit(1097), 0.03},
		{"another file", edit(2211), 0.03},
		{"a third", edit(340), 0.03},
		{"one task out", `HFPIPE_CACHE=off hf-stage get "$(cat digest)" --only task-01783 | hf-extract out`, 0},
	} {
		if _, err := b.shell(step.command, env...); err != nil {
			return err
		}
		traffic := server.Count()
		moved, goal := float64(traffic.Received+traffic.Sent), ""
		if whole == 0 {
			whole = moved
		}
		if step.goal > 0 {
			goal = verdict(moved/whole, step.goal)
		}
		b.row("%s\t%s\t%.2f\t%.2f\t%.4f\t%s", corpus, step.name, float64(traffic.Received)/1e6, float64(traffic.Sent)/1e6, moved/whole, goal)
	}
	return nil
}
