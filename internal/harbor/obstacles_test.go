package harbor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

func TestWhatATaskNeeds(t *testing.T) {
	t.Parallel()
	const image, separate = "environment.docker_image = 'x'\n", "verifier.environment_mode = 'separate'\n"
	for _, c := range []struct {
		config string
		more   files
		want   string
	}{
		{"", nil, "[dockerfile]"},
		{image, nil, "[]"},
		{image, files{"environment/Dockerfile": "FROM x\n  run\ttrue"}, "[build-steps]"},
		{image, files{"environment/Dockerfile": "\ufeffCOPY a /tests/a\r\n"}, "[build-steps]"},
		{image, files{"environment/Dockerfile": "FROM x\n# RUN a\nENV A=1 \\\n\n  RUN =2\nWORKDIR /app"}, "[]"},
		{image, files{"environment/Dockerfile": strings.Repeat(" ", maxSettingsBytes+1)}, "[build-steps]"},
		{image, files{"environment/docker-compose.yaml": ""}, "[compose]"},
		{image + "environment.gpus = '1'\nenvironment.cpus = 0.5", nil, "[fractional-cpus gpu]"},
		{image + "environment.gpus = 0\nenvironment.cpus = 2.0", nil, "[]"},
		{image + "environment.tpu = {type='v5', topology='2x2'}", nil, "[tpu]"},
		{image + "environment.os = 'Windows'", files{"tests/test.bat": ""}, "[windows]"},
		{image + "environment.allow_internet = false", nil, "[no-network]"},
		{image + "environment.allow_internet = false\nenvironment.network_mode = 'public'", nil, "[]"},
		{image + "environment.network_mode = 'allowlist'\nagent.network_mode = 'allowlist'", nil, "[allowlist]"},
		{image + "verifier.network_mode = 'no-network'", nil, "[network-switch no-network]"},
		{image + "verifier.environment = {docker_image='v', gpus=1}", nil, "[gpu]"},
		{image + separate, nil, "[]"},
		{image + separate, files{"tests/Dockerfile": "FROM x\nCOPY . /tests/\nCOPY --chmod=755 test.sh /tests/test.sh\nADD a.py b.py /tests"}, "[dockerfile]"},
		{image + separate, files{"tests/Dockerfile": "COPY check.sh /tests/test.sh"}, "[build-steps dockerfile]"},
		{image + separate, files{"tests/Dockerfile": "COPY --from=other test.sh /tests/"}, "[build-steps dockerfile]"},
		{image + "steps = [{name='a', verifier={environment={}}}]", files{"steps/a/instruction.md": "", "steps/a/tests/Dockerfile": "RUN x"}, "[build-steps dockerfile]"},
	} {
		if got := scanOne(t, withConfig(c.config).With(c.more)); len(got.Tasks) != 1 || fmt.Sprint(got.Tasks[0].Needs) != c.want {
			t.Errorf("%q with %.80q: got %+v, want %s", c.config, c.more, got, c.want)
		}
	}
}

func TestWhatStopsATask(t *testing.T) {
	t.Parallel()
	minimal := harbortest.MinimalTask()
	built, gpu := minimal.With(files{"environment/Dockerfile": "RUN x"}), withConfig("environment.gpus = 1")
	undefined := minimal.Without("environment/Dockerfile").With(files{"environment/": ""})
	variables := withConfig("verifier.env = {A='${SET}', B='${UNSET:-}'}\nsolution.env.C = '${UNSET_TOO}'")
	isSet := func(name string) bool { return name == "SET" }
	for name, c := range map[string]struct {
		task    files
		sandbox Sandbox
		release catalog.Release
		want    string
	}{
		"a build in Docker":       {built, Sandbox{Type: "docker"}, "", ""},
		"a build on the host":     {built, Sandbox{Type: "host"}, "", "needs_image"},
		"on an unknown release":   {built, Sandbox{Type: "host"}, "0.30.0", "needs_image"},
		"a build that is ignored": {built, Sandbox{Type: "host", IgnoreBuild: true}, "", ""},
		"a class of the user's":   {built, Sandbox{Type: "host", Custom: true}, "", ""},
		"no image in hf-sandbox":  {minimal, Sandbox{Type: "hf-sandbox"}, "", "no_docker_image"},
		"nothing to start":        {undefined, Sandbox{Type: "docker"}, "", "no_environment"},
		"nothing, on the host":    {undefined, Sandbox{Type: "host"}, "", ""},
		"a GPU before 0.24":       {gpu, Sandbox{Type: "docker"}, "0.23.0", "needs_gpu"},
		"a GPU from 0.24":         {gpu, Sandbox{Type: "docker"}, "0.24.0", ""},
		"a GPU in a later Harbor": {gpu, Sandbox{Type: "e2b"}, "0.27.0", ""},
		"a GPU overridden":        {gpu, Sandbox{Type: "host", Met: []catalog.Need{catalog.NeedGPU}}, "", ""},
		"an unknown environment":  {gpu, Sandbox{Type: "novel"}, "", ""},
		"variables of an agent":   {variables, Sandbox{IsSet: isSet}, "", ""},
		"variables of the oracle": {variables, Sandbox{IsSet: isSet, Oracle: true}, "", "task_variable_unset"},
		"a lone !":                {minimal.With(files{".gitignore": "!"}), Sandbox{}, "", "task_defective"},
		"a folder as README":      {minimal.With(files{"README.md/": ""}), Sandbox{}, "", "task_defective"},
		"masked JSON":             {withConfig("verifier.env.USE_AUTH = 'false'"), Sandbox{}, "0.24.0", "task_defective"},
	} {
		var codes []string
		for _, found := range scanAs(t, c.release, c.task).Tasks[0].Obstacles(c.sandbox, c.release) {
			if codes = append(codes, found.Code); !strings.HasPrefix(found.Message, "task t ") || found.Hint == "" {
				t.Errorf("%s: %+v lacks the task or the way out", name, found)
			}
		}
		if got := strings.Join(codes, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCheckupNamesWhatOtherReleasesRefuse(t *testing.T) {
	t.Parallel()
	dataset := &Dataset{Tasks: []Task{{Name: "gpu", Needs: []catalog.Need{catalog.NeedGPU}}, {Name: "unplanned", Needs: []catalog.Need{catalog.NeedGPU}}}}
	names := []string{"gpu"}
	for i := range maxFindings + 1 {
		names = append(names, fmt.Sprint("new", i))
		dataset.Tasks = append(dataset.Tasks, Task{Name: names[i+1], Differences: []Difference{{"0.22.0", "why"}}})
	}
	got := dataset.Checkup(names, Sandbox{Type: "docker"}, "").Tasks
	if oldest := got["0.22.0"]; len(got) != 2 || len(got["0.23.0"]) != 1 || len(oldest) != maxFindings+1 ||
		oldest[1].Message != "task new0 does not run on Harbor 0.22: why" || oldest[maxFindings].Message != "and 2 more" {
		t.Errorf("got %+v", got)
	}
	if pinned := dataset.Checkup(names, Sandbox{Type: "docker"}, "0.26.0"); pinned.Tasks != nil || pinned.HarborVersion != "0.26.0" || pinned.Environment != "docker" {
		t.Errorf("got %+v", pinned)
	}
}
