package hftarget_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
	"github.com/hfpipe/hfpipe/internal/testkit/launchtest"
)

const storeBucket = launchtest.Namespace + "/jobs-artifacts"

// site is an operator with a Hub. Its image has the Harbor double and the system's programs, and none of ours.
type site struct {
	*launchtest.Operator
	t   *testing.T
	hub *hubtest.Server
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{Operator: launchtest.New(t), t: t}
	s.Store = "hf://buckets/" + storeBucket
	s.Flags = append(s.Flags, "--target", "hf")
	s.use(hubtest.Start(t))
	return s
}

func (s *site) use(server *hubtest.Server) {
	s.hub, s.Env = server, append(s.Env, server.Env()...)
	server.Image = []string{"PATH=" + s.Harbor.Path("/usr/local/bin:/usr/bin:/bin"), "HFPIPE_RETRY_DELAY=1ms"}
}

func isCreation(r hubtest.Request) bool {
	return r.Method == http.MethodPost && r.Path == "/api/jobs/"+launchtest.Namespace
}

func isWrite(r hubtest.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.Path, "/paths-info")
}

// count returns how many requests match.
func (s *site) count(match func(hubtest.Request) bool) int {
	return len(slices.DeleteFunc(s.hub.Requests(), func(r hubtest.Request) bool { return !match(r) }))
}

// live returns the Jobs that have not ended.
func (s *site) live() []hubtest.Job { return slices.DeleteFunc(s.hub.Jobs(), hubtest.Job.Ended) }

// key returns the one key of the store that ends so.
func (s *site) key(suffix string) string {
	s.t.Helper()
	keys := slices.DeleteFunc(s.hub.Keys(storeBucket), func(key string) bool { return !strings.HasSuffix(key, suffix) })
	if len(keys) != 1 {
		s.t.Fatalf("%v end in %s", keys, suffix)
	}
	return keys[0]
}

// assertHubClean looks for the operator's credentials and path in all that the Hub was sent,
// and for the Job's secrets everywhere but in the secrets of a creation.
func (s *site) assertHubClean() {
	s.t.Helper()
	texts := map[string][]byte{}
	for _, r := range s.hub.Requests() {
		if isCreation(r) {
			var body map[string]json.RawMessage
			clitest.Must(s.t, json.Unmarshal(r.Body, &body))
			s.AssertAbsent(map[string][]byte{"the secrets": body["secrets"]}, launchtest.Canary, hubtest.Token)
			delete(body, "secrets")
			r.Body, _ = json.Marshal(body)
		}
		if r.Header = r.Header.Clone(); r.Host == hubtest.Hub {
			r.Header.Del("Authorization")
		}
		header, _ := json.Marshal(r.Header)
		texts[r.String()] = slices.Concat([]byte(r.Path), header, r.Body)
	}
	for id, visibility := range s.hub.Buckets() {
		if visibility != hubtest.Private {
			s.t.Errorf("%s is not private", id)
		}
		for _, key := range s.hub.Keys(id) {
			texts[id+"/"+key], _ = s.hub.File(id, key)
		}
	}
	s.AssertAbsent(texts, launchtest.Canary, launchtest.PathCanary, launchtest.JobToken, launchtest.JudgeKey, hubtest.Token)
}

// useSmallToolkit gives the operator an install whose toolkit is a few bytes, for tests whose Jobs never start.
func (s *site) useSmallToolkit() (hfRun string) {
	root := s.t.TempDir()
	clitest.Must(s.t, os.MkdirAll(root+"/share/hfpipe", 0o755))
	var empty bytes.Buffer
	archive := gzip.NewWriter(&empty)
	archive.Comment = strings.Repeat("0", 64)
	clitest.Must(s.t, archive.Close())
	clitest.Must(s.t, os.WriteFile(root+"/share/hfpipe/toolkit-linux-amd64.tar.gz", empty.Bytes(), 0o644))
	s.Must("bash", "-ec", `mkdir "$0/bin"; from=$(dirname "$(command -v hf-launch)"); ln -s "$from"/hf-* "$0/bin"; rm "$0/bin/hf-launch"; cp "$from/hf-launch" "$0/bin"`, root)
	s.Env = append(s.Env, "PATH="+root+"/bin:"+os.Getenv("PATH"))
	return root + "/bin/hf-run"
}
