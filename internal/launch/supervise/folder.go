package supervise

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/hfpipe/hfpipe/internal/launch"
	"github.com/hfpipe/hfpipe/internal/sys/fsys"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const reserveBytes = 4 << 10

// folder holds all that is known of one Job.
type folder string

type start struct {
	SchemaVersion string            `json:"schema_version"`
	Labels        map[string]string `json:"labels"`
	Time          time.Time         `json:"time"`
	Session       int               `json:"session"` // the supervisor's pid
	Scratch       string            `json:"scratch"`
	Grace         time.Duration     `json:"grace_ns,omitempty"`
}

// End is how a Job ended.
type End struct {
	State   launch.State  `json:"state"`
	Reason  launch.Reason `json:"reason,omitempty"`
	Message string        `json:"message,omitempty"`
	Time    time.Time     `json:"time,omitzero"`
}

// Failure returns the end of a Job that has failed just now.
func Failure(reason launch.Reason, format string, args ...any) End {
	return End{launch.Failed, reason, fmt.Sprintf(format, args...), time.Now().UTC()}
}

// Apply marks job as ended so.
func (e End) Apply(job *launch.Job) {
	job.State, job.Reason, job.Message, job.Ended = e.State, e.Reason, e.Message, e.Time
}

func (j Jobs) folder(id string) folder { return folder(filepath.Join(string(j), filepath.Base(id))) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) read(name string, v any) error {
	data, err := os.ReadFile(f.path(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fault.Reject("job_damaged", "not the state of a Job: %w", err).At(f.path(name)).WithHint("remove its folder")
	}
	return nil
}

func (f folder) write(name string, v any) error {
	data, err := canonical.MarshalLine(v)
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.path(name), data, 0o600, renameio.WithTempDir(string(f)))
}

// reserveEnd takes the room for end.json in advance, since a full disk is a common cause of a Job's end.
func (f folder) reserveEnd() error {
	return os.WriteFile(f.path(reserveName), make([]byte, reserveBytes), 0o600)
}

func (f folder) writeEnd(e End) error {
	data, err := canonical.MarshalLine(e)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.path(reserveName), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Truncate(int64(len(data))), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), f.path(endName))
}

// hold takes a lock, which lasts until every copy of the file is closed.
func (f folder) hold(name string) (*os.File, error) {
	file, err := os.OpenFile(f.path(name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := fsys.Lock(file); err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return file, nil
}

func (f folder) locked(name string) bool { return fsys.IsLocked(f.path(name)) }

// encode and decode carry orders and answers between two runs of one program. Unlike JSON, gob keeps any bytes in a path.
func encode(w io.Writer, v any) error { return gob.NewEncoder(w).Encode(v) }
func decode(r io.Reader, v any) error { return gob.NewDecoder(r).Decode(v) }
