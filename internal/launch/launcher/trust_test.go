package launcher

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/launch/runstore"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// editRecord changes the stored record as someone with access to the store could, and returns its new digest.
func (f *fixture) editRecord(edit func(*runstore.Record)) string {
	f.t.Helper()
	record, err := runstore.Read(f.t.Context(), f.store, "run")
	f.must(err)
	edit(&record)
	f.must(runstore.Replace(f.t.Context(), f.store, record))
	record, err = runstore.Read(f.t.Context(), f.store, "run")
	f.must(err)
	return record.Digest()
}

// retryAfresh fails every Job, and retries as a new command would.
func (f *fixture) retryAfresh() error {
	for i := range f.service.jobs {
		f.service.jobs[i].State = launch.Failed
	}
	h, err := f.Find(f.t.Context(), "run", f.store.URI(""))
	if err == nil {
		_, err = h.RetryJobs(f.t.Context(), false)
	}
	return err
}

func (f *fixture) moveToAnotherMachine() { f.Index = runstore.Index(f.t.TempDir()) }

func TestAnEditedRecordStartsNothingUntilItIsApproved(t *testing.T) {
	t.Parallel()
	for field, edit := range map[string]func(*runstore.Record){
		"command":      func(r *runstore.Record) { r.Requests[1].Command = []string{"sh", "-c", "true"} },
		"secret_names": func(r *runstore.Record) { r.Requests[0].SecretNames = []string{"HF_TOKEN", "OTHER"} },
		"environment":  func(r *runstore.Record) { r.Requests[0].Environment["BASH_ENV"] = "script" },
		"volumes":      func(r *runstore.Record) { r.Requests[0].Volumes[0].Prefix = "elsewhere" },
		"image":        func(r *runstore.Record) { r.Requests[0].Image = "another" },
		"options":      func(r *runstore.Record) { r.Options = json.RawMessage(`{"prepare":"true"}`) },
		"Jobs":         func(r *runstore.Record) { r.Requests = r.Requests[:1] },
	} {
		for _, elsewhere := range []bool{false, true} {
			f := newFixture(t)
			f.started()
			if f.environ["HARBOR_HF_JOB_OTHER"] = "value"; elsewhere {
				f.moveToAnotherMachine()
			}
			digest := f.editRecord(edit)
			f.Approved = "sha256:" + madeUp
			err := f.retryAfresh()
			if f.fails(err, "record_untrusted"); err == nil || !strings.Contains(err.Error(), field) || len(f.service.starts) != 2 {
				t.Fatalf("%s: got %v after %d starts", field, err, len(f.service.starts))
			}
			if hint := faultsOf(err)[0].Hint; !strings.HasSuffix(hint, "--approve "+digest) {
				t.Errorf("%s: the hint is %q", field, hint)
			}
			f.Approved = digest
			f.must(f.retryAfresh())
			f.Approved = "" // an approval is remembered
			f.must(f.retryAfresh())
		}
	}
}

func TestWhatThePlanGivesRetriesFromAnyMachine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Mirror = "http://127.0.0.1:1"
	f.started()
	f.moveToAnotherMachine()
	f.must(f.retryAfresh())
}

func TestAnEntrypointOfOnesOwnRetriesOnlyFromItsMachine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Requests[0].Command = []string{"mine"}
	f.started()
	f.must(f.retryAfresh())
	f.moveToAnotherMachine()
	f.fails(f.retryAfresh(), "record_untrusted")
	f.started() // to submit the same again is to vouch for it
	f.must(f.retryAfresh())
}

func TestATargetGetsNoOptionsThatAreNotTrusted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	cleaning := &cleaningService{service: f.service}
	f.target = cleaning
	f.started()
	f.service.jobs = f.service.jobs[:1]
	f.editRecord(func(r *runstore.Record) { r.Options = json.RawMessage(`{"cleanup":"true"}`) })
	h, err := f.Find(t.Context(), "run", "")
	f.must(err)
	_, err = h.Status(t.Context())
	f.must(err)
	_, archiveErr := h.Archive(t.Context())
	_, deleteErr := h.Delete(t.Context(), false)
	_, submitErr := f.submit()
	for _, err := range []error{archiveErr, deleteErr, submitErr} {
		f.fails(err, "record_untrusted")
	}
	if f.jobsAre("job-1=running"); h.run.Options != nil || cleaning.saw != "" {
		t.Errorf("the target got the options %s, and its cleanup saw %q", h.run.Options, cleaning.saw)
	}
}

func TestAnotherPlanOrTargetUnderThisMachinesIDIsNotEvenOpened(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.started()
	f.editRecord(func(r *runstore.Record) { r.Target = "ssh://another.invalid" })
	f.Open = nil
	_, err := f.Find(t.Context(), "run", "")
	f.fails(err, "record_untrusted")
}

// The first release noted only the store, just after the record.
func TestARecordOfTheFirstReleaseIsTrustedIfItIsOlderThanItsNote(t *testing.T) {
	t.Parallel()
	for age, code := range map[time.Duration]string{time.Hour: "", -time.Hour: "record_untrusted"} {
		f := newFixture(t)
		f.Requests[0].Command = []string{"mine"}
		f.started()
		f.moveToAnotherMachine()
		f.must(os.WriteFile(filepath.Join(string(f.Index), "run"), []byte(f.store.URI("")+"\n"), 0o600))
		written := time.Now().Add(-age)
		f.must(os.Chtimes(f.store.URI(runstore.Key("run")), written, written))
		if err := f.retryAfresh(); (err == nil) != (code == "") || err != nil && fault.CodeOf(err) != code {
			t.Errorf("a record that is %v old: %v", age, err)
		}
	}
}
