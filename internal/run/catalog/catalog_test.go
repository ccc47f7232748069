package catalog

import (
	"slices"
	"testing"
)

func TestReleases(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text            string
		release, rules  Release
		outsideTheRange bool
	}{
		{"0.26", "0.26.0", "0.26.0", false},
		{"0.22.0", "0.22.0", "0.22.0", false},
		{"0.24.3", "0.24.3", "0.24.0", false},
		{"0.25.1.dev20260801", "0.25.1.dev20260801", "0.25.0", false},
		{"0.21.9", "0.21.9", "0.22.0", true},
		{"0.3.0", "0.3.0", "0.22.0", true},
		{"0.27.0rc1", "0.27.0rc1", "0.26.0", true},
		{"1.0.0", "1.0.0", "0.26.0", true},
	} {
		r, err := ParseRelease(c.text)
		if err != nil || r != c.release || r.Nearest() != c.rules || (r.RangeWarning() != "") != c.outsideTheRange {
			t.Errorf("%+v: got %s, %s, %q, %v", c, r, r.Nearest(), r.RangeWarning(), err)
		}
	}
	for _, text := range []string{"", "latest", "26", "v0.26.0", ">=0.26", "0.26.0 --pre", "0.26.0/..", "0.26.0\n"} {
		if r, err := ParseRelease(text); err == nil {
			t.Errorf("%q is the release %s", text, r)
		}
	}
}

func TestNamesFollowTheRelease(t *testing.T) {
	t.Parallel()
	got := []bool{
		slices.Contains(EnvironmentNames("0.23.0"), "wandb"), !slices.Contains(EnvironmentNames("0.24.0"), "wandb"),
		!slices.Contains(EnvironmentNames("0.20.0"), Podman), slices.Contains(EnvironmentNames("0.23.0"), Podman),
		!slices.Contains(AgentNames("0.24.0"), "fabric"), slices.Contains(AgentNames("0.25.0"), "fabric"), slices.Contains(AgentNames("0.20.0"), "oracle"),
	}
	if slices.Contains(got, false) {
		t.Errorf("got %v", got)
	}
}

func TestMaskingBreaksResults(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		release     Release
		name, value string
		want        bool
	}{
		{"0.24.0", "USE_AUTH", "false", true},
		{"0.25.0", "USE_AUTH", "false", false},
		{"0.26.0", "api_key", "null", true},
		{"0.24.0", "VERBOSE", "false", false},
		{"0.24.0", "API_KEY", "", false},
		{"0.24.0", "API_KEY", "${API_KEY}", false},
		{"0.22.0", "MAX_TOKENS", "1", true},
		{"0.23.0", "MAX_TOKENS", "1", false},
	} {
		if MaskingBreaksResults(c.release, c.name, c.value) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
