package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/store"
)

func toolkitKey(digit string) string {
	return "toolkits/sha256/" + strings.Repeat(digit, 64) + "/toolkit.tar"
}

// plantToolkits stores one that a run names, and one that none does.
func plantToolkits(f fixture) {
	f.write(toolkitKey("a"), []byte("named"))
	f.write(toolkitKey("b"), []byte("unused"))
	f.write("toolkits/sha256/notes/file", nil)
	f.retain("run", packageLock)
	f.write("runs/run/launch.json", []byte(`{"toolkit_sha256":"`+strings.Repeat("a", 64)+`"}`))
	f.write("runs/run/log.txt", []byte(strings.Repeat("b", 64)))
}

func (f fixture) sweep(opts store.SweepOptions) (lines []string, err error) {
	err = f.store.Sweep(f.Context(), opts, func(l store.Leftover) error {
		lines = append(lines, fmt.Sprint(l.Kind, " ", l.URI[len(l.URI)-1:], " ", l.StoredBytes, " ", l.Action, " ", l.Reason))
		line, _ := canonical.MarshalLine(l)
		return clitest.Conforms("gc-leftover", line)
	})
	return lines, err
}

func (f fixture) wantSwept(opts store.SweepOptions, want ...string) {
	f.Helper()
	if got, err := f.sweep(opts); err != nil || !slices.Equal(got, want) {
		f.Errorf("Sweep = %q, %v\nwant    %q", got, err, want)
	}
}

// interrupted is a store with unfinished uploads.
type interrupted struct {
	objects.Store
	uploads   []objects.Info
	abandoned *[]string
	failure   error
}

func (i interrupted) Unfinished(context.Context) ([]objects.Info, error) { return i.uploads, nil }

func (i interrupted) Abandon(_ context.Context, upload objects.Info) error {
	*i.abandoned = append(*i.abandoned, upload.Key)
	return i.failure
}

func TestSweep(t *testing.T) {
	day := store.SweepOptions{Grace: 24 * time.Hour, Delete: true}
	cases(t, map[string]func(fixture, sample){
		"a toolkit goes once no run names it": func(f fixture, _ sample) {
			f.wantSwept(day)
			plantToolkits(f)
			f.unchangedBy(func() {
				f.wantSwept(store.SweepOptions{}, "toolkit b 6 would_delete unreachable")
				f.wantSwept(day, "toolkit b 6 kept grace")
			})
			f.aged(25*time.Hour).wantSwept(day, "toolkit b 6 deleted unreachable")
			check(f, f.objects.Delete(f.Context(), "runs/run/launch.json"))
			f.aged(25*time.Hour).wantSwept(day, "toolkit a 5 deleted unreachable")
			if left := f.snapshot("toolkits"); len(left) != 1 {
				f.Errorf("left: %q", left)
			}
		},
		"a submit under way keeps an old toolkit": func(f fixture, _ sample) {
			plantToolkits(f)
			old := time.Now().Add(-25 * time.Hour)
			check(f, os.Chtimes(f.objects.URI(toolkitKey("b")), old, old))
			f.retain("new-run", packageLock)
			f.wantSwept(day, "toolkit b 6 kept grace")
			f.write("runs/new-run/launch.json", []byte("{}"))
			f.wantSwept(day, "toolkit b 6 deleted unreachable")
		},
		"a run behind a link stops it": func(f fixture, _ sample) {
			plantToolkits(f)
			check(f, errors.Join(os.Rename(f.objects.URI("runs/run"), f.objects.URI("moved")), os.Symlink("../moved", f.objects.URI("runs/run"))))
			_, err := f.sweep(store.SweepOptions{Delete: true})
			f.wantRejected(err, "record_unreadable")
		},
		"a run is deleted meanwhile": func(f fixture, _ sample) {
			plantToolkits(f)
			f.once(1, "open", "runs/run/launch.json", func() { check(f, f.objects.Delete(f.Context(), "runs/run/launch.json")) }).
				wantSwept(store.SweepOptions{}, "toolkit a 5 would_delete unreachable", "toolkit b 6 would_delete unreachable")
		},
		"unfinished uploads of ours": func(f fixture, b sample) {
			old := time.Now().Add(-25 * time.Hour)
			o := interrupted{Store: f.objects, abandoned: new([]string), uploads: []objects.Info{
				{Key: b.payloadKey(), Size: 1, Modified: old}, {Key: b.manifestKey(), Size: 2, Modified: time.Now()}, {Key: "backups/x", Modified: old},
			}}
			f.store = store.On(o)
			f.wantSwept(day, "upload t 1 deleted unreachable", "upload n 2 kept grace")
			if !slices.Equal(*o.abandoned, []string{b.payloadKey()}) {
				f.Errorf("abandoned %q", *o.abandoned)
			}
			o.failure = errInjected
			f.store = store.On(o)
			if lines, err := f.sweep(day); !errors.Is(err, errInjected) || lines != nil {
				f.Errorf("Sweep = %q, %v", lines, err)
			}
		},
	})
}

func TestEachStepOfSweepFails(t *testing.T) {
	t.Parallel()
	failEachStep(t, plantToolkits, func(f fixture) error { _, err := f.sweep(store.SweepOptions{Delete: true}); return err }, func(f fixture) {
		_, err := f.objects.Stat(f.Context(), toolkitKey("a"))
		check(f, err)
	})
}
