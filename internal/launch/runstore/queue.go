package runstore

import (
	"context"
	"errors"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/text/record"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

const (
	queueSchema   = "hfpipe/launch-queue/v1"
	maxQueueBytes = 64 << 20
)

// Queue is runs/RUN_ID/queue.json: the starts that wait for a place among the run's Jobs in flight.
// An entry is spent once its Job has that attempt, so the queue is not rewritten as it drains.
type Queue struct {
	SchemaVersion string `json:"schema_version"`
	// Starts are by the name of the Job.
	Starts map[string]Start `json:"starts"`
}

// Start asks for one attempt at a Job.
type Start struct {
	Attempt int `json:"attempt"`
	// RetryFailed gives fresh tries to the trials that have no score.
	RetryFailed bool `json:"retry_failed,omitempty"`
}

func queueKey(runID string) string { return "runs/" + runID + "/queue.json" }

// ReadQueue returns no starts if the run has no queue.
func ReadQueue(ctx context.Context, store objects.Store, runID string) (map[string]Start, error) {
	data, err := objects.ReadAll(ctx, store, queueKey(runID), maxQueueBytes)
	if errors.Is(err, objects.ErrNotFound) {
		return nil, nil
	}
	var queue Queue
	if err == nil {
		err = record.Parse(data, &queue, "record_invalid", "record_invalid", queueSchema)
	}
	return queue.Starts, err
}

// WriteQueue replaces the run's queue. Of two racing writers either may win.
func WriteQueue(ctx context.Context, store objects.Store, runID string, starts map[string]Start) error {
	data, err := canonical.MarshalLine(Queue{queueSchema, starts})
	if err != nil {
		return err
	}
	if err := DeleteQueue(ctx, store, runID); err != nil {
		return err
	}
	if err := store.Put(ctx, queueKey(runID), objects.Bytes(data)); !errors.Is(err, objects.ErrExists) {
		return err
	}
	return nil
}

// DeleteQueue drops the starts that wait.
func DeleteQueue(ctx context.Context, store objects.Store, runID string) error {
	return store.Delete(ctx, queueKey(runID))
}
