package results

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	testPlan   = "sha256:plan"
	testSecret = "made-up-value-0123456789"
)

var controller = layout.Job{RunID: "r"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// output is a run's output in memory.
type output struct {
	files    map[string][]byte
	opened   atomic.Int64
	warnings []string
}

func newOutput() *output { return &output{files: map[string][]byte{}} }

func (o *output) open(_ context.Context, name string) (io.ReadCloser, error) {
	o.opened.Add(1)
	data, ok := o.files[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (o *output) warn(f *fault.Error) {
	o.warnings = append(o.warnings, f.Code+" "+filepath.Base(f.Path))
}

// pack returns a try whose frame lies in a file of its own.
func (o *output) pack(t testing.TB, trial string, number int, verdict layout.Verdict, dir string) layout.Try {
	t.Helper()
	var frame bytes.Buffer
	span, err := (&Packer{Mask: redact.New(testSecret), Warn: o.warn}).Pack(&frame, dir, fmt.Sprintf("%s__%d", trial, number))
	must(t, err)
	span.Archive = "spool/" + span.Name
	o.files[span.Archive] = frame.Bytes()
	return layout.Try{
		TrialID: trial, ExecutionID: "e", TaskName: trial, LogicalAttempt: 1, Try: number, JobAttempt: 1, Call: "c",
		Outcome: layout.Outcome{Verdict: verdict}, Files: &span,
	}
}

func (o *output) addBatch(t testing.TB, name string, tries ...layout.Try) (archive string) {
	t.Helper()
	var data bytes.Buffer
	batch, err := Write(context.Background(), &data, o.open, testPlan, tries)
	must(t, err)
	record, archive := controller.Batch(name)
	o.files[archive] = data.Bytes()
	o.files[record], err = canonical.MarshalLine(batch)
	must(t, err)
	return archive
}

func (o *output) trials(t testing.TB) []Trial {
	t.Helper()
	var names []string
	for name := range o.files {
		names = append(names, name)
	}
	tries, err := Read(context.Background(), o.open, names, testPlan)
	must(t, err)
	return Trials(tries)
}

func (o *output) unpack(t testing.TB, dest string) error {
	t.Helper()
	trials := o.trials(t)
	o.opened.Store(0)
	return (&Unpacker{Open: o.open, Dest: Folder{Dir: dest, RunID: "r"}, Warn: o.warn}).Unpack(context.Background(), trials)
}

func trialDir(t testing.TB, reward float64) string {
	t.Helper()
	dir := t.TempDir()
	result := fmt.Sprintf(`{"agent_info":{"name":"oracle"},"source":"s","verifier_result":{"rewards":{"reward":%g}}}`, reward)
	must(t, os.WriteFile(filepath.Join(dir, "result.json"), []byte(result), 0o600))
	return dir
}

// tree describes each entry below dir by its owner's mode bits and its content.
func tree(t testing.TB, dir string) map[string]string {
	t.Helper()
	entries := map[string]string{}
	must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		content, _ := os.Readlink(name)
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(name)
			must(t, err)
			content = string(data)
		}
		entries[name[len(dir)+1:]] = fmt.Sprint(info.Mode()&^0o077, " ", content)
		return nil
	}))
	return entries
}

func TestModesEmptyFoldersAndOddNamesSurvive(t *testing.T) {
	t.Parallel()
	dir, dest, o := trialDir(t, 1), t.TempDir(), newOutput()
	must(t, os.MkdirAll(filepath.Join(dir, "__MACOSX/empty"), 0o755))
	for _, name := range []string{".DS_Store", "._x", `C:\out.txt`, "end...", "a\nb", "caf\xe9", strings.Repeat("n", 255), "run"} {
		_ = os.WriteFile(filepath.Join(dir, name), []byte(name), 0o755) // some disks refuse some of them
	}
	must(t, os.Symlink("run", filepath.Join(dir, "link")))
	want := tree(t, dir)
	must(t, os.Symlink("../../x", filepath.Join(dir, "escape")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, testSecret), []byte("key="+testSecret), 0o600))
	want[redact.Mask] = "-rw------- key=" + redact.Mask

	archive := o.addBatch(t, "1", o.pack(t, "a", 1, layout.Scored, dir), o.pack(t, "b", 1, layout.Scored, trialDir(t, 0)))
	must(t, o.unpack(t, dest))
	if got := tree(t, filepath.Join(dest, "controller/results/e/a__1")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if want := []string{"secret_masked [redacted]", "file_left_out pipe", "file_not_unpacked escape"}; !reflect.DeepEqual(o.warnings, want) {
		t.Errorf("warnings %q, want %q", o.warnings, want)
	}
	result, err := os.ReadFile(filepath.Join(dest, "controller/results/e/result.json"))
	if must(t, err); !bytes.Contains(result, []byte(`"oracle__s":{"n_trials":2,"n_errors":0,"metrics":[{"mean":0.5}]`)) {
		t.Errorf("the job's result is %s", result)
	}

	t.Run("with common tools", func(t *testing.T) {
		for _, tool := range []string{"zstd", "sha256sum"} {
			if _, err := exec.LookPath(tool); err != nil {
				t.Skip(err)
			}
		}
		cmd := exec.Command("sh", "-ec", "zstd -dc | tar xf -; sha256sum -c a__1.sha256 b__1.sha256")
		cmd.Dir, cmd.Stdin = t.TempDir(), bytes.NewReader(o.files[archive])
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
	})
}

