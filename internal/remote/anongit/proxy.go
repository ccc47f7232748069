package anongit

import (
	"os"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// blameProxy explains a failure at a proxy whose password git has cut in the wrong place, or returns nil.
// Git's own message would show a part of that password as the proxy's name.
func blameProxy(stderr string) error {
	if !strings.Contains(strings.ToLower(stderr), "proxy") {
		return nil
	}
	for _, name := range inherited {
		value := os.Getenv(name)
		if _, address, hasScheme := strings.Cut(value, "://"); hasScheme {
			value = address
		}
		userInfo := value[:max(0, strings.LastIndexByte(value, '@'))]
		if strings.HasSuffix(strings.ToLower(name), "_proxy") && strings.ContainsAny(userInfo, "/?#@") {
			return fault.Env("git_failed", "git cannot read the proxy in $%s", name).
				WithHint("write / ? # and @ in its user and password as %s", "%2F %3F %23 and %40")
		}
	}
	return nil
}
