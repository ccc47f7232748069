package hubtest

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Job is the state of a Job at one moment.
type Job struct {
	ID, Namespace  string
	Spec           JobSpec
	Stage, Message string
	Log            []string
}

// Ended reports whether the Job's stage is final.
func (j Job) Ended() bool { return j.Stage != "SCHEDULING" && j.Stage != "RUNNING" }

type job struct {
	Job
	created, started, finished time.Time
	logged                     []time.Time // for each line of Log
	writesTo                   []*bucket
	cancel                     func()
	changed                    chan struct{} // closed, and replaced, at each change
}

func (j *job) announce() {
	close(j.changed)
	j.changed = make(chan struct{})
}

// Jobs returns all Jobs, oldest first.
func (s *Server) Jobs() []Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Job
	for _, j := range s.jobs {
		all = append(all, j.Job)
	}
	return all
}

// WaitJobs returns all Jobs once none is left to run.
func (s *Server) WaitJobs() []Job {
	for i := 0; ; {
		s.mu.Lock()
		if i == len(s.jobs) {
			s.mu.Unlock()
			return s.Jobs()
		}
		ended, changed := s.jobs[i].Ended(), s.jobs[i].changed
		s.mu.Unlock()
		if ended {
			i++
		} else {
			<-changed
		}
	}
}

// HoldJobs keeps each Job that is created from now on in SCHEDULING, until it is cancelled or release is called.
func (s *Server) HoldJobs() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gate := make(chan struct{})
	s.gate = gate
	return func() { close(gate) }
}

func (s *Server) jobRoutes(mux *http.ServeMux) {
	const api = "/api/jobs/{namespace}"
	route := func(pattern string, write bool, handle func(http.ResponseWriter, *http.Request, *job)) {
		s.handleLocked(mux, pattern, write, func(w http.ResponseWriter, r *http.Request) {
			for _, j := range s.jobs {
				if j.ID == r.PathValue("id") && j.Namespace == r.PathValue("namespace") {
					handle(w, r, j)
					return
				}
			}
			fail(w, http.StatusNotFound, "no such Job")
		})
	}
	mux.HandleFunc("GET /api/jobs/hardware", hardware)
	mux.HandleFunc("POST "+api, s.createJob)
	mux.HandleFunc("GET "+api, s.listJobs)
	route("GET "+api+"/{id}", false, func(w http.ResponseWriter, _ *http.Request, j *job) { answer(w, j.view()) })
	route("GET "+api+"/{id}/logs", false, s.streamLog)
	route("POST "+api+"/{id}/cancel", true, func(w http.ResponseWriter, _ *http.Request, j *job) {
		if j.Ended() {
			fail(w, http.StatusConflict, "the Job has ended")
			return
		}
		j.cancel()
		if j.Stage == "SCHEDULING" {
			j.end("CANCELED", "")
		}
		answer(w, j.view())
	})
}

func (j *job) end(stage, message string) {
	j.Stage, j.Message, j.finished = stage, message, time.Now()
	j.announce()
}

// jobView shows the names of the secrets in place of their values.
type jobView struct {
	JobSpec
	Secrets    []string           `json:"secrets"`
	ID         string             `json:"id"`
	CreatedAt  string             `json:"createdAt"`
	StartedAt  string             `json:"startedAt,omitempty"`
	FinishedAt string             `json:"finishedAt,omitempty"`
	Owner      map[string]string  `json:"owner"`
	Status     map[string]*string `json:"status"`
	order      string
}

func (j *job) view() jobView {
	v := jobView{
		JobSpec: j.Spec, Secrets: append([]string{}, slices.Sorted(maps.Keys(j.Spec.Secrets))...), ID: j.ID,
		CreatedAt: timestamp(j.created), StartedAt: timestamp(j.started), FinishedAt: timestamp(j.finished),
		Owner:  map[string]string{"id": strings.Repeat("f", 24), "name": j.Namespace, "type": "user"},
		Status: map[string]*string{"stage": new(j.Stage), "message": nil},
	}
	if j.Message != "" {
		v.Status["message"] = new(j.Message)
	}
	return v
}

func (s *Server) createJob(w http.ResponseWriter, r *http.Request) {
	var spec JobSpec
	if !authorized(w, r, true) || !decode(w, r, &spec) {
		return
	}
	if err := spec.validate(); err != nil {
		fail(w, http.StatusBadRequest, "%v", err)
		return
	}
	var id [12]byte
	rand.Read(id[:])
	ctx, cancel := context.WithCancel(s.life)
	s.mu.Lock()
	defer s.mu.Unlock()
	j := &job{
		Job:     Job{ID: hex.EncodeToString(id[:]), Namespace: r.PathValue("namespace"), Spec: spec, Stage: "SCHEDULING"},
		created: time.Now(), cancel: cancel, changed: make(chan struct{}),
	}
	s.jobs = append(s.jobs, j)
	gate := s.gate
	s.running.Go(func() { s.run(ctx, j, gate) })
	answer(w, j.view())
}

// listJobs answers with the newest Job first.
func (s *Server) listJobs(w http.ResponseWriter, r *http.Request) {
	if !authorized(w, r, false) {
		return
	}
	stages, labels := r.URL.Query()["stage"], r.URL.Query()["label"]
	s.mu.Lock()
	defer s.mu.Unlock()
	var views []jobView
	for i, j := range slices.Backward(s.jobs) {
		lacking := slices.ContainsFunc(labels, func(label string) bool {
			key, want, _ := strings.Cut(label, "=")
			value, ok := j.Spec.Labels[key]
			return !ok || value != want
		})
		if j.Namespace == r.PathValue("namespace") && !lacking && (stages == nil || slices.Contains(stages, j.Stage)) {
			view := j.view()
			view.order = strconv.Itoa(1e9 - 1 - i)
			views = append(views, view)
		}
	}
	page(s, w, r, views, func(v jobView) string { return v.order })
}

// streamLog replays the log and follows it to the Job's end. It holds the server's lock only between writes.
func (s *Server) streamLog(w http.ResponseWriter, r *http.Request, j *job) {
	w.Header().Set("Content-Type", "text/event-stream")
	next := 0
	if tail, err := strconv.Atoi(r.URL.Query().Get("tail")); err == nil && tail >= 0 {
		next = max(0, len(j.Log)-tail)
	}
	for over := false; !over; {
		lines, times, changed := j.Log, j.logged, j.changed
		over = j.Ended()
		s.mu.Unlock()
		for ; next < len(lines); next++ {
			event, _ := json.Marshal(map[string]string{"data": lines[next], "timestamp": timestamp(times[next])})
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
		_ = http.NewResponseController(w).Flush()
		if !over {
			select {
			case <-changed:
			case <-time.After(s.KeepAlive):
				fmt.Fprint(w, ": keep-alive\n\n")
			case <-r.Context().Done():
				over = true
			}
		}
		s.mu.Lock()
	}
}
