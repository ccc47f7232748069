package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/gittest"
)

// Each script has a server at $MIRROR. acme/bench has main at $COMMIT, and acme/stalled never answers.
//
//	plant           sets every kind of Git credential
//	[!] leaked      a request carried a credential
//	[!] contacted   the server got a request
func TestScripts(t *testing.T) {
	server := func(ts *testscript.TestScript) *gittest.Server { return ts.Value("server").(*gittest.Server) }
	expect := func(ts *testscript.TestScript, negated bool, requests []gittest.Request) {
		if negated == (len(requests) > 0) {
			ts.Fatalf("requests: %v", requests)
		}
	}
	clitest.Scripts(t, testscript.Params{
		Setup: func(env *testscript.Env) error {
			s := gittest.NewServer(t)
			s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				return strings.HasPrefix(r.URL.Path, "/acme/stalled") && gittest.Stall(w, r)
			})
			env.Values["server"] = s
			env.Setenv("MIRROR", s.URL)
			env.Setenv("COMMIT", s.Repository("acme/bench").Commit("main", gittest.Files{
				"tasks/a/task.toml": gittest.Text("a\n"), "tasks/a/test.sh": gittest.Script("true\n"), "-x/f": gittest.Text("f\n"),
				"big/.gitattributes": gittest.Text("*.bin filter=lfs\n"), "big/w.bin": gittest.Text("p\n"), "big/lib": gittest.Submodule(),
			}))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"plant": func(ts *testscript.TestScript, _ bool, _ []string) {
				for _, variable := range gittest.Plant(t, ts.Getenv("HOME"), ts.Getenv("MIRROR")) {
					name, value, _ := strings.Cut(variable, "=")
					ts.Setenv(name, value)
				}
				ts.Setenv("PATH", ts.Getenv("HFPIPE_TEST_PLANTED_BIN")+string(filepath.ListSeparator)+ts.Getenv("PATH"))
			},
			"leaked":    func(ts *testscript.TestScript, negated bool, _ []string) { expect(ts, negated, server(ts).Leaks()) },
			"contacted": func(ts *testscript.TestScript, negated bool, _ []string) { expect(ts, negated, server(ts).Requests()) },
		},
	}, "hf-gitpin")
}
