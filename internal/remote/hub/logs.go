package hub

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/remote/retry"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const (
	maxLogEventBytes = 16 << 20
	// The stream has no mark between past and present. Silence for this share of the stall timeout (5 s) stands in.
	quietShare = 12
	// The pause before the next look at a stream that had nothing new grows to this multiple of the retry delay.
	maxIdleFactor = 15
)

// Logs copies what a Job has printed to w. With follow it goes on until the Job has ended.
// The Hub replays a stream from its start, so after a reconnect the lines already copied are skipped.
func (j *Jobs) Logs(ctx context.Context, id string, follow bool, w io.Writer) error {
	policy := j.client.config.Retry
	log := &logCopy{jobs: j, id: id, w: w}
	pace, idle := policy.Pace(), time.Duration(0)
	for {
		// Only a stream that began after the Job's end is known to hold every line.
		job, err := j.Inspect(ctx, id)
		if err != nil {
			return err
		}
		last, before := !follow || job.Ended(), log.seen
		err = log.stream(ctx, last)
		if log.seen > before {
			pace.Reset()
			idle = 0
		}
		switch {
		case err == nil && last:
			return nil
		case err == nil || !last && (fault.CodeOf(err) == "stalled" || errors.Is(err, ErrNotFound)):
			pace.Reset()
			idle = min(idle+policy.Delay, maxIdleFactor*policy.Delay)
			select {
			case <-time.After(idle):
			case <-ctx.Done():
			}
		default:
			if err := pace.Pause(ctx, err); err != nil {
				return err
			}
		}
	}
}

type logCopy struct {
	jobs *Jobs
	id   string
	w    io.Writer
	seen int // events so far, over all connections
}

// stream reads one connection. With last it stops at the present, and otherwise when the Job ends.
func (l *logCopy) stream(ctx context.Context, last bool) error {
	client := l.jobs.client
	// The Hub sends a keep-alive every 30 s.
	streamCtx, stop := context.WithCancel(retry.WithStall(ctx, 2*client.config.Retry.Stall))
	defer stop()
	req, err := client.request(streamCtx, http.MethodGet, l.jobs.routeOf(l.id)+"/logs", "", nil)
	if err != nil {
		return err
	}
	resp, _, err := client.send(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return refused(resp)
	}
	if last {
		quiet := &quietReader{Reader: resp.Body, patience: client.config.Retry.Stall / quietShare, stop: stop}
		now, _ := http.ParseTime(resp.Header.Get("Date"))
		err = l.copy(quiet, now, func(silence time.Duration) bool { return silence < quiet.patience })
		if ctx.Err() == nil && streamCtx.Err() != nil {
			return nil
		}
		return err
	}
	// After a failed build the stream stays open and empty for ever.
	return l.copy(resp.Body, time.Time{}, func(time.Duration) bool {
		job, err := l.jobs.Inspect(ctx, l.id)
		return err == nil && !job.Ended()
	})
}

// copy writes the new events of r, up to those of the second until, if that is set.
// At a keep-alive it asks goOn, with the time since the last event.
func (l *logCopy) copy(r io.Reader, until time.Time, goOn func(silence time.Duration) bool) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLogEventBytes)
	heard := time.Now()
	for position := 0; lines.Scan(); {
		if bytes.HasPrefix(lines.Bytes(), []byte(":")) && !goOn(time.Since(heard)) {
			return nil
		}
		var event struct {
			Data      *string
			Timestamp string
		}
		// A line that was cut short is no JSON, and comes again whole.
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); !ok || json.Unmarshal(data, &event) != nil || event.Data == nil {
			continue
		}
		heard = time.Now()
		if position++; position <= l.seen {
			continue
		}
		if when, _ := time.Parse(time.RFC3339, event.Timestamp); !until.IsZero() && when.Sub(until) > time.Second {
			return nil
		}
		l.seen = position
		if strings.HasPrefix(*event.Data, "===== Job started") {
			continue
		}
		if _, err := io.WriteString(l.w, strings.TrimSuffix(*event.Data, "\n")+"\n"); err != nil {
			return err
		}
		heard = time.Now() // a slow reader of w is no silence
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fault.Env("hub_answer", "a line of the log is over %d bytes", maxLogEventBytes).WithHint("read it at %s", l.jobs.Page(l.id))
	}
	return lines.Err()
}

// quietReader calls stop when a read waits too long.
type quietReader struct {
	io.Reader
	patience time.Duration
	stop     func()
}

func (r *quietReader) Read(p []byte) (int, error) {
	defer time.AfterFunc(r.patience, r.stop).Stop()
	return r.Reader.Read(p)
}
