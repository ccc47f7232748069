package hubtest

import (
	"slices"
	"testing"
)

func TestAVolumeKeepsOnlyWhatAMountWould(t *testing.T) {
	t.Parallel()
	s := New()
	defer s.Close()
	s.Put("acme/in", "dir/file", nil)
	s.CreateBucket("acme/out", Private)
	const work = `cd "$OUT"; mkdir __MACOSX fine; touch .DS_Store ._x __MACOSX/a fine/Thumbs.db 'C:\out' end... fine/kept; ln -s fine link`
	body := jobBody(t, work)
	_, answer := post(t, s.URL+"/api/jobs/acme", Token, body)
	s.WaitJobs()
	if keys := s.Keys("acme/out"); !slices.Equal(keys, []string{"fine/kept"}) {
		t.Errorf("the bucket has %q", keys)
	}
	if violations := s.Violations(); len(violations) != 7 {
		t.Errorf("violations: %q", violations)
	}
	if got, want := s.Count(), (Counts{API: 1, Received: int64(len(body)), Sent: int64(len(answer))}); got != want || s.Count() != (Counts{}) {
		t.Errorf("counted %+v, want %+v once", got, want)
	}
}
