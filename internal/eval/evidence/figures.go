package evidence

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/harbor"
)

const worstTasksListed = 30

// Figures is what the owner of a benchmark looks for beyond the totals. All of it follows from the ledger and the earlier tries.
// What has a score is of the primary metric.
type Figures struct {
	Primary    Estimate      `json:"primary"`
	PassAtK    []PassAt      `json:"pass_at_k,omitempty"`
	Datasets   []DatasetMean `json:"datasets,omitempty"` // if there are several
	WorstTasks []TaskMean    `json:"worst_tasks,omitempty"`
	Activity
}

// Activity is what went wrong in a run, what it consumed, and where its trials came from.
type Activity struct {
	// WithException counts the trials that ended in one, valid or not. Exceptions has the most frequent types first.
	WithException int              `json:"n_trials_with_exception"`
	Exceptions    []ExceptionCount `json:"exceptions,omitempty"`
	Usage         Amounts          `json:"usage,omitempty"`
	// EarlierTries counts the tries that did not count. RetriedOnRequest counts those of them that retry --failed replaced.
	EarlierTries     int     `json:"n_earlier_tries,omitempty"`
	RetriedOnRequest int     `json:"n_retried_on_request,omitempty"`
	EarlierUsage     Amounts `json:"earlier_usage,omitempty"`
	// Runs counts the trials by the run that produced them.
	Runs map[string]int `json:"runs,omitempty"`
}

// ExceptionCount counts one type of exception. For a try that had none, Type is the code of its problem.
type ExceptionCount struct {
	Type         string       `json:"type"`
	Fault        harbor.Fault `json:"fault"`
	Valid        int          `json:"n_valid"`
	Invalid      int          `json:"n_invalid"`
	EarlierTries int          `json:"n_earlier_tries"`
}

// DatasetMean is the score on one of a job's datasets.
type DatasetMean struct {
	Dataset string `json:"dataset"`
	Estimate
}

// TaskMean is the score on one task.
type TaskMean struct {
	Task  string  `json:"task"`
	Mean  float64 `json:"mean"`
	Valid int     `json:"n_valid"`
}

// Refigure computes the figures, also for a summary of the first release, which has none.
func (s *Summary) Refigure() Figures {
	primary := s.Contract.Metric(s.Contract.PrimaryMetric)
	scores, ranked := s.Scores(primary.ID), s.RankedTasks()
	f := Figures{Primary: scores.Estimate(), Datasets: s.datasetMeans(scores), Activity: s.activity()}
	f.WorstTasks = append(f.WorstTasks, ranked[:min(len(ranked), worstTasksListed)]...)
	if primary.Direction == identity.Maximize {
		f.PassAtK = scores.passAtK()
	}
	return f
}

// RankedTasks returns the tasks that have a score, the worst first.
func (s *Summary) RankedTasks() (ranked []TaskMean) {
	primary := s.Contract.Metric(s.Contract.PrimaryMetric)
	for task, values := range s.Scores(primary.ID) {
		ranked = append(ranked, TaskMean{task, Mean(values), len(values)})
	}
	slices.SortFunc(ranked, func(a, b TaskMean) int {
		order := cmp.Compare(a.Mean, b.Mean)
		if primary.Direction == identity.Minimize {
			order = -order
		}
		return cmp.Or(order, strings.Compare(a.Task, b.Task))
	})
	return ranked
}

func (s *Summary) datasetMeans(scores TaskScores) (means []DatasetMean) {
	datasets := map[string]TaskScores{}
	for _, e := range s.Ledger {
		if e.Dataset != "" && datasets[e.Dataset] == nil {
			datasets[e.Dataset] = TaskScores{}
		}
		if values := scores[e.Task]; e.Dataset != "" && values != nil {
			datasets[e.Dataset][e.Task] = values
		}
	}
	names, _ := Bound(slices.Sorted(maps.Keys(datasets)))
	for _, name := range names {
		means = append(means, DatasetMean{name, datasets[name].Estimate()})
	}
	return means
}

// Entries returns the ledger. In a summary of the first release only the trials that are told in full name their
// exception, and whole says whether those are all.
func (s *Summary) Entries() (entries []Entry, whole bool) {
	if s.Figures != nil {
		return s.Ledger, true
	}
	raised := map[Ref]string{}
	for _, t := range s.Trials {
		raised[t.Ref] = t.entry().Exception
	}
	entries = slices.Clone(s.Ledger)
	for i := range entries {
		entries[i].Exception = raised[entries[i].Ref()]
	}
	return entries, s.OmittedTrials == 0
}

func (s *Summary) activity() (a Activity) {
	counts, runs := map[string]*ExceptionCount{}, map[string]int{}
	countOf := func(name string) *ExceptionCount {
		if counts[name] == nil {
			counts[name] = &ExceptionCount{Type: name, Fault: harbor.FaultOf(name)}
		}
		return counts[name]
	}
	entries, _ := s.Entries()
	var usages, earlier []Usage
	for _, e := range entries {
		usages = append(usages, e.Usage)
		if e.Run != "" {
			runs[e.Run]++
		}
		if e.Exception == "" {
			continue
		}
		if a.WithException++; e.Status == Completed {
			countOf(e.Exception).Valid++
		} else {
			countOf(e.Exception).Invalid++
		}
	}
	for _, try := range s.EarlierTries {
		earlier = append(earlier, try.Usage)
		if countOf(try.Cause).EarlierTries++; try.OnRequest {
			a.RetriedOnRequest++
		}
	}
	a.EarlierTries, a.Usage, a.EarlierUsage = len(earlier), amountsOf(usages), amountsOf(earlier)
	if len(runs) > 0 {
		a.Runs = runs
	}
	sorted, _ := Bound(slices.SortedFunc(maps.Values(counts), func(x, y *ExceptionCount) int {
		return cmp.Or(cmp.Compare(y.Valid+y.Invalid, x.Valid+x.Invalid), cmp.Compare(y.EarlierTries, x.EarlierTries), strings.Compare(x.Type, y.Type))
	}))
	for _, count := range sorted {
		a.Exceptions = append(a.Exceptions, *count)
	}
	return a
}

// TotalCost returns what all tries cost together, in US dollars.
func (a Activity) TotalCost() float64 { return a.Usage[Cost].Total + a.EarlierUsage[Cost].Total }