func TestUnpackContinuesAndFollowsFreshTries(t *testing.T) {
	t.Parallel()
	dest, o := t.TempDir(), newOutput()
	o.addBatch(t, "1", o.pack(t, "a", 1, layout.Scored, trialDir(t, 1)))
	o.addBatch(t, "2", o.pack(t, "b", 1, layout.Unscored, trialDir(t, 0)))
	must(t, o.unpack(t, dest))
	if must(t, o.unpack(t, dest)); o.opened.Load() != 0 {
		t.Errorf("a second fetch opened %d archives", o.opened.Load())
	}
	fresh := o.pack(t, "b", 2, layout.Scored, trialDir(t, 1))
	fresh.Round = 1
	o.addBatch(t, "3", fresh)
	must(t, o.unpack(t, dest))
	atOnce := t.TempDir()
	must(t, o.unpack(t, atOnce))
	got := tree(t, dest)
	if want := tree(t, atOnce); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got["controller/attempt-1/calls/c/job/b__1"] == "" || got["controller/results/e/b__2"] == "" || got["controller/results/e/b__1"] != "" {
		t.Errorf("the tries of b lie in the wrong places: %q", got)
	}
}

func TestDamageCostsOnlyItsOwnTry(t *testing.T) {
	t.Parallel()
	o := newOutput()
	archive := o.addBatch(t, "1", o.pack(t, "a", 1, layout.Scored, trialDir(t, 1)), o.pack(t, "b", 1, layout.Scored, trialDir(t, 1)))
	whole, trials := o.files[archive], o.trials(t)
	second := int(trials[1].Counted.Files.Offset)
	for at := 0; at < len(whole)-len(endFrame); at += 13 {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 0x10
		for kind, data := range map[string][]byte{"flipped": flipped, "cut": whole[:at]} {
			o.files[archive] = data
			dest := t.TempDir()
			err, got := o.unpack(t, dest), tree(t, dest)
			wantA, wantB := at >= second, at < second && kind == "flipped"
			if !isDamage(err) || (got["controller/results/e/a__1"] != "") != wantA || (got["controller/results/e/b__1"] != "") != wantB {
				t.Fatalf("%s at %d: %v, with %q", kind, at, err, got)
			}
			lost, err := Check(t.Context(), o.open, []*layout.Try{trials[0].Counted, trials[1].Counted})
			if must(t, err); len(lost) != map[bool]int{true: 1, false: 2}[wantA || wantB] {
				t.Fatalf("%s at %d: Check finds %d lost", kind, at, len(lost))
			}
		}
	}
}

func TestCopiedTriesOutliveTheirArchive(t *testing.T) {
	t.Parallel()
	dir, dest, o := trialDir(t, 1), t.TempDir(), newOutput()
	old := o.addBatch(t, "old", o.pack(t, "a", 1, layout.Scored, trialDir(t, 0)), o.pack(t, "b", 1, layout.Scored, dir))
	carried := *o.trials(t)[1].Counted
	carried.TrialID = "new"
	o.addBatch(t, "new", carried)
	delete(o.files, old)
	delete(o.files, strings.Replace(old, ".tar.zst", ".json", 1))
	must(t, o.unpack(t, dest))
	if got, want := tree(t, filepath.Join(dest, "controller/results/e/b__1")), tree(t, dir); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadRefusesAnotherPlanAndSkipsTruncatedRecords(t *testing.T) {
	t.Parallel()
	o := newOutput()
	o.addBatch(t, "1", o.pack(t, "a", 1, layout.Scored, trialDir(t, 1)))
	record, _ := controller.Batch("1")
	if _, err := Read(t.Context(), o.open, []string{record}, "sha256:other"); fault.CodeOf(err) != "foreign_output" {
		t.Errorf("got %v", err)
	}
	o.files[record] = o.files[record][:100]
	if trials := o.trials(t); len(trials) != 0 {
		t.Errorf("got %v", trials)
	}
}

func TestPick(t *testing.T) {
	t.Parallel()
	verdicts := map[rune]layout.Verdict{'S': layout.Scored, 'U': layout.Unscored, 'R': layout.Retryable, 'V': layout.Void}
	// A bar starts a round of retry --failed. The value is the try that counts, or 0.
	for history, want := range map[string]int{
		"": 0, "S": 1, "SS": 1, "US": 1, "RS": 2, "RR": 0, "RRR": 3, "RVRVV": 0, "RRRV": 3, "RRRS": 4,
		"U|S": 2, "U|R": 0, "U|V": 0, "RRR|RRR": 6, "S|S": 1, "U|U|S": 3,
	} {
		var tries []layout.Try
		round := 0
		for _, letter := range history {
			if letter == '|' {
				round++
				continue
			}
			try := layout.Try{Try: len(tries) + 1, Round: round, Outcome: layout.Outcome{Verdict: verdicts[letter]}}
			tries = append([]layout.Try{try}, tries...)
		}
		trial, got := Pick(append(tries, tries...)), 0
		if trial.Counted != nil {
			got = trial.Counted.Try
		}
		if got != want || len(trial.Tries) != len(tries) {
			t.Errorf("%s: try %d of %d counts, want %d", history, got, len(trial.Tries), want)
		}
	}
}
