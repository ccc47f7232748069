package hubtest

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
)

// JobSpec is the request that created a Job. A field that is not here is refused.
type JobSpec struct {
	DockerImage     string            `json:"dockerImage,omitempty"`
	SpaceID         string            `json:"spaceId,omitempty"`
	Command         []string          `json:"command"`
	Arguments       []string          `json:"arguments"`
	Environment     map[string]string `json:"environment"`
	Secrets         map[string]string `json:"secrets,omitempty"`
	Flavor          string            `json:"flavor"`
	TimeoutSeconds  *int              `json:"timeoutSeconds,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Volumes         []Volume          `json:"volumes,omitempty"`
	Arch            string            `json:"arch,omitempty"`
	Attempts        int               `json:"attempts,omitempty"`
	ResourceGroupID string            `json:"resourceGroupId,omitempty"`
}

// Volume is a mount of a Job. A bucket is writable unless it says otherwise.
type Volume struct {
	Type      string `json:"type"`
	Source    string `json:"source"`
	Path      string `json:"path,omitempty"`
	Revision  string `json:"revision,omitempty"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

const defaultTimeoutSeconds = 30 * 60

var (
	labelPattern    = regexp.MustCompile(`^[\w-]{0,100}$`)
	variablePattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	sourcePattern   = regexp.MustCompile(`^[\w.-]+/[\w.-]+$`)
)

func (spec JobSpec) validate() error {
	switch {
	case (spec.DockerImage == "") == (spec.SpaceID == ""):
		return errors.New("give dockerImage or spaceId")
	case len(spec.Command) == 0 || spec.Arguments == nil || spec.Environment == nil:
		return errors.New("command, arguments and environment are required, and not null")
	case !slices.ContainsFunc(flavors, func(f flavor) bool { return f.Name == spec.Flavor }):
		return fmt.Errorf("unknown flavor %q", spec.Flavor)
	case spec.TimeoutSeconds != nil && *spec.TimeoutSeconds <= 0:
		return errors.New("timeoutSeconds must be positive")
	case !slices.Contains([]string{"", "amd64", "arm64"}, spec.Arch):
		return fmt.Errorf("unknown arch %q", spec.Arch)
	}
	for key, value := range spec.Labels {
		if key == "" || !labelPattern.MatchString(key) || !labelPattern.MatchString(value) {
			return fmt.Errorf("invalid label %q=%q", key, value)
		}
	}
	for _, variables := range []map[string]string{spec.Environment, spec.Secrets} {
		for name := range variables {
			if !variablePattern.MatchString(name) {
				return fmt.Errorf("invalid variable name %q", name)
			}
		}
	}
	mounted := map[string]bool{}
	for _, v := range spec.Volumes {
		if err := v.validate(); err != nil || mounted[v.MountPath] {
			return errors.Join(fmt.Errorf("invalid or repeated volume at %q", v.MountPath), err)
		}
		mounted[v.MountPath] = true
	}
	return nil
}

func (v Volume) validate() error {
	switch {
	case !slices.Contains([]string{"bucket", "model", "dataset", "space"}, v.Type):
		return fmt.Errorf("unknown type %q", v.Type)
	case !sourcePattern.MatchString(v.Source):
		return errors.New("source must be owner/name")
	case !path.IsAbs(v.MountPath) || v.MountPath == "/":
		return errors.New("mountPath must be absolute")
	case v.Path != "" && !validKey(strings.TrimSuffix(v.Path, "/")):
		return errors.New("path must be a folder inside the source")
	case v.Type == "bucket" && v.Revision != "":
		return errors.New("a bucket has no revision")
	}
	return nil
}

type flavor struct {
	Name        string    `json:"name"`
	PrettyName  string    `json:"prettyName"`
	CPU         string    `json:"cpu"`
	RAM         string    `json:"ram"`
	Storage     string    `json:"ephemeralStorage"`
	Accelerator *struct{} `json:"accelerator"`
	MicroUSD    int       `json:"unitCostMicroUSD"`
	USD         float64   `json:"unitCostUSD"`
	Unit        string    `json:"unitLabel"`
}

// flavors have fixture prices.
var flavors = []flavor{
	{"cpu-basic", "CPU Basic", "2 vCPU", "16 GB", "50 GB", nil, 167, 0.000167, "minute"},
	{"cpu-upgrade", "CPU Upgrade", "8 vCPU", "32 GB", "50 GB", nil, 500, 0.0005, "minute"},
	{"cpu-xl", "CPU XL", "16 vCPU", "124 GB", "1000 GB", nil, 16667, 0.016667, "minute"},
}

func hardware(w http.ResponseWriter, _ *http.Request) { answer(w, flavors) }
