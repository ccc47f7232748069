package catalog

import (
	"slices"
	"strings"
)

// Need is something that a task asks of its environment.
type Need string

// The needs. Each holds for the agent's sandbox or for a separate verifier's.
const (
	NeedDefinition     Need = "definition"      // it has no image, Dockerfile or Compose file, so the environment must do without
	NeedDockerfile     Need = "dockerfile"      // it has no prebuilt image
	NeedBuildSteps     Need = "build-steps"     // its Dockerfile has RUN, COPY or ADD
	NeedCompose        Need = "compose"         // it has a docker-compose.yaml
	NeedGPU            Need = "gpu"             // gpus is above 0
	NeedTPU            Need = "tpu"             // it has a tpu table
	NeedWindows        Need = "windows"         // os is windows
	NeedNoNetwork      Need = "no-network"      // in some phase
	NeedAllowlist      Need = "allowlist"       // in some phase
	NeedNetworkSwitch  Need = "network-switch"  // a phase has another network mode than its sandbox
	NeedFractionalCPUs Need = "fractional-cpus" // cpus is not a whole number
)

// The environments that hfpipe treats in a way of their own.
const (
	Host    = "host" // hfpipe's own class
	Docker  = "docker"
	Podman  = "podman"
	Sandbox = "hf-sandbox"
)

// Environment is a place where Harbor runs tasks.
type Environment struct {
	Name string
	// Extra is the extra of Harbor's package that it needs, if any.
	Extra string
	// Variables are those that it reads for its login or its address.
	Variables []string

	first, last int          // series; zero is no bound
	grants      map[Need]int // of the needs that Harbor checks: the series from which it may meet each
	lacks       []Need       // of the other needs
}

// checkedNeeds are those for which Harbor refuses to construct a trial, which ends its whole job.
var checkedNeeds = []Need{NeedGPU, NeedTPU, NeedWindows, NeedNoNetwork, NeedAllowlist, NeedFractionalCPUs}

// Lacks reports whether the environment can never meet a need. One that it meets under some settings is not lacked.
func (e Environment) Lacks(need Need, r Release) bool {
	if !slices.Contains(checkedNeeds, need) {
		return slices.Contains(e.lacks, need)
	}
	series, granted := e.grants[need]
	return !granted || !r.Since(series)
}

// In reports whether a release has the environment.
func (e Environment) In(r Release) bool {
	r = r.Nearest()
	return r.Since(e.first) && (e.last == 0 || !r.Since(e.last+1))
}

// LookupEnvironment finds an environment of any supported release.
func LookupEnvironment(name string) (Environment, bool) {
	i := slices.IndexFunc(environments, func(e Environment) bool { return e.Name == name })
	if i < 0 {
		return Environment{}, false
	}
	return environments[i], true
}

