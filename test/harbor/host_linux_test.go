package harbor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/harbor/hostenv"
	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
	"github.com/hfpipe/hfpipe/internal/text/shell"
)

func TestHostKeepsTrialsApart(t *testing.T) {
	t.Parallel()
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		checkIsolation(t, h, nil)
		if os.Getuid() == 0 {
			// The capability lets that user read a Harbor in root's home. It ends at the sandbox's user namespace.
			const nobody = 65534
			checkIsolation(t, h, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: []uintptr{unix.CAP_DAC_READ_SEARCH}})
		}
	})
}

const dockerfile = `ARG N=7
FROM x AS base
ENV NAME %s
WORKDIR /work
FROM y
ENV UNSET=other
FROM --platform=linux base
ARG N
ENV A=1 \
# note
  GREETING="it's ${NAME}"
ENV OLD "/opt/a b:$A"
ENV LITERAL='$A '\$A CHOICE="${UNSET:-x} ${UNSET:-${N}} ${A:+set}${UNSET:+no}"
WORKDIR "here"
`

func checkIsolation(t *testing.T, h harbortest.Real, user *syscall.SysProcAttr) {
	exposed := t.TempDir()
	files{"data": "shared"}.Write(t, exposed)
	clitest.Must(t, os.Chmod(exposed, 0o777))
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	run := newPlainRun(t, h, object{
		"environment": object{"import_path": hostenv.ImportPath, "kwargs": object{"expose": []string{exposed}}},
		"artifacts":   []string{"/app/out"},
	})
	run.SysProcAttr = user
	run.Path, run.Args = "/usr/bin/env", append([]string{"env"}, run.Args...) // an ambient capability starts with the first exec
	run.Env = append(run.Env, hostenv.HideVariable+"=/usr/share", "HARBORS_OWN=1")
	daemon := daemonName()

	// Outside a sandbox the scripts stop before they write anything.
	guard := "[ ! -e " + shell.Quote(run.Dir) + " ] || exit 1\n"
	connect := "(: </dev/tcp/" + strings.Replace(server.Listener.Addr().String(), ":", "/", 1) + ") 2>/dev/null"
	checks := map[string]string{
		"app is its own":           `[ "$(ls -A /app)" = "$(printf 'mine-%s\nout' $NAME)" ]`,
		"tests came late":          `[ ! -e /tmp/saw-tests ]`,
		"home is its own":          `[ "$(ls -A ~ /home)" = "$(printf '/home:\n\n/root:\nnote')" ]`,
		"hidden folder is empty":   `umount /usr/share; [ -z "$(ls -A /usr/share)" ]`,
		"system is read-only":      `[ ! -w /usr/bin ] && [ ! -w /etc ] && [ ! -w /proc/sys/kernel/domainname ]`,
		"exposed is readable":      "grep -q shared " + shell.Quote(exposed+"/data"),
		"exposed stays read-only":  "mount -o remount,bind,rw " + shell.Quote(exposed) + "; ! touch " + shell.Quote(exposed+"/new"),
		"own daemon, and no other": `[ "$(grep -laE '^` + daemon + `' /proc/[0-9]*/cmdline | wc -l)" = 1 ]`,
		"no variable of Harbor":    `[ -z "${HARBORS_OWN-}" ] && ! grep -qsa HARBORS_OWN /proc/[0-9]*/environ`,
		"network as asked":         `if ` + connect + `; then [ $NAME != offline ]; else [ $NAME = offline ]; fi`,
		"image settings":           `[ "$PWD|$GREETING|$OLD|$LITERAL|$CHOICE" = "/work/here|it's $NAME|/opt/a b:1|\$A \$A|x 7 set" ]`,
	}
	test := guard + "{ printf '{\"reward\": 1'\n"
	for name, command := range checks {
		test += fmt.Sprintf("if { %s; } >&2; then ok=1; else ok=0; fi; printf ', \"%s\": %%d' $ok\n", command, name)
	}
	test += "echo '}'; } >/logs/verifier/reward.json"
	solution := guard + `[ ! -e /tests/test.sh ] || touch /tmp/saw-tests
		touch /app/mine-$NAME ~/note; mkdir /app/out /tmp/locked; touch /tmp/locked/file; chmod 0 /tmp/locked
		echo kept >/app/out/file; ln -s ` + shell.Quote(run.Dir+"/config.json") + ` /app/out/link; mkfifo /app/out/fifo
		setsid bash -c 'exec -a ` + daemon + ` sleep 600' &
		until grep -qa '^` + daemon + `' /proc/[0-9]*/cmdline; do sleep 0.1; done`
	for name, config := range map[string]string{"first": "", "second": "", "offline": "environment.network_mode = 'no-network'"} {
		task(config, solution, test).With(files{
			"environment/Dockerfile": fmt.Sprintf(dockerfile, name),
		}).Write(t, filepath.Join(run.tasks, name))
	}

	trials := run.finish(t)
	if len(trials) != 3 {
		t.Fatalf("got %+v", trials)
	}
	for name, trial := range trials {
		for check := range checks {
			if trial.Verifier.Rewards[check] != 1 {
				t.Errorf("%s, as %+v: %s fails. %+v", name, user, check, trial.Exception)
			}
		}
		if kept, _ := os.ReadDir(filepath.Join(trial.dir, "artifacts/app/out")); len(kept) != 1 || kept[0].Name() != "file" {
			t.Errorf("%s has the artifacts %v", name, kept)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(run.Dir, "tmp", "hfpipe-host-*")); len(left) > 0 || processes(daemon) > 0 {
		t.Errorf("%d processes and the folders %v are left", processes(daemon), left)
	}
}

func daemonName() string { return fmt.Sprintf("daemon-%d-%d", os.Getpid(), time.Now().UnixNano()) }

// processes counts those of the machine that run under a name.
func processes(name string) (count int) {
	all, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range all {
		if line, _ := os.ReadFile(file); bytes.HasPrefix(line, []byte(name)) {
			count++
		}
	}
	return count
}

func TestHostLeavesNoProcessWhenHarborIsKilled(t *testing.T) {
	t.Parallel()
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, h harbortest.Real) {
		run, daemon := newPlainRun(t, h, nil), daemonName()
		task("", "trap '' TERM HUP; setsid bash -c 'exec -a "+daemon+" sleep 600' & wait", "").Write(t, filepath.Join(run.tasks, "slow"))
		clitest.Must(t, run.Start())
		await := func(count int) {
			for deadline := time.Now().Add(3 * time.Minute); processes(daemon) != count; time.Sleep(100 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Errorf("the task never had %d processes", count)
					return
				}
			}
		}
		await(1)
		_ = run.Process.Kill()
		_ = run.Wait()
		await(0)
	})
}

