package harbor

import (
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

func writes(file, text string) string { return "printf '" + text + "' >/logs/verifier/" + file }

// steps returns a task whose steps a and b have these tests. Each solution appends to one file.
func steps(config, a, b string) files {
	all := task(config, "", "").Without("instruction.md", "solution/solve.sh", "tests/test.sh")
	for name, test := range map[string]string{"a": a, "b": b} {
		all = all.With(files{
			"steps/" + name + "/instruction.md":    "Go on.\n",
			"steps/" + name + "/solution/solve.sh": "#!/bin/bash\nprintf " + name + " >>/app/trail\n",
			"steps/" + name + "/tests/test.sh":     "#!/bin/bash\n" + test + "\n",
		})
	}
	return all
}

const (
	solved   = "echo done >/app/answer"
	twoSteps = "steps = [{name='a'}, {name='b'}]\n"
	noScore  = "none"
)

var (
	graded = rewardIf("grep -q done /app/answer")
	// The verifier sees the agent's artifacts and nothing else of its sandbox.
	separate = task("artifacts = ['/app/answer']\nverifier.environment_mode = 'separate'\n", solved+"; touch /app/private", rewardIf("grep -q done /app/answer && [ ! -e /app/private ]")).
			With(files{"tests/Dockerfile": "FROM debian:bookworm-slim\nCOPY . /tests/\n"})
)

// endings holds a task for each way to end, and the score that a run must give it.
var endings = map[string]struct {
	task  files
	score string
}{
	"solved":            {task("", solved, graded), "1"},
	"unsolved":          {task("", "", graded), "0"},
	"odd [name] é":      {task("task.name = 'acme/other'\n", solved, graded), "1"},
	"fraction":          {task("", "", writes("reward.txt", " 0.25\\n")), "0.25"},
	"negative":          {task("", "", "echo -2 >/logs/verifier/reward.txt"), "-2"},
	"several-rewards":   {task("", "", writes("reward.txt", "0")+"\n"+writes("reward.json", `{"reward": 0.5, "style": true}`)), "0.5"},
	"test-exits-1":      {task("", "", writes("reward.txt", "1")+"; exit 1"), "1"},
	"solution-exits-1":  {task("", "exit 1", graded), "0"},
	"no-reward":         {task("", "", ""), noScore},
	"empty-reward":      {task("", "", writes("reward.txt", "")), noScore},
	"word-reward":       {task("", "", writes("reward.txt", "good")), noScore},
	"null-reward":       {task("", "", writes("reward.json", `{"reward": 1, "style": null}`)), noScore},
	"bare-reward":       {task("", "", writes("reward.json", "1")), noScore},
	"step-bare-reward":  {steps(twoSteps, writes("reward.txt", "1"), writes("reward.json", "1")), "1"},
	"nan-reward":        {task("", "", writes("reward.txt", "nan")), noScore},
	"agent-timeout":     {task("agent.timeout_sec = 1\n", "sleep 600; "+solved, graded), "0"},
	"late-but-right":    {task("agent.timeout_sec = 1\n", "sleep 600", writes("reward.txt", "1")), "1"},
	"verifier-timeout":  {task("verifier.timeout_sec = 1\n", solved, "sleep 600"), noScore},
	"steps-mean":        {steps(twoSteps, writes("reward.txt", "0"), rewardIf("grep -qx ab /app/trail")), "0.5"},
	"steps-final":       {steps(twoSteps+"multi_step_reward_strategy = 'final'\n", writes("reward.txt", "0"), writes("reward.txt", "1")), "1"},
	"steps-stop-early":  {steps("steps = [{name='a', min_reward=1}, {name='b'}]\n", writes("reward.txt", "0.25"), writes("reward.txt", "1")), "0.25"},
	"step-timeout":      {steps("steps = [{name='a', agent={timeout_sec=1}}, {name='b'}]\n", writes("reward.txt", "0"), writes("reward.txt", "1")).With(files{"steps/a/solution/solve.sh": "sleep 600"}), "0.5"},
	"step-has-no-score": {steps(twoSteps, writes("reward.txt", "1"), ""), noScore},
	"separate-verifier": {separate, "1"},
	"variables":         {task("verifier.env = {A='${UNSET:-x}', B='${A}/y'}\n", "", rewardIf(`[ "$A $B" = 'x ${A}/y' ]`)), "1"},
	"gitignore":         {task("", "", rewardIf("[ -e /tests/a.log ]")).With(files{".gitignore": "*.log\n!keep.log\n", "tests/a.log": "", "tests/keep.log": ""}), "1"},
	"harborignore":      {task("", solved, graded).With(files{"tests/.harborignore": "*.bin\n", "tests/a.bin": ""}), "1"},
	"unhealthy":         {task("", solved, graded), noScore},
}

func TestTrialsEndAsUnderHarborRun(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		starts := newStartCounter(t)
		plain, u := newPlainRun(t, h, nil), newUser(t, "oracle", "{environment: host, concurrent_trials: 8}")
		for name, ending := range endings {
			config := ending.task["task.toml"] + starts.healthcheck(name, name != "unhealthy")
			for _, dir := range []string{plain.tasks, u.tasks()} {
				ending.task.With(files{"task.toml": config}).Write(t, filepath.Join(dir, name))
			}
		}
		theirs := plain.finish(t)
		theirTries := starts.take()
		u.start()
		ours := u.finish()
		ourTries := starts.take()

		theirTries["unhealthy"] = 3 // the one difference: a fault of the sandbox is tried again
		if !maps.Equal(ourTries, theirTries) || len(ourTries) != len(endings) {
			t.Errorf("tries through hf-run:\n%v\nthrough harbor run:\n%v", ourTries, theirTries)
		}
		for name, ending := range endings {
			got, score := ours[name], noScore
			if got.Reward != nil {
				score = fmt.Sprint(*got.Reward)
			}
			if got.ending() != theirs[name].ending() || score != ending.score || got.Try.Try != ourTries[name] {
				t.Errorf("%s: try %d scored %s, want %s\nhf-run:     %s\nharbor run: %s", name, got.Try.Try, score, ending.score, got.ending(), theirs[name].ending())
			}
			if valid := theirs[name].RewardValid; valid != nil && *valid != (got.Reward != nil) {
				t.Errorf("%s: to Harbor its reward is valid: %t", name, *valid)
			}
		}
	})
}

// ending spells the rewards and exceptions of a trial and its steps.
func (r trial) ending() string {
	text := fmt.Sprint(r.Verifier.Rewards, r.Exception.Type)
	for _, step := range r.Steps {
		text += "; " + step.ending()
	}
	return text
}

// startCounter counts the sandboxes of each task that really start, whatever the records say.
type startCounter struct {
	listener net.Listener
	mu       sync.Mutex
	counts   map[string]int
}

func newStartCounter(t *testing.T) *startCounter {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	clitest.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	c := &startCounter{listener: listener, counts: map[string]int{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			name, _ := io.ReadAll(conn)
			conn.Close()
			c.mu.Lock()
			c.counts[string(name)]++
			c.mu.Unlock()
		}
	}()
	return c
}

// healthcheck returns a line of task.toml by which a task reports its start.
func (c *startCounter) healthcheck(name string, healthy bool) string {
	address := strings.Replace(c.listener.Addr().String(), ":", "/", 1)
	return fmt.Sprintf("environment.healthcheck = {command = \"printf '%s' >/dev/tcp/%s; %t\", retries = 1}\n", name, address, healthy)
}

func (c *startCounter) take() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := c.counts
	c.counts = map[string]int{}
	return counts
}
