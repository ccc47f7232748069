package hftarget_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runreport"
	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest/control"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/plan"
	"github.com/hfpipe/hfpipe/pkg/source"
)

var jobsOf = map[plan.Mode]int{plan.Provider: 1, plan.Endpoint: 2}

func TestEverySourceInEveryMode(t *testing.T) {
	t.Parallel()
	for _, from := range launchtest.Sources {
		t.Run(string(from), func(t *testing.T) {
			s := newSite(t)
			for _, mode := range launchtest.Modes {
				before := len(s.hub.Jobs())
				run := s.Submit(s.Manifest(from, mode))
				s.hub.WaitJobs()
				status, jobs := s.Wait(run.RunID, launch.Succeeded), s.hub.Jobs()[before:]
				if status.Trials.Completed != launchtest.Trials || len(jobs) != jobsOf[mode] || !strings.HasSuffix(run.Jobs[0].URL, "/jobs/acme/"+run.Jobs[0].ID) {
					t.Errorf("%s: %d Jobs: %+v", mode, len(jobs), status)
				}
				for _, job := range jobs {
					checkMounts(t, job.Spec, from == source.Directory || from == source.Bundle)
				}
				s.AssertClean(run.RunID, hubtest.Token)
			}
			s.assertHubClean()
		})
	}
}

func checkMounts(t *testing.T, spec hubtest.JobSpec, bundled bool) {
	t.Helper()
	want := map[string]string{"/input": storeBucket + " job-inputs ro", "/hfpipe-toolkit": storeBucket + " toolkits ro", "/output": launchtest.Bucket + "  rw"}
	if bundled {
		want["/benchmark-source"] = storeBucket + " benchmark-bundles ro"
	}
	got := map[string]string{}
	for _, v := range spec.Volumes {
		top, _, _ := strings.Cut(v.Path, "/")
		got[v.MountPath] = v.Source + " " + top + map[bool]string{true: " ro", false: " rw"}[v.ReadOnly]
	}
	if !maps.Equal(got, want) || spec.TimeoutSeconds == nil || *spec.TimeoutSeconds != 9000 {
		t.Errorf("mounts %v, timeout %v", got, spec.TimeoutSeconds)
	}
}

func TestWhatWasAlteredInTheBucketStopsTheJobBeforeHarbor(t *testing.T) {
	s := newSite(t)
	manifest := s.Manifest(source.Directory, plan.Provider)
	for suffix, want := range map[string]string{
		"/toolkit.tar": "the toolkit has the hash", "/payload.tar.zst": "hf-verify", "/bundle.json": "hf-verify", "/manifest.yaml": "hf-plan",
	} {
		release := s.hub.HoldJobs()
		label := strings.Trim(filepath.Ext(suffix), ".")
		run := s.Submit(manifest, "--run-id", label)
		if suffix == "/manifest.yaml" {
			suffix = strings.TrimPrefix(s.live()[0].Spec.Volumes[0].Path, "job-inputs") + suffix
		}
		key := s.key(suffix)
		good, _ := s.hub.File(storeBucket, key)
		bad := bytes.Clone(good)
		bad[len(bad)-1] ^= 1 // in the toolkit this is padding, which tar would pass over
		s.hub.Put(storeBucket, key, bad)
		release()
		s.hub.WaitJobs()
		s.Wait(run.RunID, launch.Failed)
		if log := s.Must("hf-run", "logs", run.RunID); !strings.Contains(log, want) || len(s.Harbor.Calls(t)) > 0 {
			t.Errorf("%s: Harbor was called %d times:\n%s", suffix, len(s.Harbor.Calls(t)), log)
		}
		s.hub.Put(storeBucket, key, good)
	}
}

func TestCancelAndRetryFromAnotherMachine(t *testing.T) {
	s := newSite(t)
	s.SetFaults(control.Fault{Kind: control.Hang, Task: "word-count"})
	run := s.Submit(s.Manifest(source.Directory, plan.Provider))
	clitest.Must(t, os.RemoveAll(s.Tasks))
	s.Env, s.Store = append(s.Env, "HOME="+t.TempDir()), ""
	where := []string{run.RunID, "--store", "hf://buckets/" + storeBucket}
	followed := make(chan launchtest.Result)
	go func() { followed <- s.Run("hf-run", append([]string{"logs", "--follow"}, where...)...) }()
	s.Harbor.AwaitHang(t)
	if state := s.Must("hf-run", append([]string{"status", "--get", "state"}, where...)...); state != "running\n" {
		t.Errorf("the run is %s", state)
	}
	if state := s.Must("hf-run", append([]string{"cancel", "--get", "state"}, where...)...); state != "cancelled\n" {
		t.Errorf("the run is %s", state)
	}
	if log := <-followed; log.Code != 0 || log.Stdout != strings.Join(s.hub.Jobs()[0].Log[1:], "\n")+"\n" {
		t.Errorf("the followed log is not the Job's: %+v", log)
	}

	s.SetFaults()
	s.Store = where[2]
	s.hub.CreateBucket(launchtest.Bucket, hubtest.Public)
	record, _ := s.hub.File(storeBucket, s.key("/launch.json")) // which has --env and --mirror, and so needs approval
	refused := s.Run("hf-run", "retry", run.RunID, "--approve", canonical.Digest(record))
	if refused.Code != 1 || !strings.Contains(refused.Stderr, "public") || len(s.hub.Jobs()) != 1 {
		t.Errorf("a retry into a public bucket: %+v", refused)
	}
	s.hub.CreateBucket(launchtest.Bucket, hubtest.Private)
	s.Must("hf-run", "retry", run.RunID)
	jobs := s.hub.WaitJobs()
	status, tries := s.Wait(run.RunID, launch.Succeeded), launchtest.Tries(t, s.Fetch(run.RunID))
	tries = slices.DeleteFunc(tries, func(try layout.Try) bool { return try.Verdict == layout.Void }) // the one that was cancelled
	kept := slices.ContainsFunc(tries, func(try layout.Try) bool { return try.JobAttempt == 1 })
	if status.Jobs[0].Attempt != 2 || len(jobs) != 2 || !slices.Equal(jobs[0].Spec.Volumes, jobs[1].Spec.Volumes) || len(tries) != launchtest.Trials || !kept {
		t.Errorf("%d Jobs, tries %+v: %+v", len(jobs), tries, status)
	}
}

