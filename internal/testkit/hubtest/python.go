package hubtest

import (
	"cmp"
	"os"
	"os/exec"
)

// Python returns the interpreter that has the official client: $HFPIPE_TEST_PYTHON, or else python3.
// It also reports whether huggingface_hub and hf-xet are really there.
func Python() (string, bool) {
	python := cmp.Or(os.Getenv("HFPIPE_TEST_PYTHON"), "python3")
	const probe = "import importlib.util as u, sys; sys.exit(not (u.find_spec('huggingface_hub') and u.find_spec('hf_xet')))"
	return python, exec.Command(python, "-c", probe).Run() == nil
}

// PythonEnv is [Server.Env] for the official client, which then keeps its caches below home and talks to no one else.
func (s *Server) PythonEnv(home string) []string {
	return append(s.Env(), "HF_HOME="+home, "HF_XET_CACHE="+home+"/xet", "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_UPDATE_CHECK=1",
		"HF_HUB_DISABLE_PROGRESS_BARS=1", "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
}