// The shell variable of the first turn is still there in the second only if tmux outlives each exec.
func TestHostRunsTerminus(t *testing.T) {
	t.Parallel()
	clitest.Need(t, "tmux")
	harbortest.Each(t, func(t *testing.T, h harbortest.Real) {
		var turn atomic.Int32
		model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			keys := []string{"WORD=kept\n", "echo $WORD >answer\n", "\n"}[min(turn.Add(1)-1, 2)]
			content, _ := json.Marshal(object{"analysis": "", "plan": "", "commands": []object{{"keystrokes": keys, "duration": 1}}, "task_complete": keys == "\n"})
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(object{
				"id": "1", "object": "chat.completion", "model": "m", "usage": object{"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
				"choices": []object{{"index": 0, "finish_reason": "stop", "message": object{"role": "assistant", "content": string(content)}}},
			})
		}))
		defer model.Close()
		run := newPlainRun(t, h, object{"agents": []object{{
			"name": "terminus-2", "model_name": "openai/m", "kwargs": object{"api_base": model.URL + "/v1", "record_terminal_session": false},
		}}})
		run.Env = append(run.Env, "OPENAI_API_KEY=placeholder")
		task("", "", "for _ in {1..300}; do [ -s answer ] || sleep 0.1; done\n"+rewardIf("grep -q kept answer")).Write(t, filepath.Join(run.tasks, "talk"))
		if got := run.finish(t)["talk"]; got.Verifier.Rewards["reward"] != 1 || got.Exception.Type != "" {
			t.Errorf("got %+v after %d turns", got, turn.Load())
		}
	})
}
