package harbor

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/harbor"
	"github.com/hfpipe/hfpipe/internal/run/catalog"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

type files = harbortest.Files

//go:embed testdata/judge.py
var judgeScript string

// TestTasksAndDigestsAreHarbors compares the scanner with Harbor on one folder for each listed setting, and on random
// folders. HFPIPE_TEST_SEED draws others.
func TestTasksAndDigestsAreHarbors(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		seed, _ := strconv.ParseUint(cmp.Or(os.Getenv("HFPIPE_TEST_SEED"), "1"), 10, 64)
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		dir := t.TempDir()
		files{"outside.txt": "x", "outside/test.sh": "x"}.Write(t, dir)
		made := map[string]folder{}
		for i, line := range allSettings() {
			made[fmt.Sprint("setting", i)] = folder{files: complete.With(files{"task.toml": line})}
		}
		for i := range 400 {
			made[fmt.Sprint("random", i)] = g.folder()
		}
		for name, f := range made {
			f.write(t, filepath.Join(dir, "tasks", name))
		}

		var theirs struct {
			Release  catalog.Release
			Verdicts map[string]string
		}
		clitest.Must(t, json.Unmarshal(h.Python(t, judgeScript, filepath.Join(dir, "tasks")), &theirs))
		dataset, err := harbor.Scanner{Release: theirs.Release}.Dir(t.Context(), filepath.Join(dir, "tasks"))
		clitest.Must(t, err)
		for _, skipped := range dataset.Skipped {
			if got := theirs.Verdicts[skipped.Name]; strings.HasPrefix(got, "sha256:") {
				t.Errorf("Harbor takes what we skip because %s:\n%q", skipped.Reason, made[skipped.Name])
			}
		}
		for _, task := range dataset.Tasks {
			if got := theirs.Verdicts[task.Name]; task.Defect == "" && got != task.Digest || task.Defect != "" && !strings.HasPrefix(got, "raises") {
				t.Errorf("Harbor: %s\nours: %s %s\n%q", got, task.Digest, task.Defect, made[task.Name])
			}
		}
		t.Logf("seed %d on %s: %d tasks, %d skipped", seed, theirs.Release, len(dataset.Tasks), len(dataset.Skipped))
		if len(dataset.Tasks)+len(dataset.Skipped) != len(made) || min(len(dataset.Tasks), len(dataset.Skipped)) < len(made)/5 {
			t.Error("the folders do not cover both verdicts")
		}
	})
}

// complete has the files for any of the settings.
var complete = harbortest.MinimalTask().With(files{"tests/test.bat": "", "steps/a/instruction.md": "", "steps/A/instruction.md": "", "steps/con/instruction.md": ""})

const (
	numbers = `1 | 0 | -2 | 2.0 | 0.5 | 1e3 | 1e30 | inf | nan | true | "3" | " 3 " | "+3" | "3.0" | "3." | ".5" | "0.5" | "1e3" | "1_0" | "_1" | "1__0" | "0x1" | "inf" | "nan" | "" | "many" | [1] | {} | 2020-01-01`
	texts   = `"x" | "" | 1 | 1.0 | true | ["x"] | {} | 07:32:00`
	lists   = `[] | ["x"] | [1] | "x" | {} | [["x"]]`
	tables  = `{} | {A="x"} | {A=1} | {A=true} | {A={}} | "x" | []`
	modes   = `"public" | "no-network" | "allowlist" | "Public" | "none" | true`
	users   = `"root" | 1000 | 1.0 | 1.5 | true | []`
	hosts   = `[] | ["a.example"] | [" A.Example. "] | ["*.example"] | ["*"] | ["*."] | ["a.*.b"] | ["*.10.0.0.1"] | ["10.0.0.1"] | ["010.0.0.1"] | ["10.0.0.0/8"] | ` +
		`["10.0.0.1/8"] | ["10.0.0.0/255.0.0.0"] | ["10.0.0.1/255.0.0.0"] | ["::1"] | ["fe80::1%lo"] | ["2001:db8::/32"] | ["[::1]"] | ["a:80"] | ["https://a"] | ["a_b"] | ["-a"] | [""] | ["a..b"] | [1]`
	healthchecks = `{command="true"} | {} | {command=1} | {command="x",retries=1.5} | {command="x",retries="2",interval_sec=1} | "x"`
	artifactList = `["/a"] | ["a/../b"] | [1] | "x" | [{source="/a"}] | [{}] | [{source="a",service="db"}] | [{source="/a",service=" db "}] | [{source="a",service="main"}] | ` +
		`[{source="C:/a",service="db"}] | [{source="/a",service="-"}] | [{source="/a",destination="/b"}] | [{source="/a",destination=""}] | [{source="/a",destination="./"}] | ` +
		`[{source="/a",destination="b/.."}] | [{source="/a",destination='b\c'}] | [{source="/a",destination="manifest.json/"}] | [{source="/a",exclude="x"}] | ["/a","/a/b"]`
	servers = `[{name="s",url="u"}] | [{name="s"}] | [{url="u"}] | [{name="s",transport="stdio",command="c"}] | [{name="s",transport="stdio"}] | [{name="s",transport="http",url="u"}] | ` +
		`[{name="s",transport="ws",url="u"}] | [{name="s",url="u",args=[1]}] | [{name="s",transport="stdio",command="c",headers={A="b"}}]`
	headers = `{A="b"} | {A=1} | {"a b"="c"} | {A="b\n"} | {Authorization="Bearer ${T}"} | {Authorization="Bearer x"} | {Authorization=""} | {Cookie="${A:-b}"} | ` +
		`{Cookie="${A:-}"} | {A="${KEY:-b}"} | {A="${B:-c}"} | {A="${1}"} | {A="${B:-${C}}"} | {Max-Tokens="5"}`
)

