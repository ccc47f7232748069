package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/objects/bucketstore"
	"github.com/hfpipe/hfpipe/internal/remote/hub"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
)

func init() { topics["xet"], topics["hub-requests"] = xetUpload, hubRequests }

const (
	benchBucket  = "acme/jobs-artifacts"
	benchPayload = "bundle/payload.tar.zst"
	// officialUpload times itself, so that starting Python does not count against it.
	officialUpload = `import time, hf_xet, huggingface_hub
api, start = huggingface_hub.HfApi(), time.monotonic()
api.batch_bucket_files("` + benchBucket + `", add=[("` + benchPayload + `", "payload")])
open("took", "w").write("%fs" % (time.monotonic() - start))`
)

// xetUpload sends the payload of the big corpus to a new test server each time, so that nothing is deduplicated.
func xetUpload(b *bench) error {
	python, ok := hubtest.Python()
	if !ok {
		b.row("not measured: %s lacks huggingface_hub or hf-xet; HFPIPE_TEST_PYTHON names another", python)
		return nil
	}
	big, err := b.corpus("big")
	if err == nil {
		_, err = b.shell(`hf-bundle "$BIG" -o bundle`, "BIG="+big)
	}
	if err != nil {
		return err
	}
	uploads := []func(*hubtest.Server) (timing, error){
		func(server *hubtest.Server) (timing, error) {
			return b.shell("hf-stage put bundle --store "+hub.BucketScheme+benchBucket, server.Env()...)
		},
		b.ownUpload,
		func(server *hubtest.Server) (timing, error) { return b.officialUpload(server, python) },
	}
	best := make([]timing, len(uploads))
	for run := range b.runs {
		for i, upload := range uploads {
			server := hubtest.New()
			server.CreateBucket(benchBucket, hubtest.Private)
			t, err := upload(server)
			server.Close()
			if err != nil {
				return err
			}
			// Only the very first peak is true: a child's starts from this process's memory, which a server has filled since.
			if run == 0 {
				best[i] = t
			} else if t.wall < best[i].wall {
				best[i].wall, best[i].cpu = t.wall, t.cpu
			}
		}
	}
	put, ours, official := best[0], best[1], best[2]
	b.row("what\twall s\tCPU s\tpeak MiB\t× hf-xet\tgoal")
	b.row("our Xet upload\t%.2f\t\t\t%.2f\ttime %s", ours.wall.Seconds(), ours.over(official), verdict(ours.over(official), 1))
	b.row("hf-xet's upload\t%.2f\t%.2f\t\t\t", official.wall.Seconds(), official.cpu.Seconds())
	b.row("hf-stage put, which also verifies in full\t%.2f\t%.2f\t%.0f\t%.2f\tmemory %s",
		put.wall.Seconds(), put.cpu.Seconds(), put.peakMiB, put.over(official), verdict(put.peakMiB, 256))
	return nil
}

// ownUpload is the step of hf-stage put that does what the official client does.
func (b *bench) ownUpload(server *hubtest.Server) (timing, error) {
	config, err := hub.FromEnv(server.Getenv)
	if err != nil {
		return timing{}, err
	}
	store, err := bucketstore.New(hub.New(config), benchBucket)
	if err != nil {
		return timing{}, err
	}
	file, err := os.Open(filepath.Join(b.work, benchPayload))
	if err != nil {
		return timing{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return timing{}, err
	}
	forgetPeakMemory() // the server starts from the same empty heap as for a command
	start := time.Now()
	err = store.Put(context.Background(), "payload", objects.Content{Data: file, Size: info.Size()})
	return timing{wall: time.Since(start)}, err
}

func (b *bench) officialUpload(server *hubtest.Server, python string) (timing, error) {
	env := append(server.PythonEnv(filepath.Join(b.work, "home")), "PYTHON="+python, "SCRIPT="+officialUpload)
	t, err := b.shell(`rm -rf home; exec "$PYTHON" -c "$SCRIPT"`, env...)
	if err != nil {
		return t, err
	}
	took, err := os.ReadFile(filepath.Join(b.work, "took"))
	if err == nil {
		t.wall, err = time.ParseDuration(string(took))
	}
	return t, err
}

// hubRequests counts what a submit asks of the Hub itself. Only /api/ counts against the limit of 1,000 in five minutes.
func hubRequests(b *bench) error {
	example, err := os.ReadFile(filepath.Join("examples", "provider.yaml"))
	if err != nil {
		return err
	}
	if err := writeFile(filepath.Join(b.work, "run.yaml"), example, 0o644); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(b.work, "tasks"), os.DirFS(filepath.Join("examples", "tasks"))); err != nil {
		return err
	}
	b.row("files added to the example tasks\tsubmit\t/api/\t/resolve/\tCAS and CDN\tHub requests against the first rows")
	var baseline [2]int
	// Both sizes have a manifest that gets an index, which costs a fixed number of requests.
	for i, added := range []int{1_000, 50_000} {
		for n := range added {
			if err := writeFile(filepath.Join(b.work, "tasks", "hello", "tests", strconv.Itoa(n)), []byte(strconv.Itoa(n)), 0o644); err != nil {
				return err
			}
		}
		server := hubtest.New()
		defer server.Close()
		server.HoldJobs()
		for j, submit := range []string{"first", "repeated"} {
			env := append(server.Env(), "HARBOR_HF_JOB_TOKEN=hf_token_of_the_job", "XDG_DATA_HOME="+b.work, "HFPIPE_STORE="+hub.BucketScheme+benchBucket)
			if _, err := b.shell("hf-run submit run.yaml --target hf", env...); err != nil {
				return err
			}
			traffic := server.Count()
			goal := ""
			if i == 0 {
				baseline[j] = traffic.Hub()
			} else {
				goal = verdict(float64(traffic.Hub()), float64(baseline[j]))
			}
			b.row("%d\t%s\t%d\t%d\t%d\t%s", added, submit, traffic.API, traffic.Resolves, traffic.CAS+traffic.CDN, goal)
		}
	}
	return nil
}
