package identity

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// The kinds of environment. Results from two kinds are never comparable.
const (
	Host    = "host"
	Docker  = "docker"
	Sandbox = "hf-sandbox"
	Other   = "other" // one of Harbor's other types, of which nothing is claimed
)

// Unknown stands for what a job's files do not record.
const Unknown = "unknown"

// mixed stands for a fact in which the machines of one run differ.
const mixed = "mixed"

var controllers = []string{"local", "ssh", "hf-job", "slurm", mixed, Unknown}

// Environment says where the tasks and their controller ran. A false guarantee is one that is not claimed.
type Environment struct {
	Kind       string `json:"kind" jsonschema:"enum=host,enum=docker,enum=hf-sandbox,enum=other"`
	HarborType string `json:"harbor_type"`
	Controller string `json:"controller" jsonschema:"enum=local,enum=ssh,enum=hf-job,enum=slurm,enum=mixed,enum=unknown"`
	Guarantees
	Host          *Machine `json:"host,omitempty"`
	Docker        *Engine  `json:"docker,omitempty"`
	Flavor        string   `json:"flavor,omitempty"`
	ImageIdentity string   `json:"image_identity,omitempty"`
	Fingerprint   string   `json:"runtime_fingerprint"`
}

// Guarantees follow from the kind of an environment.
type Guarantees struct {
	Isolation      string `json:"isolation" jsonschema:"enum=none,enum=container"`
	NetworkPolicy  bool   `json:"network_policy_enforced"`
	ResourceLimits bool   `json:"resource_limits_enforced"`
	UserSwitch     bool   `json:"user_switch_enforced"`
}

var guarantees = map[string]Guarantees{
	Host:    {Isolation: "none"},
	Other:   {Isolation: "none"},
	Docker:  {Isolation: "container", NetworkPolicy: true, ResourceLimits: true, UserSwitch: true},
	Sandbox: {Isolation: "container", ResourceLimits: true},
}

// Machine is the system that ran tasks of the host kind.
type Machine struct {
	OS           string `json:"os"`
	Release      string `json:"release"`
	Architecture string `json:"architecture"`
}

// Engine is the Docker that ran the tasks.
type Engine struct {
	Version  string `json:"version"`
	Platform string `json:"platform"`
}

// Place is what is known of an environment. What is left empty is recorded as unknown.
type Place struct {
	Type       string // Harbor's environment type; host for a class of one's own, whose isolation is not known
	ImportPath string // the class that stands for a host environment
	Controller string
	Flavor     string
	Images     []string // the image of each task, or "" for one that builds its own
	Machine    Machine
	Engine     Engine
}

func known(s string) string { return cmp.Or(s, Unknown) }

func (p Place) environment() Environment {
	e := Environment{Kind: p.Type, HarborType: known(cmp.Or(p.ImportPath, p.Type)), Controller: known(p.Controller)}
	switch e.Kind {
	case Host:
		e.Host = &Machine{known(p.Machine.OS), known(p.Machine.Release), known(p.Machine.Architecture)}
	case Docker:
		e.Docker, e.ImageIdentity = &Engine{known(p.Engine.Version), known(p.Engine.Platform)}, imageIdentity(p.Images)
	case Sandbox:
		e.Flavor, e.ImageIdentity = known(p.Flavor), imageIdentity(p.Images)
	default:
		e.Kind = Other
	}
	e.Guarantees = guarantees[e.Kind]
	return e
}

var pinnedImage = regexp.MustCompile(`.@sha256:[0-9a-f]{64}$`)

// imageIdentity is empty unless every image is pinned: a tag or a Dockerfile may give other bytes tomorrow.
func imageIdentity(images []string) string {
	if len(images) == 0 || slices.ContainsFunc(images, func(image string) bool { return !pinnedImage.MatchString(image) }) {
		return ""
	}
	return Hash("images/v1", slices.Compact(slices.Sorted(slices.Values(images))))
}

func (e Environment) fingerprint() string {
	e.Fingerprint = ""
	return Hash("environment/v1", e)
}

// String describes e for people.
func (e Environment) String() string {
	facts := []string{e.HarborType}
	if e.Host != nil {
		facts = append(facts, e.Host.OS, e.Host.Release, e.Host.Architecture)
	}
	if e.Docker != nil {
		facts = append(facts, e.Docker.Version, e.Docker.Platform)
	}
	facts = slices.DeleteFunc(append(facts, e.Flavor), func(fact string) bool { return fact == "" || fact == Unknown })
	return known(strings.Join(facts, " ")) + " under a controller that is " + e.Controller
}

// IsKnown reports whether the job's files say where its tasks ran.
func (e Environment) IsKnown() bool { return e.HarborType != Unknown }

// Join returns the environment of a run that had some trials in e and others in other. They may differ in their
// controller and their machine, which then read "mixed", and in nothing else.
func (e Environment) Join(other Environment) (joined Environment, ok bool) {
	either := func(a, b string) string {
		if a != b {
			return mixed
		}
		return a
	}
	e.Controller = either(e.Controller, other.Controller)
	if a, b := e.Host, other.Host; a != nil && b != nil {
		e.Host = &Machine{either(a.OS, b.OS), either(a.Release, b.Release), either(a.Architecture, b.Architecture)}
	}
	if a, b := e.Docker, other.Docker; a != nil && b != nil {
		e.Docker = &Engine{either(a.Version, b.Version), either(a.Platform, b.Platform)}
	}
	other.Controller, other.Host, other.Docker = e.Controller, e.Host, e.Docker
	e.Fingerprint = e.fingerprint()
	return e, e.Fingerprint == other.fingerprint()
}

// IsContainer reports whether tasks were kept apart from the user's own system.
func (e Environment) IsContainer() bool { return e.Kind == Docker || e.Kind == Sandbox }

// Validate holds e to the rules of its kind.
func (e Environment) Validate() (p Problems) {
	const name = "execution_environment"
	want, isKind := guarantees[e.Kind]
	p.Need(isKind && e.HarborType != "", name+" needs harbor_type, and a kind of host, docker, hf-sandbox or other")
	p.Need(slices.Contains(controllers, e.Controller), name+".controller must be local, ssh, hf-job, slurm, mixed or unknown")
	p.Need(e.Guarantees == want, name+" claims other isolation or enforcement than its kind gives")
	p.Need((e.Host != nil) == (e.Kind == Host) && (e.Docker != nil) == (e.Kind == Docker) && (e.Flavor != "") == (e.Kind == Sandbox),
		name+" needs host, docker or flavor, each exactly for its kind")
	p.Need(e.ImageIdentity == "" || e.IsContainer() && canonical.IsDigest(e.ImageIdentity), name+".image_identity must be a digest, and of a container")
	p.Need(e.Fingerprint == e.fingerprint(), name+".runtime_fingerprint is not that of its fields")
	return p
}
