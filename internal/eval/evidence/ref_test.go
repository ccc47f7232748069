package evidence_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/eval/evidence"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

func TestResolve(t *testing.T) {
	const a, b = `"job":"job","trial":"a__0"`, `"job":"job","trial":"b__4"`
	s := sample()
	for ref, want := range map[string]string{
		`{"kind":"job","job":"job"}`:                                                       `"status_counts":{"completed":4,"infrastructure-error":1}`,
		`{"kind":"trial",` + b + `}`:                                                       `"value":null`,
		`{"kind":"criterion",` + a + `,"criterion":"cost"}`:                                `"score":3,"status":"scored"`,
		`{"kind":"evidence",` + b + `,"evidenceRef":"exception"}`:                          `"text":"it broke"`,
		`{"kind":"evidence",` + a + `,"criterion":"cost","evidenceRef":"verifier-result"}`: `"reward_affecting":true`,

		`{"kind":"job","job":"other"}`:                                                 "ref_not_found",
		`{"kind":"trial","job":"other","trial":"a__0"}`:                                "ref_not_found",
		`{"kind":"criterion",` + b + `,"criterion":"cost"}`:                            "ref_not_found",
		`{"kind":"evidence",` + a + `,"evidenceRef":"lock.json"}`:                      "ref_not_found",
		`{"kind":"evidence",` + b + `,"criterion":"reward","evidenceRef":"exception"}`: "ref_not_found",
		`{"kind":"job","job":"` + strings.Repeat("é", 320) + `"}`:                      "ref_not_found",

		`{"kind":"job","job":"` + strings.Repeat("é", 321) + `"}`: "ref_invalid",
		`result.json`:                                  "ref_invalid",
		`{"kind":"file","job":"job"}`:                  "ref_invalid",
		`{"kind":"job","job":""}`:                      "ref_invalid",
		`{"kind":"job",` + a + `}`:                     "ref_invalid",
		`{"kind":"trial","job":"job"}`:                 "ref_invalid",
		`{"kind":"criterion",` + a + `}`:               "ref_invalid",
		`{"kind":"evidence",` + a + `}`:                "ref_invalid",
		`{"kind":"trial",` + a + `,"criterion":"x"}`:   "ref_invalid",
		`{"kind":"job","job":"job","path":"x"}`:        "ref_invalid",
		`{"kind":"job","job":"/tmp"}`:                  "ref_invalid",
		`{"kind":"job","job":"a/../job"}`:              "ref_invalid",
		`{"kind":"job","job":".."}`:                    "ref_invalid",
		`{"kind":"job","job":"a\\b"}`:                  "ref_invalid",
		`{"kind":"job","job":"a\u0000"}`:               "ref_invalid",
		`{"kind":"job","job":"https://example.com/x"}`: "ref_invalid",
		`{"kind":"job","job":"file:x"}`:                "ref_invalid",
	} {
		r, err := evidence.ParseRef([]byte(ref))
		var record *evidence.Record
		if err == nil {
			record, err = s.Resolve(r)
		}
		if got := fault.CodeOf(err) + string(line(record)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", ref, got, want)
		}
	}
	s.Trials = nil
	if _, err := s.Resolve(s.Ledger[0].Ref()); fault.CodeOf(err) != "ref_omitted" {
		t.Errorf("a trial that is only in the ledger: %v", err)
	}
}

// What is accepted reads back the same, and could not leave a folder even if it were used as a path.
func FuzzRef(f *testing.F) {
	f.Add(`{"kind":"evidence","job":"j","trial":"t","criterion":"c","evidenceRef":"e"}`)
	f.Add(`{"kind":"trial","job":"a/b","trial":"a/.."}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := evidence.ParseRef([]byte(text))
		if err != nil {
			return
		}
		if again, err := evidence.ParseRef(line(r)); err != nil || again != r || !filepath.IsLocal(filepath.Join(r.Job, r.Trial, r.Criterion, r.Evidence)) {
			t.Fatalf("%+v, then %+v: %v", r, again, err)
		}
	})
}

// Every name, whatever it holds, gets a label that a ref takes, and that another name does not get.
func FuzzLabel(f *testing.F) {
	for _, name := range []string{"org/task", "../x", "/a", "~/a", `a\b`, "file:x", "a://b", "\x1b[2J", "\xff", strings.Repeat("é", 400), "token=x"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		label := evidence.Label(nil, name)
		if _, err := evidence.ParseRef(line(evidence.Ref{Kind: evidence.KindJob, Job: label})); err != nil && name != "" {
			t.Fatal(fmt.Sprintf("%q became %q: ", name, label), err)
		}
		if label == evidence.Label(nil, name+"x") {
			t.Fatalf("%q shares its label", name)
		}
	})
}
