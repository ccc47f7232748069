package hubtest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"

	"github.com/hfpipe/hfpipe/internal/remote/xet"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/objectstest"
)

const (
	testBucket = "acme/jobs-artifacts"
	bucketAPI  = "/api/buckets/" + testBucket
	// zerosHash is the official client's for a mebibyte and five zeros, which testdata holds as it sent them.
	zerosHash = "d29b7c1873aae55944d459b5f9607c9484cedb5f556a7f0ca1d47035f5db3a4b"
)

// post returns the status and the body of the answer.
func post(t *testing.T, url, token, body string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	clitest.Must(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", map[bool]string{false: "application/json", true: "application/x-ndjson"}[strings.HasSuffix(url, "/batch")])
	resp, err := http.DefaultClient.Do(req)
	clitest.Must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	clitest.Must(t, err)
	return resp.StatusCode, string(text)
}

func captured(t testing.TB) (xorb, shard []byte) {
	xorb, err := os.ReadFile("testdata/zeros.xorb")
	clitest.Must(t, err)
	shard, err = os.ReadFile("testdata/zeros.shard")
	clitest.Must(t, err)
	return xorb, shard
}

func TestAnUploadMustComeWholeInOrderAndWithTheRightToken(t *testing.T) {
	t.Parallel()
	s := New()
	defer s.Close()
	s.CreateBucket(testBucket, Private)
	xorb, shard := captured(t)
	write, _ := s.newGrant(true)
	read, _ := s.newGrant(false)
	cas := s.origins[CAS].URL
	xorbURL, batch := cas+"/v1/xorbs/default/e8356ee285f71aa338ae2562ddab7c6df09c0f1f19491e3d2e9c06a3fa2fc712", s.URL+bucketAPI+"/batch"
	add := func(path string) string {
		return `{"type":"addFile","path":"` + path + `","xetHash":"` + zerosHash + `","mtime":1}` + "\n"
	}
	for i, step := range []struct {
		url, token, body string
		status           int
		answer           string
	}{
		{cas + "/v1/shards", write, string(shard), 400, "missing"},
		{xorbURL, Token, string(xorb), 401, ""},
		{xorbURL, read, string(xorb), 403, ""},
		{cas + "/v1/xorbs/default/" + zerosHash, write, string(xorb), 400, "has the hash"},
		{xorbURL, write, string(xorb[:len(xorb)-1]), 400, "length"},
		{xorbURL, write, string(xorb), 200, "true"},
		{xorbURL, write, string(xorb), 200, "false"},
		{batch, Token, add("zeros"), 422, "no shard"},
		{cas + "/v1/shards", write, string(shard), 200, `"result":1`},
		{cas + "/v1/shards", write, string(shard), 200, `"result":0`},
		{batch, write, add("zeros"), 401, "Invalid credentials"},
		{batch, ReadToken, add("zeros"), 403, ""},
		{batch, Token, strings.TrimSpace(add("zeros")), 400, "each line"},
		{batch, Token, `{"type":"deleteFile","path":"x"}` + "\n" + add("zeros"), 400, "follows a delete"},
		{batch, Token, strings.Repeat(add("many"), maxBatch+1), 400, "more than"},
		{batch, Token, add("a//b") + add("zeros") + add("../a") + add("a/"), 200, `"success":false,"processed":4,"succeeded":1`},
		{s.URL + "/api/buckets/acme/open", Token, `{}`, 200, ""},
		{s.URL + "/api/buckets/acme/open", Token, `{"private":true}`, 409, ""},
	} {
		if status, answer := post(t, step.url, step.token, step.body); status != step.status || !strings.Contains(answer, step.answer) {
			t.Errorf("step %d: %d %s", i, status, answer)
		}
	}
	if data, _ := s.File(testBucket, "zeros"); !bytes.Equal(data, make([]byte, 1<<20+5)) || len(s.Keys(testBucket)) != 1 {
		t.Errorf("%d bytes, in %v", len(data), s.Keys(testBucket))
	}
	if len(s.Violations()) != 1 || s.Buckets()["acme/open"] != Public {
		t.Errorf("violations %v, buckets %v", s.Violations(), s.Buckets())
	}
}

func TestNoChangedByteOfAShardPasses(t *testing.T) {
	t.Parallel()
	s := Start(t)
	c := s.ingest(objectstest.Random(1, 200_000))
	good := xet.Shard{Files: []xet.File{c.File}, Xorbs: []xet.Xorb{s.xorbs[c.Terms[0].Xorb].Xorb}}.Bytes()
	for at := range good {
		if _, err := parseShard(good[:at]); err == nil {
			t.Errorf("the first %d bytes pass", at)
		}
		bad := bytes.Clone(good)
		bad[at] ^= 1
		// What passes must be a field without meaning, which is written back as zero.
		if shard, err := parseShard(bad); err == nil && s.register(shard) == nil && !bytes.Equal(shard.Bytes(), good) {
			t.Errorf("a change of byte %d passes", at)
		}
	}
}

func FuzzParseShard(f *testing.F) {
	_, shard := captured(f)
	f.Add(shard)
	f.Fuzz(func(t *testing.T, body []byte) {
		if shard, err := parseShard(body); err == nil {
			again, err := parseShard(shard.Bytes())
			if err != nil || !bytes.Equal(again.Bytes(), shard.Bytes()) {
				t.Errorf("it does not write back: %v", err)
			}
		}
	})
}

// FuzzParseXorb reads back what the encoder writes, and never takes another content for it.
func FuzzParseXorb(f *testing.F) {
	xorb, _ := captured(f)
	f.Add(xorb, uint(3))
	f.Fuzz(func(t *testing.T, data []byte, at uint) {
		if x, err := parseXorb(data); err == nil && x.offsets[len(x.data)] != len(data) {
			t.Errorf("%d of %d bytes were read", x.offsets[len(x.data)], len(data))
		}
		chunks, err := xet.Scan(t.Context(), bytes.NewReader(data), int64(len(data)))
		clitest.Must(t, err)
		err = xet.Pack(chunks, nil, xet.MaxXorbBytes).Send(t.Context(), bytes.NewReader(data), 1, func(_ context.Context, sent xet.Xorb, read func() ([]byte, error)) error {
			body, _ := read()
			if x, err := parseXorb(body); err != nil || x.Hash != sent.Hash || !bytes.Equal(bytes.Join(x.data, nil), data) {
				t.Errorf("it does not read back: %v", err)
			}
			body[at%uint(len(body))] ^= 1
			if x, err := parseXorb(body); err == nil && x.Hash == sent.Hash {
				t.Error("a changed xorb keeps its hash")
			}
			return nil
		})
		clitest.Must(t, err)
	})
}

func TestGroupedBytes(t *testing.T) {
	t.Parallel()
	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	_, _ = io.WriteString(w, "0481592637")
	clitest.Must(t, w.Close())
	if plain, err := expand(groupedLZ4Frame, frame.Bytes(), 10); err != nil || string(plain) != "0123456789" {
		t.Errorf("%q, %v", plain, err)
	}
}

func jobBody(t *testing.T, script string, edits ...string) string {
	command, err := json.Marshal([]string{"sh", "-c", script})
	clitest.Must(t, err)
	return strings.NewReplacer(edits...).Replace(`{"dockerImage":"debian","command":` + string(command) + `,"arguments":[],` +
		`"environment":{"IN":"/in","OUT":"/out"},"secrets":{"KEY":"hush"},"flavor":"cpu-basic","timeoutSeconds":600,"labels":{"a":"b"},"volumes":[` +
		`{"type":"bucket","source":"acme/in","path":"dir","mountPath":"/in","readOnly":true},{"type":"bucket","source":"acme/out","mountPath":"/out"}]}`)
}

func TestInvalidJobsAreRefused(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.HoldJobs()
	for _, edit := range [][]string{
		{`"debian"`, `""`}, {`"debian"`, `"debian","spaceId":"a/b"`}, {`"arguments":[]`, `"arguments":null`}, {`"cpu-basic"`, `"cpu"`},
		{`600`, `0`}, {`"a":"b"`, `"a":"sha256:ab"`}, {`"a":"b"`, `"a.b":"c"`}, {`"a":"b"`, `"a":"` + strings.Repeat("b", 101) + `"`},
		{`"KEY"`, `"A=B"`}, {`"mountPath":"/in"`, `"mountPath":"in"`}, {`"mountPath":"/in"`, `"mountPath":"/out"`}, {`"acme/in"`, `"in"`},
		{`"path":"dir"`, `"path":"../dir"`}, {`"path"`, `"revision"`}, {`"bucket"`, `"disk"`}, {`"timeoutSeconds"`, `"timeout"`},
	} {
		if status, answer := post(t, s.URL+"/api/jobs/acme", Token, jobBody(t, "true", edit...)); status != http.StatusBadRequest {
			t.Errorf("%v: %d %s", edit, status, answer)
		}
	}
	status, answer := post(t, s.URL+"/api/jobs/acme", Token, jobBody(t, "true", `"a":"b"`, `"a":"`+strings.Repeat("b", 100)+`"`))
	if status != http.StatusOK || strings.Contains(answer, "hush") || len(s.Jobs()) != 1 {
		t.Errorf("%d %s", status, answer)
	}
}

func TestJobsReallyRun(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Put("acme/in", "dir/sub/file", []byte("input"))
	s.Put("acme/in", "dir-other", []byte("other"))
	s.Put("acme/out", "old", []byte("old"))
	const work = `cat "$IN/sub/file" "$OUT/old" >"$OUT/new"; rm "$OUT/old"; (echo x >"$IN/sub/file") 2>/dev/null; sleep 600 &
		ls "$IN"; env | cut -d= -f1 | grep -vxE 'PWD|SHLVL|_|__CF.*' | sort | tr '\n' ' '`
	for _, body := range []string{jobBody(t, work), jobBody(t, "exit 7"), jobBody(t, "true", `"dir"`, `"di"`), jobBody(t, "exec sleep 99", ":600", ":1")} {
		post(t, s.URL+"/api/jobs/acme", Token, body)
	}
	jobs := s.WaitJobs()
	for i, want := range []string{"COMPLETED ", "ERROR Job failed with exit code: 7", "ERROR cannot mount /in: no such folder", "ERROR Job timeout"} {
		if got := jobs[i].Stage + " " + jobs[i].Message; got != want {
			t.Errorf("Job %d: %s", i, got)
		}
	}
	if want := []string{"sub", "ACCELERATOR CPU_CORES HOME IN JOB_ID KEY MEMORY OUT PATH TMPDIR "}; !slices.Equal(jobs[0].Log[1:], want) {
		t.Errorf("%q", jobs[0].Log)
	}
	input, _ := s.File("acme/in", "dir/sub/file")
	if output, _ := s.File("acme/out", "new"); string(input) != "input" || string(output) != "inputold" || len(s.Keys("acme/out")) != 1 {
		t.Errorf("%q became %q, in %v", input, output, s.Keys("acme/out"))
	}
}

func TestTheProgram(t *testing.T) {
	t.Parallel()
	bin, list := clitest.Bin(t, "hf-stage", "./internal/testkit/hubtest/hub-test-server"), filepath.Join(t.TempDir(), "requests")
	cmd := exec.Command(bin+"/hub-test-server", "-requests", list, "sh", "-c", `"$0" ls --store hf://buckets/acme/b && exit 9`, bin+"/hf-stage")
	out, _ := cmd.CombinedOutput()
	if requests, _ := os.ReadFile(list); cmd.ProcessState.ExitCode() != 9 || !bytes.HasPrefix(requests, []byte("1 hub GET /api/buckets/acme/b")) {
		t.Errorf("%v: %s%s", cmd.ProcessState, out, requests)
	}
}
