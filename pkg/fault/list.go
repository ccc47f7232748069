package fault

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxListed = 50      // in a report for a person
	maxKept   = 100_000 // for a program; it bounds the memory that a hopeless input can claim
)

// List gathers the faults of one run. It keeps the first 50 by path and line, and counts the rest,
// so what it holds does not depend on the order in which files were visited.
// The zero value is empty. A List is not safe for concurrent use.
type List struct {
	Faults  []*Error
	Omitted int

	unlisted []*Error // those of Omitted that there was room for
}

// Add records a fault. Faults at one place keep the order in which they came.
func (l *List) Add(e *Error) {
	at := len(l.Faults)
	for at > 0 && comparePlaces(l.Faults[at-1], e) > 0 {
		at--
	}
	l.Faults = slices.Insert(l.Faults, at, e)
	if len(l.Faults) > maxListed {
		if maxListed+len(l.unlisted) < maxKept {
			l.unlisted = append(l.unlisted, l.Faults[maxListed])
		}
		l.Faults = l.Faults[:maxListed]
		l.Omitted++
	}
}

// All returns the faults by path and line, the omitted ones too, and counts those past 100,000, which are not kept.
func (l *List) All() (faults []*Error, dropped int) {
	faults = slices.Concat(l.Faults, l.unlisted)
	slices.SortStableFunc(faults, comparePlaces)
	return faults, l.Omitted - len(l.unlisted)
}

// Merge adds the faults of another list.
func (l *List) Merge(other *List) {
	faults, dropped := other.All()
	for _, e := range faults {
		l.Add(e)
	}
	l.Omitted += dropped
}

func comparePlaces(a, b *Error) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line))
}

// Err returns l, or nil if it is empty.
func (l *List) Err() error {
	if len(l.Faults) == 0 {
		return nil
	}
	return l
}

// Error returns one line for each fault.
func (l *List) Error() string {
	lines := make([]string, 0, len(l.Faults)+1)
	for _, e := range l.Faults {
		lines = append(lines, e.Error())
	}
	if l.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", l.Omitted))
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns the faults that were kept.
func (l *List) Unwrap() []error {
	errs := make([]error, len(l.Faults))
	for i, e := range l.Faults {
		errs[i] = e
	}
	return errs
}