// settings holds lines of a task.toml: a template, and the values for its %s.
var settings = [][2]string{
	{"version = %s", texts}, {"schema_version = %s", texts}, {"schema_version = '1'\nversion = %s", texts}, {"source = %s", texts},
	{"metadata = %s", tables}, {"solution.env = %s", tables}, {"verifier.env = %s", tables}, {"agent.env = %s", tables}, {"environment.env = %s", tables},
	{"agent = %s", tables}, {"task = %s", tables}, {"verifier.environment = %s", tables}, {"steps = %s", lists},
	{"task.name = %s", `"a/b" | "A.1/b_-" | "a" | "_a/b" | "a/-b" | "a/b..c" | "a/b/c" | "a/b\n" | 1`},
	{"task = {name='a/b', version=%s}", texts}, {"task = {name='a/b', description=%s}", texts}, {"task = {name='a/b', keywords=%s}", lists},
	{"task = {name='a/b', authors=%s}", `[] | ["Ann"] | [{name="Ann"}] | [{email="e"}] | [{name="Ann",email=1}]`},
	{"multi_step_reward_strategy = %s", `"mean" | "final" | "last"`}, {"artifacts = %s", artifactList},
	{"agent.timeout_sec = %s", numbers}, {"verifier.timeout_sec = %s", numbers}, {"agent.user = %s", users}, {"verifier.user = %s", users},
	{"agent.network_mode = %s", modes}, {"verifier.network_mode = %s", modes}, {"environment.network_mode = %s", modes},
	{"agent.allowed_hosts = %s", `[] | ["a"]`}, {"environment.allowed_hosts = %s", `[] | ["a"]`}, {"verifier = {network_mode='public', allowed_hosts=%s}", `[] | ["a"]`},
	{"environment = {network_mode='allowlist', allowed_hosts=%s}", hosts},
	{"environment.cpus = %s", numbers}, {"environment.gpus = %s", numbers}, {"environment.memory_mb = %s", `1 | 1.5`}, {"environment.build_timeout_sec = %s", texts},
	{"environment.allow_internet = %s", numbers + ` | "Yes" | "off" | " no"`},
	{"environment.memory = %s", `"2G" | "2GB" | " 1.5g " | "512M" | "2048k" | "2" | "G" | "" | "nanG" | 2 | []`},
	{"environment = {storage='1G', storage_mb=%s}", `1024 | 1024.0 | "1024" | 1000`},
	{"environment.os = %s", `"linux" | "Windows" | "mac" | 1`}, {"environment.docker_image = %s", texts}, {"environment.workdir = %s", texts},
	{"environment.skills_dir = %s", texts}, {"environment.gpu_types = %s", lists}, {"environment.healthcheck = %s", healthchecks},
	{"environment.tpu = %s", `{type="v5",topology="2x4"} | {type="",topology="2x4"} | {type="v5",topology="2"} | {type="v5",topology=" 2x2x1 "} | {type="v5"}`},
	{"environment.mcp_servers = %s", servers}, {"environment.mcp_servers = [{name='s', url='u', headers=%s}]", headers},
	{"verifier.environment_mode = %s", `"shared" | "separate" | "own"`}, {"verifier = {environment_mode=%s, environment={}}", `"shared" | "separate"`},
	{"verifier.environment.cpus = %s", `1 | 0.5 | "x"`},
	{"verifier.collect = %s", `[{command="c"}] | [{}] | [{command="c",service=""}] | [{command="c",user=1,timeout_sec="x"}]`},
	{"steps = [{name=%s}]", `"a" | "con" | "a/" | "./a" | "a." | "" | "missing" | 1`}, {"steps = [{name='a'}, {name=%s}]", `"a" | "A"`},
	{"steps = [{name='a', min_reward=%s}]", `1 | "1" | "x" | {a=1} | {a="x"} | []`}, {"steps = [{name='a', healthcheck=%s}]", healthchecks},
	{"steps = [{name='a', artifacts=%s}]", `["/a"] | [".."]`}, {"steps = [{name='a', agent={timeout_sec=%s}}]", `1 | "x"`},
	{"other = %s", `{a=1,} | {a=1, # c` + "\n" + `} | {a=[1,` + "\n" + `2,]} | "\e" | "\x41" | '\e' | "\\e" | """a""""" | '''a\''' | 07:32 | 07:32:00 | 2020-01-01T07:32Z | ` +
		`2020-01-01 07:32:00+01:00 | "07:32 #" | 1 # "{ | 01 | 1 ` + "\nother = 2"},
}

