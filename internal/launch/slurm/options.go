package slurm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/sys/proc"
	"github.com/hfpipe/hfpipe/internal/text/record"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/plan"
)

const optionsSchema = "hfpipe/slurm-options/v1"

// Flags are the options as a user types them.
type Flags struct {
	Partition string   `group:"slurm" nonempty:"" placeholder:"NAME" help:"The Slurm partition."`
	Account   string   `group:"slurm" nonempty:"" placeholder:"NAME" help:"The Slurm account to charge."`
	Sbatch    []string `group:"slurm" sep:"none" placeholder:"OPTION=VALUE" help:"Pass a long option to sbatch, such as cpus-per-task=8, mem=16G, time=4:00:00 or requeue. Repeatable."`
}

// Options are what launch.json keeps for the target.
type Options struct {
	SchemaVersion string   `json:"schema_version" jsonschema:"enum=hfpipe/slurm-options/v1"`
	Sbatch        []string `json:"sbatch"` // long options, without their dashes
}

// Options returns nil if no flag was given.
func (f *Flags) Options() (json.RawMessage, error) {
	o := Options{SchemaVersion: optionsSchema}
	if f.Partition != "" {
		o.Sbatch = append(o.Sbatch, "partition="+f.Partition)
	}
	if f.Account != "" {
		o.Sbatch = append(o.Sbatch, "account="+f.Account)
	}
	for _, option := range f.Sbatch {
		o.Sbatch = append(o.Sbatch, strings.TrimPrefix(option, "--"))
	}
	if err := o.validate(); err != nil || o.Sbatch == nil {
		return nil, err
	}
	return canonical.Marshal(o)
}

func parseOptions(data json.RawMessage) (o Options, _ error) {
	if len(data) == 0 {
		return o, nil
	}
	if err := record.Parse(data, &o, "record_invalid", "record_invalid", optionsSchema); err != nil {
		return o, err
	}
	return o, o.validate()
}

var (
	optionName = regexp.MustCompile(`^[a-z][a-z-]+$`)
	// reserved options would export the environment, or lose track of the array. sbatch also takes a prefix of a name.
	reserved = []string{
		"array", "chdir", "clusters", "error", "export", "export-file", "get-user-env", "help", "job-name", "output",
		"quiet", "test-only", "usage", "version", "wait", "wrap",
	}
)

func (o Options) validate() error {
	for _, option := range o.Sbatch {
		name, _, _ := strings.Cut(option, "=") // the value is not echoed: for export it may be a secret
		if !optionName.MatchString(name) {
			return fault.Usage("--sbatch takes one long option of sbatch, not %q", name).WithHint("write, say, --sbatch cpus-per-task=8")
		}
		if slices.ContainsFunc(reserved, func(full string) bool { return strings.HasPrefix(full, name) }) {
			return fault.Usage("--sbatch %s: hfpipe sets or needs this option itself", name).WithHint("leave it out; --env NAME=VALUE gives a Job a variable")
		}
	}
	return nil
}

// arguments returns those of sbatch for one array. The user's options override the defaults before them.
//
// A job is not requeued unless the user asks, since a node that Slurm has given up on may still be running it.
func (o Options) arguments(requests []plan.Job) []string {
	const marginMinutes = 3 // for the supervisor to stop Harbor at the Job's own timeout
	args := []string{"--no-requeue", "--nodes=1"}
	longest := slices.MaxFunc(requests, func(a, b plan.Job) int { return a.TimeoutSeconds - b.TimeoutSeconds }).TimeoutSeconds
	if longest > 0 {
		args = append(args, fmt.Sprint("--time=", longest/60+marginMinutes))
	}
	for _, option := range o.Sbatch {
		args = append(args, "--"+option)
	}
	return append(args, fmt.Sprint("--array=0-", len(requests)-1), "--parsable", "--export=NONE", "--chdir=/", "--output=/dev/null")
}

// clientVariables are all that Slurm's commands get: sbatch stores any SLURM_ variable with the job, whatever --export says,
// and others change what squeue prints.
var clientVariables = []string{
	"PATH", "HOME", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER",
	"SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS", "SBATCH_RESERVATION",
}

// command runs one of Slurm's commands, and returns its stdout.
func command(ctx context.Context, stdin, name string, args ...string) (string, error) {
	cmd := proc.Command(ctx, time.Second, name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(clientVariables, name)
	})
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	switch {
	case err == nil || ctx.Err() != nil:
		return string(out), ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", fault.Reject("slurm_missing", "%s is not on PATH", name).WithHint("run this on a login node of the cluster")
	}
	return "", fault.Env("slurm_failed", "%s failed (%w): %s", name, err, strings.TrimSpace(stderr.String()))
}
