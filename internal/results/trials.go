package results

import (
	"cmp"
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/layout"
)

// Trial is the tries of one planned trial, in order, and the one that counts.
type Trial struct {
	Tries []layout.Try
	// Counted points into Tries. It is nil while the trial is pending, and has no score if the trial has failed.
	Counted *layout.Try
}

// Scored reports whether the trial has a reward.
func (t Trial) Scored() bool { return t.Counted != nil && VerdictOf(t.Counted) == layout.Scored }

// Failed reports whether the trial has ended without a reward.
func (t Trial) Failed() bool { return t.Counted != nil && !t.Scored() }

// VerdictOf returns a try's verdict, or the one that the first release gave it.
func VerdictOf(t *layout.Try) layout.Verdict {
	switch {
	case t.Verdict != "":
		return t.Verdict
	case t.Problem == nil:
		return layout.Scored
	}
	return layout.Retryable
}

// Pick orders the tries of one trial and picks the one that counts: the first that is scored or unscored, or else the
// last of a trial that has used up its tries. A later round replaces an earlier one, unless that has a score.
//
// The order never depends on an outcome, so two Jobs that ran one trial give it no better chance than one.
func Pick(tries []layout.Try) Trial {
	tries = slices.Clone(tries)
	slices.SortStableFunc(tries, compareTries)
	tries = slices.CompactFunc(tries, func(a, b layout.Try) bool { return compareTries(a, b) == 0 })
	trial := Trial{Tries: tries}
	for rest := tries; len(rest) > 0 && !trial.Scored(); {
		end := 1
		for end < len(rest) && rest[end].Round == rest[0].Round {
			end++
		}
		trial.Counted, rest = pickInRound(rest[:end]), rest[end:]
	}
	return trial
}

func pickInRound(tries []layout.Try) (counted *layout.Try) {
	charged := 0
	for i := range tries {
		switch VerdictOf(&tries[i]) {
		case layout.Scored, layout.Unscored:
			return &tries[i]
		case layout.Retryable:
			if charged++; charged >= layout.MaxTries {
				counted = &tries[i]
			}
		case layout.Void:
		}
	}
	return counted
}

// compareTries returns 0 for two records of one try, which a kill between two writes can leave.
func compareTries(a, b layout.Try) int {
	return cmp.Or(cmp.Compare(a.Round, b.Round), cmp.Compare(a.Try, b.Try), cmp.Compare(a.JobAttempt, b.JobAttempt),
		cmp.Compare(digestOf(&a), digestOf(&b)))
}

func digestOf(t *layout.Try) string {
	if t.Files == nil {
		return ""
	}
	return t.Files.SHA256
}

// Trials groups the tries of a run by trial, in the order of the trials' ids, and applies [Pick] to each.
func Trials(tries []layout.Try) (trials []Trial) {
	tries = slices.Clone(tries)
	slices.SortStableFunc(tries, func(a, b layout.Try) int { return cmp.Compare(a.TrialID, b.TrialID) })
	for len(tries) > 0 {
		end := 1
		for end < len(tries) && tries[end].TrialID == tries[0].TrialID {
			end++
		}
		trials, tries = append(trials, Pick(tries[:end])), tries[end:]
	}
	return trials
}

// Progress returns what the trial adds to the progress of its Job.
func (t Trial) Progress() (p layout.Progress) {
	for i := range t.Tries {
		try := &t.Tries[i]
		if VerdictOf(try) != layout.Scored {
			p.FailedTries++
		}
		if try.Exception != "" {
			p.Add(layout.Progress{Exceptions: map[string]int{try.Exception: 1}})
		}
		if !try.Reused() {
			p.Usage = p.Plus(try.Usage)
		}
	}
	if t.Counted != nil && t.Counted.Reused() {
		p.Reused = 1
	}
	if t.Failed() {
		p.FailedTasks = []string{t.Counted.TaskName}
	} else if t.Scored() && t.Counted.Reward != nil {
		p.Rewards, p.MeanReward = 1, *t.Counted.Reward
	}
	return p
}