func allSettings() (lines []string) {
	for _, setting := range settings {
		for value := range strings.SplitSeq(setting[1], " | ") {
			lines = append(lines, fmt.Sprintf(setting[0], value))
		}
	}
	return lines
}

type folder struct {
	files files
	links map[string]string
}

func (f folder) write(t *testing.T, dir string) {
	f.files.Write(t, dir)
	for name, target := range f.links {
		name = filepath.Join(dir, name)
		clitest.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		clitest.Must(t, os.RemoveAll(name))
		clitest.Must(t, os.Symlink(target, name))
	}
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices string) string {
	list := strings.Split(choices, "|")
	return list[g.IntN(len(list))]
}

func (g generator) folder() folder {
	f := folder{files{"task.toml": g.config(), "tests/test.sh": "t"}, map[string]string{}}
	for name := range strings.FieldsSeq("instruction.md environment/ steps/a/instruction.md steps/b/instruction.md") {
		if g.IntN(12) > 0 {
			f.files[name] = "x"
		}
	}
	if g.IntN(6) == 0 {
		delete(f.files, "tests/test.sh")
	}
	const dirs = "tests/|tests/|tests/|solution/|environment/|steps/a/tests/|steps/b/solution/|steps/unlisted/tests/|steps/a/|docs/|"
	for range g.IntN(14) {
		name := g.pick("||sub/|sub/deep/|build/|__pycache__/") + g.pick(`a.log|b.log|keep.log|m.pyc|data|é|a b|[x]|x~|#x|!x|a\b|Dockerfile|docker-compose.yaml|test.sh|test.bat|README.md|trajectory.json`)
		f.files[g.pick(dirs)+name] = name
	}
	if g.IntN(2) == 0 {
		f.files[".gitignore"] = g.rules()
	}
	for range g.IntN(4) {
		f.files[g.pick(dirs)+g.pick("||sub/")+".harborignore"] = g.rules()
	}
	if g.IntN(4) == 0 {
		name, target, _ := strings.Cut(g.pick("tests/l ../instruction.md|tests/l.log ../../../outside.txt|tests/l nowhere|tests/l /nowhere|tests/l ..|tests/l .|"+
			"tests/l ../environment|tests/l ../solution|solution/l ../tests/a.log|environment/l ../../../outside.txt|environment/l ../../../outside|"+
			"environment/l ../tests/a.log|tests ../../outside|solution ../../outside|solution tests|tests docs|steps/b a|steps/a/tests ../../tests|"+
			"steps/a/l ../../../../outside.txt|steps/unlisted/l ../../../../outside|README.md instruction.md|tests/test.sh ../instruction.md"), " ")
		f.links[name] = target
	}
	return f
}

func (g generator) config() string {
	const verifiers = "||||environment_mode='separate'|environment_mode='shared'|environment={}|environment={docker_image='v'}|environment={os='windows'}"
	text := fmt.Sprintf("environment = {%s}\nverifier = {%s}\n", g.pick("||||docker_image='i'|docker_image='i'|os='windows'"), g.pick(verifiers))
	for _, name := range []string{"a", "b"}[:max(g.IntN(5)-2, 0)] {
		text += fmt.Sprintf("[[steps]]\nname = '%s'\nverifier = {%s}\n", name, g.pick(verifiers))
	}
	return text
}

func (g generator) rules() (text string) {
	for range g.IntN(6) {
		pattern := g.pick("||||/|**/|tests/|sub/|*/|sub/**/") +
			g.pick(`*.log|*.log|keep.log|?.log|[ab].log|[!a].log|[a-c]*|*.pyc|sub|sub|deep|build|data|tests|*|**|é|a b|\[x]|[[]x]|[x|\#x|\!x|a\\b|[\]*|[[:alpha:]]*|[]a]*|a**g|README.md`) +
			g.pick("|||||/|/*|/**|/**/| |\t")
		if g.IntN(60) == 0 {
			pattern = g.pick("!|a\\|[z-a]|/|//|# note|\xff|\ufeff*.log")
		}
		text += g.pick("||!") + pattern + g.pick("\n|\n|\n|\r\n|\r|\f")
	}
	return text
}
