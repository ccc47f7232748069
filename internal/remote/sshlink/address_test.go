package sshlink

import (
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

var addresses = map[string]Address{
	"ssh://gpu-box":                  {Host: "gpu-box", Root: "~/.hfpipe"},
	"ssh://gpu-box/":                 {Host: "gpu-box", Root: "~/.hfpipe"},
	"ssh://me@corp@10.0.0.7:65535/~": {User: "me@corp", Host: "10.0.0.7", Port: 65535, Root: "~/"},
	"ssh://[fe80::1%eth0]:22/~/a b":  {Host: "fe80::1%eth0", Port: 22, Root: "~/a b"},
	"ssh://box/-x/$(id);'%20?#@":     {Host: "box", Root: "/-x/$(id);'%20?#@"},
	"ssh://":                         {},
	"ssh:///root":                    {},
	"ssh://-oProxyCommand=id":        {},
	"ssh://-l@box":                   {},
	"ssh://box;id":                   {},
	"ssh://$(id)":                    {},
	"ssh://`id`@box":                 {},
	"ssh://box\n":                    {},
	"ssh://box/a\nb":                 {},
	"ssh://box:0":                    {},
	"ssh://box:65536":                {},
	"ssh://box:data":                 {},
	"ssh://me:hunter2@box":           {},
	"box":                            {},
}

func TestAddresses(t *testing.T) {
	for target, want := range addresses {
		got, err := ParseAddress(target)
		if got != want || want.Host == "" && (fault.KindOf(err) != fault.Misuse || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %+v, %v", target, got, err)
		}
	}
}

// FuzzAddress holds that an accepted address reads back the same, and that no shell or option parser finds syntax in its login.
func FuzzAddress(f *testing.F) {
	for target := range addresses {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		a, err := ParseAddress(target)
		if err != nil {
			return
		}
		if again, err := ParseAddress(a.String()); again != a || err != nil {
			t.Errorf("%+v reads back as %+v, %v", a, again, err)
		}
		if strings.ContainsAny(a.User+a.Host, " \t\n'\"`$\\;&|<>(){}[]*?!#~") || a.Host[0] == '-' || strings.HasPrefix(a.User, "-") {
			t.Errorf("accepted %+v", a)
		}
	})
}
