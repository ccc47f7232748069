package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Check says whether the machine can run a Job. It installs nothing.
func (m Machine) Check(ctx context.Context, request checkup.Request) checkup.Report {
	report := checkup.Report{Environment: request.Environment, Problems: []checkup.Finding{}, Warnings: []checkup.Finding{}}
	m.checkHarbor(ctx, request, &report)
	var problem *checkup.Finding
	switch {
	case request.Custom:
	case request.Environment == "":
		problem = m.chooseEnvironment(ctx, &report)
	case request.Environment == catalog.Host:
		problem = m.checkHost(ctx)
	case request.Environment == catalog.Docker, request.Environment == catalog.Podman:
		report.Engine, problem = m.checkEngine(ctx, request.Environment)
	}
	if problem != nil {
		report.Problems = append(report.Problems, *problem)
	}
	report.Ready = len(report.Problems) == 0
	return report
}

func (m Machine) checkHarbor(ctx context.Context, request checkup.Request, report *checkup.Report) {
	found, needed, err := m.choose(ctx, request.HarborVersion, request.Environment)
	report.HarborVersion = found.Release
	if f, failed := errors.AsType[*fault.Error](err); failed {
		report.Problems = append(report.Problems, checkup.Finding{Code: f.Code, Message: f.Err.Error(), Hint: f.Hint})
		return
	}
	if needed != nil {
		report.Warnings = append(report.Warnings, checkup.Finding{Code: "harbor_not_installed", Message: "the Job will first install " + needed.requirement + " with uv"})
	}
	pinDefault := "set execution.harbor_version: " + string(catalog.Default)
	if warning := found.Release.RangeWarning(); warning != "" {
		report.Warnings = append(report.Warnings, checkup.Finding{Code: "harbor_unsupported", Message: warning, Hint: pinDefault})
	} else if e, known := catalog.LookupEnvironment(request.Environment); known && !request.Custom && !e.In(found.Release) {
		report.Problems = append(report.Problems, checkup.Finding{
			Code: "unknown_environment", Message: fmt.Sprintf("Harbor %s has no environment %s", found.Release, e.Name),
			Hint: "choose another execution.environment, or pin a release that has it with execution.harbor_version",
		})
	}
	report.Problems = append(report.Problems, request.Tasks[found.Release.Nearest()]...)
}

// chooseEnvironment finds the first of docker and host that works.
func (m Machine) chooseEnvironment(ctx context.Context, report *checkup.Report) *checkup.Finding {
	engine, noEngine := m.checkEngine(ctx, catalog.Docker)
	switch {
	case noEngine == nil:
		report.Environment, report.Engine = catalog.Docker, engine
	case m.checkHost(ctx) == nil:
		report.Environment = catalog.Host
		report.Warnings = append(report.Warnings, *noEngine)
	default:
		return noEngine
	}
	return nil
}

// engineTime is generous: Harbor itself gives the engine ten seconds.
const engineTime = 30 * time.Second

// checkEngine asks the engine and its compose as Harbor will, with an empty home.
func (m Machine) checkEngine(ctx context.Context, engine string) (name string, problem *checkup.Finding) {
	home, err := os.MkdirTemp("", "hfpipe-doctor-")
	if err != nil {
		return "", &checkup.Finding{Code: "io", Message: err.Error(), Hint: "set TMPDIR to a writable directory"}
	}
	defer os.RemoveAll(home)
	environ := append(m.environ(m.EngineVariables(engine)), "HOME="+home)

	var noCompose error
	var asking sync.WaitGroup
	asking.Go(func() {
		_, noCompose = m.output(ctx, engineTime, environ, engine, "compose", "version")
		if _, err := m.lookPath("podman-compose"); err == nil && engine == catalog.Podman {
			noCompose = nil
		}
	})
	format := "{{.Server.Version}}"
	if engine == catalog.Podman {
		format = "{{.Version}}"
	}
	version, err := m.output(ctx, engineTime, environ, engine, "version", "--format", format)
	asking.Wait()

	orHost := ""
	if (err != nil || noCompose != nil) && m.checkHost(ctx) == nil {
		orHost = "; or set execution.environment: host (with flags, -e host), which needs no engine"
	}
	switch _, missing := m.lookPath(engine); {
	case missing != nil:
		return "", &checkup.Finding{Code: "engine_missing", Message: engine + " is not on PATH", Hint: "install " + engine + " with its compose plugin" + orHost}
	case err != nil:
		return "", &checkup.Finding{Code: "engine_unreachable", Message: "the engine does not answer: " + err.Error(), Hint: "start it, and check that you may use it" + orHost}
	case noCompose != nil:
		problem = &checkup.Finding{Code: "compose_missing", Message: "Harbor needs compose: " + noCompose.Error(), Hint: "install " + composeOf[engine] + orHost}
	}
	return strings.TrimSpace(fmt.Sprintf("%s %.40s", engine, version)), problem
}

var composeOf = map[string]string{catalog.Docker: "Docker's compose plugin", catalog.Podman: "podman-compose"}

func (m Machine) checkHost(ctx context.Context) *checkup.Finding {
	for _, program := range []string{"bash", "tar"} {
		if _, err := m.lookPath(program); err != nil {
			return &checkup.Finding{Code: "host_unavailable", Message: "the host environment needs " + program, Hint: "install it"}
		}
	}
	return m.checkNamespaces(ctx)
}
