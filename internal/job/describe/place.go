package describe

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/eval/identity"
	"github.com/hfpipe/hfpipe/internal/run/manifest"
)

func (e Execution) place(ctx context.Context) identity.Place {
	p := identity.Place{Type: e.Environment.Type, ImportPath: label(e.Environment.ImportPath), Controller: e.Controller}
	switch p.Type {
	case manifest.Host, manifest.Custom:
		p.Type, p.Machine = identity.Host, thisMachine()
	case manifest.Docker:
		p.Engine = thisDocker(ctx)
	case manifest.Sandbox:
		if remote := e.Run.Manifest.Remote; remote != nil {
			p.Flavor = label(remote.Harbor.SandboxFlavor)
		}
	}
	return p
}

func thisMachine() identity.Machine {
	var name unix.Utsname
	_ = unix.Uname(&name) // without it the release is unknown
	return identity.Machine{OS: runtime.GOOS, Release: unix.ByteSliceToString(name.Release[:]), Architecture: runtime.GOARCH}
}

var versionNumber = regexp.MustCompile(`[0-9]+\.[0-9][0-9A-Za-z.+-]{0,40}`)

// thisDocker asks only the client. A daemon that is down or far away must not hold up a Job.
func thisDocker(ctx context.Context) identity.Engine {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	client := exec.CommandContext(ctx, "docker", "--version")
	client.Env = []string{"PATH=" + os.Getenv("PATH")}
	out, _ := client.Output() // without it the version is unknown
	return identity.Engine{Version: string(versionNumber.Find(out)), Platform: runtime.GOOS + "/" + runtime.GOARCH}
}