// EnvironmentNames returns the environments of a release and [Host], sorted.
func EnvironmentNames(r Release) (names []string) {
	for _, e := range environments {
		if e.In(r) {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return names
}

var (
	// EngineVariables are podman's settings, which Harbor gets when its environment is a container engine.
	EngineVariables = strings.Fields("XDG_RUNTIME_DIR CONTAINER_HOST CONTAINERS_CONF CONTAINERS_REGISTRIES_CONF CONTAINERS_STORAGE_CONF BUILDAH_ISOLATION")
	// InstallerVariables are uv's settings, for the install of a pinned release. Harbor does not get them.
	InstallerVariables = strings.Fields(`XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME
		UV_INDEX_URL UV_DEFAULT_INDEX UV_NATIVE_TLS UV_PYTHON UV_CACHE_DIR UV_CONFIG_FILE UV_OFFLINE UV_FIND_LINKS`)
	// MachineVariables are both lists. A target passes them on to a Job.
	MachineVariables = slices.Concat(EngineVariables, InstallerVariables)
)

func grant(needs ...Need) map[Need]int {
	grants := map[Need]int{}
	for _, need := range needs {
		grants[need] = 0
	}
	return grants
}

// offline grants both restricted network modes, and more.
func offline(more ...Need) map[Need]int { return grant(append(more, NeedNoNetwork, NeedAllowlist)...) }

func gpuSince(series int, grants map[Need]int) map[Need]int {
	grants[NeedGPU] = series
	return grants
}

var (
	vars      = strings.Fields
	undefined = []Need{NeedDefinition}
)

var environments = []Environment{
	{Name: Host, grants: grant(NeedNoNetwork, NeedFractionalCPUs), lacks: []Need{NeedBuildSteps, NeedCompose, NeedNetworkSwitch}},
	{Name: Docker, grants: gpuSince(24, offline(NeedWindows, NeedFractionalCPUs)), lacks: undefined},
	{Name: Podman, first: 23, grants: offline(NeedFractionalCPUs), lacks: undefined},
	{Name: Sandbox, Extra: "hf-sandbox", Variables: vars("HF_TOKEN"), lacks: []Need{NeedDockerfile}},
	{Name: "aca-sandbox", Extra: "aca-sandbox", first: 26, grants: offline()},
	{Name: "ack"},
	{Name: "apple-container"},
	{Name: "beam", Extra: "beam", Variables: vars("BEAM_TOKEN"), grants: offline(NeedGPU, NeedFractionalCPUs)},
	{Name: "blaxel", Extra: "blaxel", Variables: vars("BL_API_KEY BL_WORKSPACE"), grants: offline()},
	{Name: "boxd", Extra: "boxd", first: 26, Variables: vars("BOXD_API_KEY BOXD_TOKEN BOXD_API_URL BOXD_REGION"), grants: grant(NeedNoNetwork)},
	{Name: "cua-cloud", Extra: "cua", Variables: vars("CUA_CLIENT_ID CUA_CLIENT_SECRET CUA_BASE_URL"), grants: grant(NeedWindows)},
	{Name: "cwsandbox", Extra: "cwsandbox", grants: gpuSince(25, grant(NeedNoNetwork))},
	{Name: "daytona", Extra: "daytona", Variables: vars("DAYTONA_API_KEY DAYTONA_JWT_TOKEN DAYTONA_ORGANIZATION_ID DAYTONA_TARGET"), grants: offline(NeedGPU, NeedWindows)},
	{Name: "e2b", Extra: "e2b", Variables: vars("E2B_API_KEY"), grants: offline()},
	{Name: "ec2", Extra: "ec2", grants: grant(NeedNoNetwork)},
	{Name: "gke", Extra: "gke", Variables: vars("KUBECONFIG GCP_PROJECT GOOGLE_CLOUD_PROJECT"), grants: grant(NeedGPU, NeedTPU, NeedNoNetwork, NeedFractionalCPUs)},
	{Name: "hyperbrowser", Extra: "hyperbrowser", Variables: vars("HYPERBROWSER_API_KEY HYPERBROWSER_BASE_URL"), grants: offline()},
	{Name: "islo", Extra: "islo", Variables: vars("ISLO_API_KEY ISLO_API_URL ISLO_COMPUTE_URL"), grants: offline()},
	{Name: "kata", first: 23, grants: offline(NeedFractionalCPUs), lacks: undefined},
	{Name: "kernel", Extra: "kernel", first: 25, Variables: vars("KERNEL_API_KEY")},
	{Name: "langsmith", Extra: "langsmith", Variables: vars("LANGSMITH_API_KEY LANGSMITH_ENDPOINT LANGSMITH_SANDBOX_API_URL"), grants: offline()},
	{Name: "modal", Extra: "modal", Variables: vars("MODAL_TOKEN_ID MODAL_TOKEN_SECRET"), grants: offline(NeedGPU, NeedFractionalCPUs)},
	{Name: "mosaic", Extra: "mosaic", first: 24, Variables: vars("MOSAIC_API_TOKEN MOSAIC_REGISTRY_USERNAME MOSAIC_REGISTRY_PASSWORD"), grants: offline()},
	{Name: "novita", Extra: "novita", Variables: vars("NOVITA_API_KEY NOVITA_DOMAIN"), grants: offline()},
	{Name: "opensandbox", Extra: "opensandbox", Variables: vars("OPENSANDBOX_API_KEY OPENSANDBOX_DOMAIN"), grants: grant(NeedGPU, NeedNoNetwork, NeedFractionalCPUs)},
	{Name: "openshift", grants: grant(NeedFractionalCPUs)},
	{Name: "prime", Extra: "prime", first: 24, grants: offline(NeedGPU)},
	{Name: "runloop", Extra: "runloop", Variables: vars("RUNLOOP_API_KEY"), grants: offline()},
	{Name: "runta", Extra: "runta", first: 23, Variables: vars("RUNTA_TOKEN RUNTA_CONFIG"), grants: offline()},
	{Name: "sail", Extra: "sail", first: 25, grants: offline()},
	{Name: "sbx", Extra: "sbx", first: 25, Variables: vars("SBX_TOKEN SBX_DOCKER_USERNAME SBX_DOCKER_PAT"), grants: offline()},
	{Name: "singularity"},
	{Name: "skypilot", Extra: "skypilot", Variables: vars("SKYPILOT_API_SERVER_ENDPOINT HARBOR_SKYPILOT_REGISTRY"), grants: grant(NeedNoNetwork)},
	{Name: "smol", Extra: "smol", first: 24, grants: offline(NeedGPU)},
	{Name: "snowflake", Extra: "snowflake", first: 26},
	{Name: "superserve", Extra: "superserve", first: 26, Variables: vars("SUPERSERVE_API_KEY"), grants: offline()},
	{Name: "tensorlake", Extra: "tensorlake", Variables: vars("TENSORLAKE_API_KEY"), grants: offline()},
	{Name: "use-computer", Extra: "use-computer", Variables: vars("USE_COMPUTER_API_KEY USE_COMPUTER_HOST"), grants: grant(NeedWindows)},
	{Name: "vercel", Extra: "vercel", Variables: vars("VERCEL_TOKEN VERCEL_OIDC_TOKEN VERCEL_PROJECT_ID VERCEL_TEAM_ID"), grants: offline()},
	{Name: "wandb", Extra: "wandb", last: 23, Variables: vars("WANDB_API_KEY"), grants: grant(NeedNoNetwork)},
}
