package identity

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// Settings are terms of an evaluation that are not at their default, by Harbor's name for each, such as environment.override_cpus.
// A number or a boolean is spelt out. Any other value may hold a secret, and is a digest.
type Settings map[string]string

// Set records a setting.
func (s Settings) Set(name string, value any) { s[name] = settingOf(value) }

func settingOf(value any) string {
	switch value.(type) {
	case bool, float64, int:
		text, _ := json.Marshal(value) // a finite number always encodes
		return string(text)
	}
	return Hash("setting/v1", value)
}

// AddSetting adds a term to c, which must then be sealed. Copies of c keep their settings.
func (c *Context) AddSetting(name string, value any) {
	settings := Settings{}
	maps.Copy(settings, c.Settings)
	settings.Set(name, value)
	c.Settings = settings
}

// SetFields records each JSON field of v, a struct or a map, under prefix and its key.
func (s Settings) SetFields(prefix string, v any) {
	var fields map[string]any
	data, _ := json.Marshal(v)        // v holds only what JSON can
	_ = json.Unmarshal(data, &fields) // nil has no fields
	for name, value := range fields {
		s.Set(prefix+name, value)
	}
}

// DescribeSetting names a setting for people.
func DescribeSetting(name string) string {
	if name == recordedPrefix+RoleIntegration {
		return name + " (Harbor's timeout multipliers)"
	}
	return name
}

// Show spells a setting for people.
func (s Settings) Show(name string) string {
	const shortDigest = len(canonical.DigestPrefix) + 8
	switch value := s[name]; {
	case value == "":
		return "the default"
	case canonical.IsDigest(value):
		return value[:shortDigest]
	default:
		return value
	}
}

// Differing returns the sorted names of the settings that are not the same in both.
func (s Settings) Differing(other Settings) []string {
	all := Settings{}
	maps.Copy(all, s)
	maps.Copy(all, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return s[name] == other[name] })
}
