package broker

import (
	"cmp"
	"slices"
	"strings"
)

// minHiddenKey is the shortest key that is looked for inside other values. A shorter one occurs there by chance.
const minHiddenKey = 8

// Environ returns a child's environment: environ with the lease in place of the key, for Anthropic's clients or OpenAI's.
// It also returns the names of the variables that it left out for holding the key.
func (l *Lease) Environ(environ []string, anthropic bool) (child, dropped []string) {
	key := l.options.Key
	prefix, base := "OPENAI_", l.BaseURL()
	if anthropic {
		prefix, base = "ANTHROPIC_", l.RootURL()
	}
	own := []string{prefix + "API_KEY", prefix + "BASE_URL", prefix + "API_BASE", "NO_PROXY", "no_proxy"}
	var noProxy string
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case key != "" && strings.TrimSpace(value) == key || len(key) >= minHiddenKey && strings.Contains(pair, key):
			dropped = append(dropped, name)
		case strings.EqualFold(name, "no_proxy"):
			noProxy = cmp.Or(noProxy, value)
		case !slices.Contains(own, name):
			child = append(child, pair)
		}
	}
	if noProxy != "*" { // a proxy would be handed the token, and could not reach the lease
		noProxy = strings.TrimPrefix(noProxy+",127.0.0.1", ",")
	}
	for i, value := range []string{l.token, base, base, noProxy, noProxy} {
		child = append(child, own[i]+"="+value)
	}
	return child, dropped
}
