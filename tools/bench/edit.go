package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hfpipe/hfpipe/internal/payload/cache"
)

func init() {
	topics["edit"] = func(b *bench) error { return benchEdit(b, "dataset") }
	topics["edit-many"] = func(b *bench) error { return benchEdit(b, "many") }
}

// editCorpora are the sets of tasks on which the edit loop is measured.
var editCorpora = []string{"dataset", "many"}

// Each of these brings the tasks in src into a store that is a local directory, so its CPU time covers both ends.
const (
	editGit    = `git -c user.name=a -c user.email=a@example.invalid -c gc.auto=0 -c maintenance.auto=false --git-dir git --work-tree src `
	editRestic = `RESTIC_PASSWORD=bench restic -q -r restic `

	putOurs   = `hf-bundle src | hf-stage put --get content_digest >digest`
	putGit    = editGit + `add -A && { ` + editGit + `commit -qm edit || :; } && ` + editGit + `push -q remote HEAD:refs/heads/main`
	putRestic = editRestic + `--cache-dir restic-cache backup src`
)

const getOneTask = `hf-stage get "$(cat digest)" --only task-01783 | hf-extract out`

// Each run of an edit has a number of its own in $N.
var edits = []struct {
	name, command string
	besideGit     float64
}{
	{"nothing changed", `:`, 0.5},
	{"one file", `echo "Edit $N." >>"src/task-0$((1000 + 97 * N))/instruction.md"`, 0.8},
	{"one new task", `cp -R src/task-00007 "src/task-0$((1000 + 89 * N))-new" && for f in $(find "src/task-0$((1000 + 89 * N))-new" -type f); do echo "# $N" >>"$f"; done`, 0.8},
}

// editLoop is a copy of a corpus that is edited and stored again and again.
type editLoop struct {
	*bench
	env       []string
	hasRestic bool
	edited    int
}

func benchEdit(b *bench, corpus string) error {
	dir, err := b.corpus(corpus)
	if err != nil {
		return err
	}
	_, noRestic := exec.LookPath("restic")
	l := &editLoop{bench: b, hasRestic: noRestic == nil, env: []string{
		"SRC=" + dir, "HFPIPE_CACHE=" + filepath.Join(b.work, "cache"), "HFPIPE_STORE=" + filepath.Join(b.work, "store"),
		"XDG_DATA_HOME=" + b.work, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
	}}
	setup := `cp -R "$SRC/tasks" src && git init -q --bare git && git init -q --bare remote && git -C remote config receive.autogc false && ` + putGit
	if l.hasRestic {
		setup += ` && ` + editRestic + `--no-cache init && ` + putRestic
	}
	if _, err := b.shell(setup+` && `+putOurs, l.env...); err != nil {
		return err
	}
	b.row("%s\tours\tgit\trestic\tratio\tgoal", corpus)
	for _, edit := range edits {
		if err := l.storeAfter(edit.name, edit.command, edit.besideGit); err != nil {
			return err
		}
	}
	if err := l.restoreOneTask(); err != nil {
		return err
	}
	return l.submitAfterAnEdit()
}

// edit waits until neither git nor we distrust the new stamps, as after a person's edit.
func (l *editLoop) edit(command string) error {
	l.edited++
	_, err := l.shell(command, append(l.env, fmt.Sprint("N=", l.edited))...)
	time.Sleep(cache.SettleTime)
	return err
}

func (l *editLoop) storeAfter(name, edit string, goal float64) error {
	peers := []string{putOurs, putGit}
	least := make([]time.Duration, len(peers))
	restic := "not installed"
	for run := range min(l.runs, 3) {
		if err := l.edit(edit); err != nil {
			return err
		}
		for i, command := range peers {
			t, err := l.shell(command, l.env...)
			if err != nil {
				return err
			}
			if run == 0 || t.cpu < least[i] {
				least[i] = t.cpu
			}
		}
		if run == 0 && l.hasRestic { // once, since it takes ten times as long
			t, err := l.shell(putRestic, l.env...)
			if err != nil {
				return err
			}
			restic = fmt.Sprintf("%.2f", t.cpu.Seconds())
		}
	}
	ratio := least[0].Seconds() / least[1].Seconds()
	l.row("%s, CPU s\t%.2f\t%.2f\t%s\t%.2f × git\t%s", name, least[0].Seconds(), least[1].Seconds(), restic, ratio, verdict(ratio, goal))
	return nil
}

// restoreOneTask has no cache, like a Job.
func (l *editLoop) restoreOneTask() error {
	const (
		whole  = `hf-stage get "$(cat digest)" --shallow | hf-extract out --only task-01783`
		restic = editRestic + `--no-cache --no-lock restore latest --include /src/task-01783 --target out`
	)
	env := slices.Concat(l.env, []string{"HFPIPE_CACHE=off"})
	best, err := l.race("rm -rf out", []string{getOneTask, whole}, env...)
	if err != nil {
		return err
	}
	ratio := best[0].cpu.Seconds() / best[1].cpu.Seconds()
	l.row("one task out, CPU s\t%.3f\t\t\t%.2f × reading all\t%s", best[0].cpu.Seconds(), ratio, verdict(ratio, 0.3))
	if _, err := os.Stat("/proc/self/io"); err != nil || !l.hasRestic {
		return nil //nolint:nilerr // nothing counts the bytes here
	}
	var read [2]float64
	for i, command := range []string{getOneTask, restic} {
		if read[i], err = l.bytesRead(command, env); err != nil {
			return err
		}
	}
	l.row("one task out, MB read\t%.2f\t\t%.2f\t%.2f × restic\t%s", read[0]/1e6, read[1]/1e6, read[0]/read[1], verdict(read[0]/read[1], 1))
	return nil
}

// bytesRead counts all that the command's processes read, from pipes too.
func (l *editLoop) bytesRead(command string, env []string) (n float64, _ error) {
	if _, err := l.shell(`rm -rf out; `+command+`; cat /proc/$$/io >io`, env...); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(filepath.Join(l.work, "io"))
	if err == nil {
		_, err = fmt.Sscanf(string(text), "rchar: %g", &n)
	}
	return n, err
}

func (l *editLoop) submitAfterAnEdit() error {
	const manifest = "api_version: harbor-hf/v1alpha1\nkind: Experiment\nmetadata: {name: edit}\n" +
		"benchmark: {dataset: edit, source: {type: directory, path: src}}\nmatrix: {agents: [{id: oracle, name: oracle}]}\n"
	if err := os.WriteFile(filepath.Join(l.work, "run.yaml"), []byte(manifest), 0o644); err != nil {
		return err
	}
	var best [2]timing
	for run := range min(l.runs, 2) {
		for i, before := range []string{`rm -rf cache store`, edits[1].command} {
			err := l.edit(before)
			if err != nil {
				return err
			}
			t, err := l.shell(`hf-run submit run.yaml --load-only --get run_id >run`, l.env...)
			if err != nil {
				return err
			}
			if _, err := l.shell(`hf-run cancel "$(cat run)"`, l.env...); err != nil { // its Job must not run on into the next timing
				return err
			}
			if run == 0 || t.wall < best[i].wall {
				best[i] = t
			}
		}
	}
	cold, edited := best[0], best[1]
	l.row("submit after one edit, s\t%.2f\t\t\t%.2f × a cold one\t%s", edited.wall.Seconds(), edited.over(cold), verdict(edited.over(cold), 0.35))
	l.row("the same, CPU s\t%.2f\t\t\t%.2f × a cold one\t", edited.cpu.Seconds(), edited.cpu.Seconds()/cold.cpu.Seconds())
	return nil
}
