package harbor

import (
	"fmt"
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/run/checkup"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Sandbox is how a run has Harbor start its tasks.
type Sandbox struct {
	Type string
	// Custom says that the environment is a class of the user's, which may meet any need.
	Custom bool
	// IgnoreBuild lets the host environment run a task without the image that it would build.
	IgnoreBuild bool
	// Met lists needs that the run's own settings remove, such as a GPU under override_gpus: 0.
	Met []catalog.Need
	// Oracle says that the task's own solution runs.
	Oracle bool
	// IsSet reports whether Harbor's environment has a variable. If it is nil, variables are not checked.
	IsSet func(name string) bool
}

const (
	orExclude    = ", or leave the task out with benchmark.exclude_task_names"
	otherSandbox = "choose another execution.environment" + orExclude
	buildHint    = "use execution.environment: docker; or, if this machine has all that the image would, {type: host, ignore_build: true}; with flags, -e docker or --ignore-build"
)

// unmet says, for each need, what the task wants.
var unmet = map[catalog.Need]checkup.Finding{
	catalog.NeedDefinition:     {Code: "no_environment", Message: "has no docker_image, Dockerfile or docker-compose.yaml", Hint: "add one of them" + orExclude},
	catalog.NeedDockerfile:     {Code: "no_docker_image", Message: "has no prebuilt image", Hint: "set docker_image under [environment] in its task.toml, " + otherSandbox},
	catalog.NeedBuildSteps:     {Code: "needs_image", Message: "builds its image with RUN, COPY or ADD", Hint: buildHint},
	catalog.NeedCompose:        {Code: "needs_image", Message: "uses Docker Compose", Hint: buildHint},
	catalog.NeedGPU:            {Code: "needs_gpu", Message: "needs a GPU", Hint: otherSandbox},
	catalog.NeedTPU:            {Code: "needs_gpu", Message: "needs a TPU", Hint: otherSandbox},
	catalog.NeedWindows:        {Code: "needs_windows", Message: "needs Windows", Hint: otherSandbox},
	catalog.NeedNoNetwork:      {Code: "needs_network_mode", Message: "needs the network mode no-network", Hint: otherSandbox},
	catalog.NeedAllowlist:      {Code: "needs_network_mode", Message: "needs the network mode allowlist", Hint: otherSandbox},
	catalog.NeedNetworkSwitch:  {Code: "needs_network_mode", Message: "changes its network mode during a trial", Hint: otherSandbox},
	catalog.NeedFractionalCPUs: {Code: "needs_fractional_cpus", Message: "asks for a fraction of a CPU", Hint: "round cpus up in its task.toml, or " + otherSandbox},
}

// Obstacles returns the reasons why Harbor cannot start the task. Any one of them would end Harbor's whole job.
func (t Task) Obstacles(s Sandbox, r catalog.Release) (found []checkup.Finding) {
	if t.Defect != "" {
		found = append(found, t.finding("task_defective", "cannot run: "+t.Defect, "correct the task"+orExclude))
	}
	found = append(found, t.unmetNeeds(s, r)...)
	for _, v := range t.Variables {
		if s.IsSet != nil && !v.HasDefault && (s.Oracle || !v.OracleOnly) && !s.IsSet(v.Name) {
			found = append(found, t.finding("task_variable_unset", "reads ${"+fault.Quote(v.Name)+"}, which Harbor's environment will not have",
				"give it under execution.env or execution.secrets, or write ${NAME:-default} in task.toml"))
		}
	}
	return found
}

func (t Task) unmetNeeds(s Sandbox, r catalog.Release) (found []checkup.Finding) {
	environment, known := catalog.LookupEnvironment(s.Type)
	if !known || s.Custom {
		return nil
	}
	for _, need := range t.Needs {
		waived := s.IgnoreBuild && (need == catalog.NeedBuildSteps || need == catalog.NeedCompose) || slices.Contains(s.Met, need)
		// A release that we do not know may have taught its environments more.
		known := s.Type == catalog.Host || r.RangeWarning() == ""
		if what := unmet[need]; known && !waived && environment.Lacks(need, r) {
			found = append(found, t.finding(what.Code, fmt.Sprintf("%s, so the environment %s cannot start it", what.Message, s.Type), what.Hint))
		}
	}
	return found
}

func (t Task) finding(code, message, hint string) checkup.Finding {
	return checkup.Finding{Code: code, Message: "task " + fault.Quote(t.Name) + " " + message, Hint: hint}
}

// maxFindings bounds what a checkup says of one release.
const maxFindings = 20

// Checkup returns what doctor must check on the machine that is to run the named tasks. pin may be empty.
// It covers the releases other than the dataset's: planning has refused what that one cannot start.
func (d *Dataset) Checkup(names []string, s Sandbox, pin catalog.Release) checkup.Request {
	request := checkup.Request{HarborVersion: pin, Environment: s.Type, Custom: s.Custom}
	if d == nil || pin != "" {
		return request
	}
	names = slices.Sorted(slices.Values(names))
	for _, r := range supported {
		var found []checkup.Finding
		for _, task := range d.Tasks {
			if _, planned := slices.BinarySearch(names, task.Name); planned && r != d.Release.Nearest() {
				found = append(found, task.obstaclesElsewhere(s, r, d.Release.Nearest())...)
			}
		}
		if more := len(found) - maxFindings; more > 0 {
			found = append(found[:maxFindings], checkup.Finding{Code: found[maxFindings].Code, Message: fmt.Sprintf("and %d more", more)})
		}
		if len(found) > 0 && request.Tasks == nil {
			request.Tasks = map[catalog.Release][]checkup.Finding{}
		}
		if len(found) > 0 {
			request.Tasks[r] = found
		}
	}
	return request
}

func (t Task) obstaclesElsewhere(s Sandbox, r, planned catalog.Release) []checkup.Finding {
	found := t.unmetNeeds(s, r)
	for _, d := range t.Differences {
		if d.Release == r {
			found = append(found, t.finding("task_skipped", "does not run on Harbor "+r.Series()+": "+d.Reason, "set execution.harbor_version: "+string(planned)+orExclude))
		}
	}
	return found
}