func TestADryRunShowsTheRequestThatIsSent(t *testing.T) {
	s := newSite(t)
	s.hub.HoldJobs()
	s.Store = "" // the manifest's namespace has the default
	hfRun, args := s.useSmallToolkit(), s.SubmitArgs(s.Manifest(source.Directory, plan.Endpoint, "timeout_seconds: 9000", "timeout_seconds: 9001, flavor: cpu-upgrade"))
	output := s.Must(hfRun, append(args, "--dry-run")...)
	dry := launchtest.Decode[runreport.DryRun](t, "launch-dry-run", output)
	// Two Jobs of 151 started minutes, at 500 millionths each.
	if dry.MaxCostUSD != "0.151" || s.count(isWrite) > 0 || strings.Contains(output, launchtest.JobToken) {
		t.Errorf("after %d writes: %s", s.count(isWrite), output)
	}
	s.Must(hfRun, args...)
	for i, job := range s.hub.Jobs() {
		var shown hubtest.JobSpec
		clitest.Must(t, json.Unmarshal(dry.Jobs[i].Request, &shown))
		if value, named := shown.Secrets["HF_TOKEN"]; value != "" || !named {
			t.Errorf("secrets %v", shown.Secrets)
		}
		if shown.Secrets["HF_TOKEN"] = launchtest.JobToken; !reflect.DeepEqual(shown, job.Spec) || len(dry.Jobs[i].Mounts) != 4 {
			t.Errorf("shown %+v\nsent %+v", shown, job.Spec)
		}
	}
}

func TestRefusalsComeBeforeAnyWrite(t *testing.T) {
	s := newSite(t)
	harbortest.MinimalTask().Write(t, filepath.Join(s.Dir, "imageless", "primes"))
	s.Env = append(s.Env, "GH_TOKEN=a-git-token-61c0", "OPENAI_API_KEY=a-git-token-61c0")
	for name, c := range map[string]struct {
		bucket     string
		visibility hubtest.Visibility
		edits      []string
		flags      []string
		code       string
	}{
		"public store":       {bucket: storeBucket, visibility: hubtest.Public, code: "store_public"},
		"public output":      {bucket: launchtest.Bucket, visibility: hubtest.Public, code: "store_public"},
		"undisclosed output": {bucket: launchtest.Bucket, visibility: hubtest.Undisclosed, code: "store_public"},
		"output in store":    {edits: []string{launchtest.Bucket, storeBucket}, code: "output_invalid"},
		"directory store":    {flags: []string{"--store", t.TempDir()}, code: "usage"},
		"no image":           {edits: []string{"path: tasks", "path: imageless"}, code: "task_without_image"},
		"a Git token":        {flags: []string{"--secret", "OPENAI_API_KEY"}, code: "git_credential"},
		"unknown flavor":     {edits: []string{"timeout_seconds: 9000", "timeout_seconds: 9000, flavor: cpu-huge"}, code: "flavor_unknown"},
	} {
		s.use(hubtest.Start(t))
		if c.bucket != "" {
			s.hub.CreateBucket(c.bucket, c.visibility)
		}
		result := s.Run("hf-run", s.SubmitArgs(s.Manifest(source.Directory, plan.Provider, c.edits...), append(c.flags, "--log=json")...)...)
		if result.Code == 0 || !strings.Contains(result.Stderr, `"code":"`+c.code+`"`) || s.count(isWrite) > 0 {
			t.Errorf("%s: after %d writes: %+v", name, s.count(isWrite), result)
		}
	}
}

func TestARunIDWithADotAndAStoreOfAnotherName(t *testing.T) {
	s := newSite(t)
	s.Store, s.hub.Image = "hf://buckets/other/staging", []string{"PATH=/usr/bin:/bin"} // loading needs no Harbor
	manifest := s.Manifest(source.Directory, plan.Provider)
	run := s.Submit(manifest, "--load-only", "--run-id", "v1.2")
	jobs := s.hub.WaitJobs()
	if s.Wait(run.RunID, launch.Succeeded); !s.Submit(manifest, "--load-only", "--run-id", "v1.2").Jobs[0].Adopted || len(jobs[0].Spec.Secrets) > 0 {
		t.Errorf("%+v", jobs)
	}
}
