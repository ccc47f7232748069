package evidencetest

import (
	"encoding/json"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
)

// Commands gives a script a way to write a Harbor job:
//
//	job DIR [-version=V] [-model=M] [-environment=E] [-attempts=N] [-set=JSON] [AGENT@]TASK=REWARDS[!TYPE: MESSAGE]...
//
// REWARDS is a JSON object, one value for the reward, or nothing. Or it can unpack one from the package's testdata:
//
//	unpack DIR ARCHIVE
var Commands = map[string]func(*testscript.TestScript, bool, []string){"job": writeJob, "unpack": unpack}

func unpack(ts *testscript.TestScript, _ bool, args []string) {
	archive, err := txtar.ParseFile(filepath.Join("testdata", args[1]))
	ts.Check(err)
	ts.Check(txtar.Write(archive, ts.MkAbs(args[0])))
}

func writeJob(ts *testscript.TestScript, _ bool, args []string) {
	var j Job
	for _, arg := range args[1:] {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "-version":
			j.Version = value
		case "-model":
			j.Model = value
		case "-environment":
			j.Environment = value
		case "-set":
			ts.Check(json.Unmarshal([]byte(value), &j.Settings))
		case "-attempts":
			j.Attempts, _ = strconv.Atoi(value)
		default:
			t := Trial{Task: name}
			if agent, task, named := strings.Cut(name, "@"); named {
				t.Agent, t.Task = agent, task
			}
			if t.Rewards, t.Exception, _ = strings.Cut(value, "!"); t.Rewards != "" && t.Rewards[0] != '{' {
				t.Rewards = `{"reward":` + t.Rewards + `}`
			}
			j.Trials = append(j.Trials, t)
		}
	}
	ts.Check(j.Write(ts.MkAbs(args[0])))
}
