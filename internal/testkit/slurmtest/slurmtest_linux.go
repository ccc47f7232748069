package slurmtest

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/internal/testkit/harbortest"
)

// Nodes have one CPU each, so two Jobs run on different ones.
var Nodes = []string{"node1", "node2"}

// Partition has both nodes.
const Partition = "main"

const configuration = `ClusterName=test
SlurmctldHost=%[3]s(127.0.0.1)
SlurmUser=%[2]s
SlurmdUser=%[2]s
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,requeue_delay=1
MailProg=/bin/true
ReturnToService=0
MinJobAge=300
StateSaveLocation=%[1]s/state
SlurmdSpoolDir=%[1]s/%%n
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdPidFile=%[1]s/%%n.pid
SlurmctldLogFile=%[1]s/slurmctld.log
SlurmdLogFile=%[1]s/%%n.log
NodeName=node1 NodeHostname=%[3]s NodeAddr=127.0.0.1 Port=7001 CPUs=1
NodeName=node2 NodeHostname=%[3]s NodeAddr=127.0.0.1 Port=7002 CPUs=1
PartitionName=main Nodes=node1,node2 Default=YES
`

// Cluster is a running Slurm.
type Cluster struct {
	Dir string // all of Slurm's configuration, state and logs
	Env string // the entry of the environment that names the cluster

	t       *testing.T
	daemons map[string]*exec.Cmd
}

// Run calls body with a cluster, and with real Harbor first on PATH. Like [harbortest.Run], it must be the whole of a test.
func Run(t *testing.T, body func(*testing.T, *Cluster)) {
	t.Helper()
	for _, program := range []string{"sbatch", "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "unshare"} {
		clitest.Need(t, program)
	}
	harbortest.Run(t, harbortest.Newest, func(t *testing.T, _ harbortest.Real) { body(t, start(t)) })
}

func start(t *testing.T) *Cluster {
	clitest.Must(t, addSecondAddress())
	dir, err := os.MkdirTemp("", "slurm") // the path of a socket is short
	clitest.Must(t, err)
	c := &Cluster{Dir: dir, Env: "SLURM_CONF=" + dir + "/slurm.conf", t: t, daemons: map[string]*exec.Cmd{}}
	t.Cleanup(c.stop)
	me, err := user.Current()
	clitest.Must(t, err)
	host, err := os.Hostname()
	clitest.Must(t, err)
	host, _, _ = strings.Cut(host, ".")
	clitest.Must(t, os.WriteFile(dir+"/slurm.conf", fmt.Appendf(nil, configuration, dir, me.Username, host), 0o600))
	c.boot()
	return c
}

func (c *Cluster) boot() {
	clitest.Must(c.t, os.Mkdir(c.Dir+"/state", 0o700))
	c.spawn("slurmctld", "/usr/sbin/slurmctld", "-D")
	for _, node := range Nodes {
		c.spawn(node, "/usr/sbin/slurmd", "-D", "-N", node)
	}
	c.Await("both nodes are idle", func() bool {
		out, _ := c.command("sinfo", "--noheader", "--Node", "--format=%T").Output()
		return string(out) == "idle\nidle\n"
	})
}

// addSecondAddress gives loopback 127.0.0.2. With 127.0.0.1 alone, getaddrinfo takes the machine to have no IPv4.
func addSecondAddress() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo:2")
	if err == nil {
		err = request.SetInet4Addr([]byte{127, 0, 0, 2})
	}
	if err != nil {
		return err
	}
	return unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request)
}

// spawn starts a daemon below a shell, which as process 1 of the namespace reaps its orphans.
func (c *Cluster) spawn(name string, daemon ...string) {
	args := []string{"--pid", "--fork", "--mount-proc", "--kill-child"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-current-user")
	}
	cmd := c.command("unshare", append(append(args, "sh", "-c", `"$@" & wait`, "sh"), daemon...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	clitest.Must(c.t, cmd.Start())
	c.daemons[name] = cmd
}

func (c *Cluster) kill(name string) {
	_ = c.daemons[name].Process.Kill()
	_ = c.daemons[name].Wait()
	delete(c.daemons, name)
}

func (c *Cluster) stop() {
	for name := range c.daemons {
		c.kill(name)
	}
	if c.t.Failed() {
		logs, _ := filepath.Glob(c.Dir + "/*.log")
		for _, log := range logs {
			text, _ := os.ReadFile(log)
			c.t.Logf("the end of %s:\n%s", filepath.Base(log), text[max(0, len(text)-600):])
		}
	}
	os.RemoveAll(c.Dir)
}

func (c *Cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{c.Env, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// Must returns the output of a command of Slurm's that must succeed.
func (c *Cluster) Must(program string, args ...string) string {
	c.t.Helper()
	out, err := c.command(program, args...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Await polls until done, and fails the test after two minutes.
func (c *Cluster) Await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("never: %s", what)
		}
	}
}

// KillNode ends every process of a node, and marks it as down, as the controller would after five minutes.
func (c *Cluster) KillNode(node string) {
	c.kill(node)
	c.Must("scontrol", "update", "NodeName="+node, "State=DOWN", "Reason=killed")
}

// Forget restarts the cluster without its state, so it knows no earlier job and gives out the same ids again.
func (c *Cluster) Forget() {
	for name := range c.daemons {
		c.kill(name)
	}
	for _, name := range append([]string{"state", "slurmctld.pid"}, Nodes...) {
		clitest.Must(c.t, os.RemoveAll(filepath.Join(c.Dir, name)))
	}
	c.boot()
}
